"""A folder for each model, and the parts that they share. Importing this package registers them."""

from mmseg_svl.models import backbones, dark_region, detail, losses, preprocessor, segmentor, svl, tta
