from mmseg_svl.models.heads import dark_analysis, dark_recommenders
from mmseg_svl.models.heads.base import ShadowHead
from mmseg_svl.models.heads.dark_region import DarkRegionHead, TwoStreamHead
from mmseg_svl.models.heads.detail import SVLDetailHead
from mmseg_svl.models.heads.svl import SVLHead

__all__ = [
    "DarkRegionHead",
    "SVLDetailHead",
    "SVLHead",
    "ShadowHead",
    "TwoStreamHead",
    "dark_analysis",
    "dark_recommenders",
]
