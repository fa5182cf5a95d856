"""What a backbone hands to a head."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from mmseg_svl.utils.errors import UserError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Features(tuple[Tensor, ...]):
    """The tuple of B×C×H×W maps that mmseg expects, with what our heads need besides."""

    pixels: Tensor  # the backbone's input: RGB with ImageNet normalisation
    cls: tuple[Tensor, ...] | None  # one B×C token for each map

    @staticmethod
    def of(maps: Iterable[Tensor], pixels: Tensor, cls: Iterable[Tensor] | None = None) -> "Features":
        features = Features(tuple(maps))  # from a generator, torch.compile would rebuild it empty
        features.pixels, features.cls = pixels, None if cls is None else tuple(cls)
        return features


def select_levels(features: Sequence[Tensor], indices: Sequence[int]) -> Sequence[Tensor]:
    maps = [features[index] for index in indices]
    if not isinstance(features, Features):
        return maps
    return Features.of(maps, features.pixels, features.cls and [features.cls[index] for index in indices])


def pixels_of(features: Sequence[Tensor]) -> Tensor:
    if not isinstance(features, Features):
        raise UserError("This head reads the image too. Make it the decode_head, or wrap the backbone in WithPixels.")
    return features.pixels


def cls_of(features: Sequence[Tensor], source: str) -> Sequence[Tensor]:
    """One vector for each whole map: its CLS token, or its mean."""
    if source == "mean":
        return [level.mean((2, 3)) for level in features]
    if source != "token":
        raise UserError(f"cls_source is 'token' or 'mean', not {source!r}.")
    if not isinstance(features, Features) or features.cls is None:
        raise UserError("The backbone gives no CLS token, or a neck dropped it. Set cls_source='mean' in the head.")
    return features.cls


def per_channel(values: Sequence[float], like: Tensor) -> Tensor:
    # A plain copy to a GPU would wait for all its earlier work.
    return torch.tensor(values, dtype=like.dtype).to(like.device, non_blocking=True).view(-1, 1, 1)


def unnormalise(pixels: Tensor) -> Tensor:
    """RGB from 0 to 1."""
    return pixels * per_channel(IMAGENET_STD, pixels) + per_channel(IMAGENET_MEAN, pixels)
