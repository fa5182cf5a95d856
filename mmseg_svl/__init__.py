"""Shadow detection for MMSegmentation. Importing the package is quick, and registers every part once mmseg is loaded.

Import it before `mmseg.apis` or `mmseg.models`, which can't load on their own without a compiled mmcv. Since import
sorters undo that order, mmseg's inference API is re-exported here.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from mmseg_svl.utils.configs import config
from mmseg_svl.utils.errors import UserError
from mmseg_svl.version import __version__

if TYPE_CHECKING:
    from mmseg_svl.imaging.crf import dense_crf
    from mmseg_svl.imaging.result import ShadowResult
    from mmseg_svl.inference.detector import ShadowDetector

__all__ = ["ShadowDetector", "ShadowResult", "UserError", "__version__", "config", "dense_crf"]

_ON_FIRST_USE = {
    "ShadowDetector": "mmseg_svl.inference.detector",
    "ShadowResult": "mmseg_svl.imaging.result",
    "dense_crf": "mmseg_svl.imaging.crf",
    "ShadowHead": "mmseg_svl.models.head",
    "Prediction": "mmseg_svl.models.head",
    "ShadowDataset": "mmseg_svl.datasets.datasets",
    "Pair": "mmseg_svl.imaging.pairing",
    "OutputFormat": "mmseg_svl.imaging.output_formats",
    "OUTPUT_FORMATS": "mmseg_svl.imaging.output_formats",
    "main": "mmseg_svl.cli.main",
} | dict.fromkeys(("init_model", "inference_model", "MMSegInferencer"), "mmseg.apis")


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_FIRST_USE[name]), name)


register_post_import_hook(lambda _: import_module("mmseg_svl.plugin"), "mmseg")
