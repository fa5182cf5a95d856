"""Reading masks and prediction maps as 8-bit levels, where shadow is above 127."""

import cv2
import numpy as np
from PIL import Image, ImageOps

from mmseg_svl.errors import UserError, name_some
from mmseg_svl.imaging.images import Shape, is_deep, is_sideways, open_image, resize, to_8_bits
from mmseg_svl.storage import StrPath

CUT = 127
_NOISE = 16  # JPEG ringing stays this close to the true level, over any flat area
_LABEL_IDS = 32  # a mask with no value above this holds class numbers, not shades


def _refuse_classes(path: StrPath, values: list) -> UserError:
    return UserError(f"{path}: more than two classes ({name_some(values)}). Save shadow as white, the rest as black.")


def _middle_classes(levels: np.ndarray, counts: np.ndarray, values: np.ndarray) -> list[int]:
    """Middle values that fill areas. Those of an anti-aliased, soft or JPEG mask only line the edges."""
    margin = 0 if len(values) <= 4 else _NOISE
    middle = values[(values > values[0] + margin) & (values < values[-1] - margin)]
    classes = []
    for value in middle[counts[middle] >= 0.2 * counts[middle].sum()]:
        inside = cv2.erode((levels == value).view(np.uint8), np.ones((3, 3), np.uint8))
        if cv2.countNonZero(inside) > 0.3 * counts[value]:
            classes.append(int(value))
    return classes


def settle_mask(levels: np.ndarray, path: StrPath) -> np.ndarray:
    """Return `levels` itself if it is a 0/255 mask, soft or not, and a rescaled copy if it holds two other labels."""
    if not cv2.countNonZero(cv2.inRange(levels, np.array(1), np.array(254))):
        return levels
    counts = np.array(Image.fromarray(levels).histogram())
    values = np.flatnonzero(counts)
    low, high = int(values[0]), int(values[-1])
    if len(values) <= 2:
        # One level is shadow unless it is 0. Of two, the higher is, unless they differ by noise in white.
        background = low if len(values) == 2 and low < 255 - _NOISE else 0
        return (levels > background) * np.uint8(255)
    if high <= _LABEL_IDS:
        raise _refuse_classes(path, values.tolist())
    if middle := _middle_classes(levels, counts, values):
        raise _refuse_classes(path, [low, *middle, high])
    return levels if high > 255 - 4 * _NOISE else _stretch(levels, high)


def _stretch(levels: np.ndarray, white: int) -> np.ndarray:
    return np.rint(np.minimum(np.arange(256) * 255 / max(white, 1), 255)).astype(np.uint8)[levels]


def _from_colours(image: Image.Image, path: StrPath) -> np.ndarray:
    """Levels of an RGB mask in which shadow is painted in one colour on black."""
    found = image.getcolors(2**16)
    if found is None:
        raise UserError(f"{path}: looks like a photograph, not a mask. Are the two folders swapped?")
    counts, colours = np.array([count for count, _ in found]), np.array([colour for _, colour in found])
    painted = colours.max(axis=1) > 2 * _NOISE
    paint = colours[np.argmax(counts * painted)]
    along_paint = np.outer(colours @ paint / (paint @ paint), paint)
    other_hue = painted & (np.abs(colours - along_paint).max(axis=1) > 4 * _NOISE)
    few = len(colours) <= 8
    if len(colours) == 2 and painted.all():
        raise UserError(f"{path}: can't tell which of {colours.tolist()} is shadow. Save it as white on black.")
    if counts[other_hue].sum() > (0 if few else 0.2 * counts[painted].sum()):
        raise _refuse_classes(path, colours[np.argsort(-counts)[:8]].tolist())
    # Luma, since JPEG stores colour at half the resolution.
    return _stretch(np.asarray(image.convert("L")), round(paint @ [0.299, 0.587, 0.114]))


def _flatten(image: Image.Image) -> Image.Image:
    """Drop the alpha channel of a mask. Where one colour is painted on nothing, the alpha is the mask."""
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    if len(set(alpha.getextrema())) == 1:
        return image.convert("RGB")
    visible = np.asarray(image)[np.asarray(alpha) > 0, :3]
    if np.ptp(visible, axis=0).max() <= _NOISE:
        return alpha
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image).convert("RGB")


def _has_colour(rgb: np.ndarray) -> bool:
    red, green, blue = cv2.split(rgb)
    return max(cv2.norm(red, green, cv2.NORM_INF), cv2.norm(blue, green, cv2.NORM_INF)) > 2 * _NOISE


def _deep_levels(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)
    # Tools also put 0/1 or 0/255 into a deeper file.
    shallow = values.min() >= 0 and values.max() <= 255 and (values.dtype.kind != "f" or values.max() > 1)
    return values.astype(np.uint8) if shallow else to_8_bits(values)


def decode_mask(path: StrPath) -> np.ndarray:
    """The upright mask in one 8-bit channel, before `settle_mask` gives its values their meaning."""
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if is_deep(image):
            return _deep_levels(image)
        if image.mode == "P" and np.asarray(image).max() <= 1 and _has_colour(np.asarray(image.convert("RGB"))):
            return np.asarray(image)  # class numbers, under a labelling tool's colours
        if image.has_transparency_data:
            image = _flatten(image)
        if image.mode not in ("L", "1"):
            image = image.convert("RGB")
            if _has_colour(np.asarray(image)):
                return _from_colours(image, path)
        return np.asarray(image if image.mode == "L" else image.convert("L"))


def read_mask(path: StrPath) -> np.ndarray:
    return settle_mask(decode_mask(path), path)


def read_prediction(path: StrPath) -> np.ndarray:
    """A probability map. Unlike a mask it is never rescaled: a nearly black one means no shadow."""
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "L":
            return np.asarray(image)
    return decode_mask(path)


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
        if is_sideways(image) and _same_aspect(mask_shape, image_shape[::-1]):
            raise UserError(
                f"{problem} once its EXIF orientation is applied. The mask fits only the stored pixels: turn it."
            )
    raise UserError(f"{problem}. A mask needs its image's aspect ratio.")


def read_mask_for(mask_path: StrPath, image_path: StrPath, image_shape: Shape) -> np.ndarray:
    """The mask at the size of its image."""
    levels = read_mask(mask_path)
    check_fit((levels.shape[0], levels.shape[1]), image_shape, mask_path, image_path)
    return resize(levels, image_shape)
