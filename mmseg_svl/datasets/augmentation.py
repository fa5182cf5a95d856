"""Augmentation that repeats, so that the feature cache still hits."""

import zlib

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmseg_svl.imaging.folders import sample_name
from mmseg_svl.imaging.synthetic import add_border, add_dark_object, shadow_free_picture

_ENDLESS = 2**30


def _crop(image: np.ndarray, mask: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    scale, aspect = random.uniform(0.55, 1), np.exp(random.uniform(-0.2, 0.2))
    sides = [max(1, int(side * min(1, share))) for side, share in zip(mask.shape, (scale / aspect, scale * aspect))]
    starts = [random.integers(whole - side + 1) for whole, side in zip(mask.shape, sides)]
    window = tuple(slice(start, start + side) for start, side in zip(starts, sides))
    return image[window], mask[window]


def _lit_crop(image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest square with no shadow in it, or the whole image if that square is tiny."""
    clearance = cv2.distanceTransform(np.pad(mask == 0, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    centre, radius = np.unravel_index(clearance.argmax(), mask.shape), int(0.95 * clearance.max()) - 1
    if radius < min(mask.shape) / 10:
        return image, mask
    window = tuple(slice(middle - radius, middle + radius) for middle in centre)
    return image[window], mask[window]


def _expose(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Another gamma, exposure and white balance."""
    gamma, gain = np.exp(random.uniform(-0.3, 0.3)), np.exp(random.uniform(-0.25, 0.2) + random.uniform(-0.06, 0.06, 3))
    curves = np.linspace(0, 1, 256)[:, None, None] ** gamma * gain
    return cv2.LUT(np.ascontiguousarray(image), np.rint(255 * curves.clip(0, 1)).astype(np.uint8))


@TRANSFORMS.register_module()
class ShadowViews(BaseTransform):
    """Draws one of a fixed number of views of each image. A view is the same every time that it is drawn.

    Views 0 and 1 are the image and its mirror image. The others are also cropped and exposed differently.

    Args:
        views: How many views an image has. With None, every draw is a new one, which suits a backbone that learns.
        distractors: The share of those other views that get a border or a dark object, which are not shadow.
        negatives: The share of draws that give a generated picture with no shadow in place of the image.
        lit_crops: The share of draws that give a part of the image with no shadow. Nearly every photograph in a
            shadow data set has one, so a model would learn to mark the darkest part of anything.
        uncropped: The share of the other views that show the whole image, as prediction does.
    """

    def __init__(
        self,
        views: int | None = 6,
        distractors: float = 0.0,
        negatives: float = 0.0,
        lit_crops: float = 0.0,
        uncropped: float = 0.0,
    ) -> None:
        self.views, self.distractors, self.negatives, self.lit_crops = views, distractors, negatives, lit_crops
        self.uncropped = uncropped

    def transform(self, results: dict) -> dict:
        image, mask = results["img"], results["gt_seg_map"]
        draw = np.random.rand()
        is_extra, views = draw < self.lit_crops + self.negatives, self.views or _ENDLESS
        view = views if is_extra and self.views else np.random.randint(views)
        random = np.random.default_rng([zlib.crc32(sample_name(results).encode(errors="replace")), view])
        if draw < self.lit_crops:
            image, mask = _lit_crop(image, mask)
            image = _expose(image, random)
        elif is_extra:
            image = shadow_free_picture(random)[..., ::-1]
            mask = np.zeros(image.shape[:2], np.uint8)
        elif view >= 2:
            if not (self.uncropped and random.random() < self.uncropped):
                image, mask = _crop(image, mask, random)
            image = _expose(image, random)
            if random.random() < self.distractors:
                image, mask = (add_border if random.random() < 0.5 else add_dark_object)(image, mask, random)
        if view % 2:
            image, mask = cv2.flip(image, 1), cv2.flip(mask, 1)
        results.update(img=np.ascontiguousarray(image), gt_seg_map=mask, img_shape=mask.shape)
        return results
