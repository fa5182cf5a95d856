"""Where a model states its input size."""

from collections.abc import Callable
from typing import Any

import torch
from mmengine.structures import PixelData
from mmseg.models import SegDataPreProcessor
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor

from mmseg_svl.imaging.input_size import NO_SIZE, Resizing, Size, as_shape
from mmseg_svl.utils.errors import UserError


def toggle_flip(x: Tensor, sample: SegDataSample) -> Tensor:
    """Undo the pipeline's flip of a sample, or do it again."""
    axes = {"horizontal": (-1,), "vertical": (-2,), "diagonal": (-2, -1)}
    return x.flip(axes[sample.flip_direction]) if sample.get("flip") else x


@MODELS.register_module()
class ShadowDataPreProcessor(SegDataPreProcessor):
    """mmseg's, with the size for training, testing, export and prediction: one number, or height and width.

    Args:
        input_size: The network's input, in pixels.
    """

    def __init__(self, input_size: Size | None = None, **options: Any) -> None:
        self.gives_rgb = any([options.pop("bgr_to_rgb", False), options.pop("rgb_to_bgr", False)])
        super().__init__(**options)
        self.input_size = None if input_size is None else as_shape(input_size)
        self._non_blocking = torch.cuda.is_available()

    def only_normalises(self) -> bool:
        """Whether, in a batch of equal images, each one's result depends on that image alone."""
        return self.batch_augments is None and self.size is None and (self.size_divisor or 1) == 1

    def _resized(self, image: Tensor, sample: SegDataSample) -> tuple[Tensor, SegDataSample]:
        """The work of a `PillowResize` that knew no size, as in mmseg's inference API."""
        if not isinstance(resizing := sample.get("img_shape"), Resizing):
            return image, sample
        if self.input_size is None:
            raise UserError(NO_SIZE)

        def before_the_flip(resize: Callable, x: Tensor) -> Tensor:
            pixels = resize(toggle_flip(x, sample).permute(1, 2, 0).squeeze(2).byte().cpu().numpy(), self.input_size)
            return toggle_flip(torch.atleast_3d(torch.tensor(pixels)).permute(2, 0, 1).to(x), sample).contiguous()

        sample = sample.clone()
        sample.set_metainfo({"img_shape": self.input_size})
        if "gt_sem_seg" in sample:
            sample.gt_sem_seg = PixelData(data=before_the_flip(resizing.labels, sample.gt_sem_seg.data))
        return before_the_flip(resizing.image, image), sample

    def forward(self, data: dict, training: bool = False) -> dict[str, Any]:
        if data.get("data_samples"):
            inputs, samples = map(list, zip(*map(self._resized, data["inputs"], data["data_samples"])))
            data = {"inputs": inputs, "data_samples": samples}
        if self.gives_rgb:  # mmseg's way waits for the GPU once for each image
            data = self.cast_data(data)
            data = data | {"inputs": [image.flip(0) for image in data["inputs"]]}
        return super().forward(data, training)
