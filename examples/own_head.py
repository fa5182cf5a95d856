# A head of your own, as a baseline. With `examples` on PYTHONPATH, a config names it in custom_imports.
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class OwnHead(BaseDecodeHead):
    def __init__(self, in_channels: int, **options: object) -> None:
        super().__init__(in_channels, channels=16, num_classes=2, **options)
        self.mix = nn.Sequential(nn.Conv2d(in_channels, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.cls_seg(self.mix(inputs[-1]))
