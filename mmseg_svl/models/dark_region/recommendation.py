"""Ways to recommend dark regions. Each maps the normalised image to a logit that is above 0 inside them."""

from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.fast_layers import Score
from mmseg_svl.models.features import per_channel, unnormalise
from mmseg_svl.models.layers import conv_bn_relu


@MODELS.register_module()
class DRR(nn.Sequential):
    """The dark-region recommendation module: too shallow to learn more than low intensity.

    Args:
        layers: The number of convolutions. Past three, the 3×3 layer is repeated (table 2).
    """

    def __init__(self, layers: int = 3) -> None:
        repeats = [module for _ in range(layers - 3) for module in conv_bn_relu(32, 32, 3)]
        super().__init__(*conv_bn_relu(3, 64, 7), *conv_bn_relu(64, 32, 3), *repeats, Score(32))


@MODELS.register_module()
class CAN24(nn.Sequential):
    """A context aggregation network of 24 channels (table 2)."""

    def __init__(self) -> None:
        layers = conv_bn_relu(3, 24, 3)
        for dilation in (2, 4, 8, 16, 32, 64, 1):
            layers += conv_bn_relu(24, 24, 3, dilation=dilation)
        super().__init__(*layers, Score(24))


@MODELS.register_module()
class IntensityThreshold(nn.Module):
    """Pixels whose intensity, Pillow's `L`, is under `threshold` (tables 2 and 5). It has nothing to train.

    Args:
        threshold: From 0 to 255.
    """

    def __init__(self, threshold: int) -> None:
        super().__init__()
        self.threshold = threshold

    def forward(self, pixels: Tensor) -> Tensor:
        # Pillow's own fixed-point weights, whose sums float32 holds exactly.
        weighted = (255 * unnormalise(pixels)).round() * per_channel((19595, 38470, 7471), pixels)
        return self.threshold - 0.5 - ((weighted.sum(1, keepdim=True) + 32768) / 65536).floor()
