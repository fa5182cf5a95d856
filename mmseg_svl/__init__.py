"""Shadow detection for MMSegmentation. Importing the package registers every component.

Import it before `mmseg.apis` or `mmseg.models`, which can't load on their own without a compiled mmcv. Since import
sorters undo that order, mmseg's inference API is re-exported here.
"""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

from mmseg_svl.errors import UserError
from mmseg_svl.version import __version__

# Importing mmseg takes seconds, so the command leaves it to those of its verbs that run a model.
if not sys.argv or os.path.basename(sys.argv[0]).removesuffix(".exe") != "mmseg-svl":
    importlib.import_module("mmseg_svl.components")

if TYPE_CHECKING:
    from mmseg_svl.apis.detector import ShadowDetector, ShadowResult
    from mmseg_svl.imaging.crf import dense_crf

__all__ = ["ShadowDetector", "ShadowResult", "UserError", "__version__", "dense_crf"]

_ON_FIRST_USE = {
    "mmseg_svl.apis.detector": ("ShadowDetector", "ShadowResult"),
    "mmseg_svl.imaging.crf": ("dense_crf",),
    "mmseg.apis": ("init_model", "inference_model", "MMSegInferencer"),
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
