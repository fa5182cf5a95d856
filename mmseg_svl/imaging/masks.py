"""One mask file as 8-bit levels, where shadow is above 127. What its values mean is decided for its whole set."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from mmseg_svl.imaging.decoding import decode, open_image, upright_shape
from mmseg_svl.imaging.images import resize
from mmseg_svl.imaging.outlines import Outlines
from mmseg_svl.imaging.stored import Shape, Stored
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import StrPath

CUT = 127
IGNORED = 255  # mmseg's label for a pixel that no loss counts
LABEL_IDS = 32  # values up to this are class numbers, not shades
_COLOUR_NOISE = 32
_LUMA = np.array([0.299, 0.587, 0.114])

Value = tuple[float, ...]  # one number, or red, green and blue


def as_value(numbers: np.ndarray | list[float]) -> Value:
    value = tuple(np.ravel(numbers).tolist())
    return value[:1] if len(set(value)) == 1 else value


def spell(value: Value) -> str:
    """As `--shadow-value` takes it."""
    return ",".join(f"{number:.10g}" for number in value)


def distance(first: Value, second: Value) -> float:
    return float(np.abs(np.subtract(first, second)).max())


def pixels_near(pixels: np.ndarray, value: Value, tolerance: float = 0) -> np.ndarray:
    if pixels.ndim == 2 and len(value) == 1 and not tolerance:
        return pixels == value[0]
    return (np.abs(np.atleast_3d(pixels) - np.array(value, np.float32)) <= tolerance).all(axis=2)


class Mask(NamedTuple):
    levels: np.ndarray
    ignored: np.ndarray | None = None  # True for pixels that count in no loss and no score

    def resized(self, shape: Shape) -> "Mask":
        ignored = None if self.ignored is None else resize(self.ignored.view(np.uint8), shape, "nearest") > 0
        return Mask(resize(self.levels, shape), ignored)


class Drawing(NamedTuple):
    """A mask file with its palette and its transparency resolved."""

    pixels: np.ndarray  # H×W, or H×W×3 if it has colour
    stored: Stored
    paint: Value | None = None  # if all that shows has this one value. The pixels are then its opacity


def _without_needless_colour(pixels: np.ndarray, lossy: bool) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    red, green, blue = np.moveaxis(pixels, 2, 0)
    if np.array_equal(red, green) and np.array_equal(green, blue):
        return np.ascontiguousarray(green)
    is_tinted_grey = (
        lossy
        and pixels.max() > 4 * _COLOUR_NOISE
        and max(cv2.norm(red, green, cv2.NORM_INF), cv2.norm(blue, green, cv2.NORM_INF)) <= _COLOUR_NOISE
    )
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if is_tinted_grey else pixels


def is_opaque(stored: Stored) -> bool:
    """Whether it has an alpha channel that hides nothing."""
    return stored.alpha is not None and bool(stored.alpha.min() == stored.alpha.max() > 0)


def _opacity(alpha: np.ndarray) -> np.ndarray:
    return alpha / np.float32(alpha.max() or 1)


def _on_black(pixels: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return np.rint(pixels * _opacity(alpha[..., None] if pixels.ndim == 3 else alpha)).astype(pixels.dtype)


def read_drawing(path: StrPath) -> Drawing:
    stored = Stored(path.draw()) if isinstance(path, Outlines) else decode(path, sidecars=False)
    pixels, alpha = stored.colours(), stored.alpha
    if stored.palette is not None and not np.ptp(pixels, axis=(0, 1)).any() and np.ptp(stored.values):
        stored = replace(stored, palette=None)  # class numbers that were saved without their colours
        pixels = stored.values
    pixels = _without_needless_colour(pixels, stored.lossy)
    if alpha is None or (alpha.min() == alpha.max() and (alpha.any() or np.ptp(pixels, axis=(0, 1)).any())):
        return Drawing(pixels, stored)
    visible = pixels[alpha > 0]
    # Class numbers lie close together, and are not the noise of one paint.
    if visible.size and np.ptp(visible, axis=0).max() <= (16 if visible.max() > LABEL_IDS else 0):
        return Drawing(np.rint(255 * _opacity(alpha)).astype(np.uint8), stored, as_value(visible[0]))
    return Drawing(_on_black(pixels, alpha), stored)


@dataclass(frozen=True)
class MaskReading:
    """What the values of a set of masks mean. Values between the background's and the shadow's are soft edges."""

    background: tuple[Value, ...] = ((0,),)
    shadow: tuple[Value, ...] = ((255,),)
    ignored: tuple[Value, ...] = ()
    nodata_is_ignored: bool = True
    paint: tuple[Value, ...] = ()  # where shapes lie in the alpha alone, a file that is all this paint is all shadow
    alpha_is_margin: bool = False
    label: str = ""  # the class, where the masks are drawn from a labelling tool's files

    def describe(self) -> str:
        if self.label:
            return f"the class {self.label} is shadow, and all else is background"
        meanings = {"shadow": self.shadow, "background": self.background, "ignored": self.ignored}
        return ", ".join(f"{' or '.join(map(spell, values))} is {name}" for name, values in meanings.items() if values)

    def _levels(self, pixels: np.ndarray) -> np.ndarray:
        if len(self.shadow) != 1 or len(self.background) != 1:
            levels = np.zeros(pixels.shape[:2], np.uint8)
            for value in self.shadow:
                gap = min((distance(value, other) for other in self.background + self.ignored), default=0)
                levels[pixels_near(pixels, value, 0.49 * gap)] = 255
            return levels
        start, span = np.broadcast_arrays(self.background[0], np.subtract(self.shadow[0], self.background[0]))
        if pixels.ndim == 2 and len(span) == 1:
            share = (pixels - np.float32(start[0])) / np.float32(span[0])
        else:
            span = np.broadcast_to(span, 3)
            # JPEG keeps luma at full resolution, and colour at half.
            weights = _LUMA if abs(_LUMA @ span) > LABEL_IDS / 2 else span
            offsets = np.atleast_3d(pixels) - np.broadcast_to(start, 3).astype(np.float32)
            share = offsets @ (weights / (weights @ span))
        return np.rint(255 * np.nan_to_num(share).clip(0, 1)).astype(np.uint8)

    def apply(self, drawing: Drawing) -> Mask:
        pixels, stored = drawing.pixels, drawing.stored
        if drawing.paint and self.alpha_is_margin and stored.alpha is not None:
            pixels = _on_black(stored.colours(), stored.alpha)
        elif not drawing.paint and is_opaque(stored) and as_value(pixels[0, 0]) in self.paint:
            pixels = np.full(pixels.shape[:2], 255, np.uint8)
        if pixels.dtype != np.uint8 or pixels.ndim == 3:
            levels = self._levels(pixels)
        elif (self.background, self.shadow) == (((0,),), ((255,),)):
            levels = pixels
        else:
            levels = cv2.LUT(pixels, self._levels(np.arange(256, dtype=np.uint8)[None]))
        parts = [pixels_near(pixels, value) for value in self.ignored]
        parts += [stored.missing] if self.nodata_is_ignored and stored.missing is not None else []
        ignored = np.logical_or.reduce(parts) if parts else None
        return Mask(levels) if ignored is None or not ignored.any() else Mask(levels * ~ignored, ignored)

    def read(self, path: StrPath) -> Mask:
        return self.apply(read_drawing(path))


def shape_of_mask(path: StrPath) -> Shape:
    return path.shape() if isinstance(path, Outlines) else upright_shape(path)


def _same_aspect(first: Shape, second: Shape) -> bool:
    small, large = sorted((first, second), key=max)
    long_side = int(large[1] > large[0])
    expected = large[1 - long_side] * small[long_side] / large[long_side]
    return abs(small[1 - long_side] - expected) <= max(1, 0.01 * expected)


def check_fit(mask_shape: Shape, image_shape: Shape, mask_path: StrPath, image_path: StrPath) -> None:
    """Refuse a mask that is not of the image's shape, or a scaled copy of it."""
    sideways = mask_shape == image_shape[::-1] != image_shape
    if _same_aspect(mask_shape, image_shape) and not sideways:
        return
    problem = f"{mask_path} is {mask_shape[1]}×{mask_shape[0]}, but {image_path} is {image_shape[1]}×{image_shape[0]}"
    with open_image(image_path) as image:
        is_turned = image.orientation() > 4
    if is_turned and _same_aspect(mask_shape, image_shape[::-1]):
        raise UserError(
            f"{problem} once its EXIF orientation is applied. The mask fits only the stored pixels: turn it."
        )
    raise UserError(f"{problem}. A mask needs its image's aspect ratio.")


def fit_to_image(mask: Mask, mask_path: StrPath, image_path: StrPath, image_shape: Shape) -> Mask:
    check_fit((mask.levels.shape[0], mask.levels.shape[1]), image_shape, mask_path, image_path)
    return mask.resized(image_shape)
