from mmseg_svl.models.losses.bce import RegionBCELoss, ReleasedRegionBCELoss, WeightedBCELoss
from mmseg_svl.models.losses.ratio import ShadowRatioLoss
from mmseg_svl.models.losses.schedule import LinearDecay
