from mmseg_svl.models.segmentors.shadow import ShadowSegmentor
from mmseg_svl.models.segmentors.tta import ShadowTTAModel

__all__ = ["ShadowSegmentor", "ShadowTTAModel"]
