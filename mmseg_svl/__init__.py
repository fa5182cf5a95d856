"""Shadow detection for MMSegmentation. Importing the package registers every component.

Import it before `mmseg.apis` or `mmseg.models`, which can't load on their own without a compiled mmcv. Since import
sorters undo that order, mmseg's inference API is re-exported here.
"""

import importlib
from typing import Any

from mmseg_svl import tuning  # noqa: F401

# isort: split
from mmseg_svl import compat  # noqa: F401

# isort: split
from mmseg_svl import datasets, engine, evaluation, models  # noqa: F401
from mmseg_svl.apis.detector import ShadowDetector, ShadowResult
from mmseg_svl.errors import UserError
from mmseg_svl.imaging.crf import dense_crf
from mmseg_svl.version import __version__

__all__ = ["ShadowDetector", "ShadowResult", "UserError", "__version__", "dense_crf"]


def __getattr__(name: str) -> Any:
    # On first use, since mmseg.apis is slow to import.
    if name in ("init_model", "inference_model", "MMSegInferencer"):
        return getattr(importlib.import_module("mmseg.apis"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
