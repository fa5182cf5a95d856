from mmseg_svl.models.backbones.cnn import FiveLevelCNN, WithPixels
from mmseg_svl.models.backbones.frozen_vit import FrozenViT
