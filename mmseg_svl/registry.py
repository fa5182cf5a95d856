"""The `mmseg_svl` scope, which holds the image loader. Every other part is in mmseg's own registries."""

from mmengine.registry import TRANSFORMS as ROOT_TRANSFORMS
from mmengine.registry import Registry

TRANSFORMS = Registry("transform", parent=ROOT_TRANSFORMS, scope="mmseg_svl", locations=["mmseg_svl.plugin"])
