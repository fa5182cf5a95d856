"""Reading, resizing and writing images."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageOps

from mmseg_svl.errors import UserError, first_line
from mmseg_svl.storage import StrPath, atomic_path

MAX_PIXELS = 500_000_000
ImageSource = StrPath | Image.Image | np.ndarray
Shape = tuple[int, int]  # height, width

pi_heif.register_heif_opener()
# Pillow's own limit is global, and lies below that of an aerial image.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def _check_size(width: int, height: int, name: object) -> None:
    if width * height > MAX_PIXELS:
        raise UserError(f"{name}: {width}×{height} is past the limit of {MAX_PIXELS // 10**6} megapixels. Split it.")


@contextmanager
def open_image(path: StrPath) -> Iterator[Image.Image]:
    """Open a file lazily. Whatever goes wrong while it is decoded becomes an error that names it."""
    try:
        with Image.open(path) as image:
            _check_size(*image.size, path)
            yield image
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        raise UserError(f"{path}: past the limit of {MAX_PIXELS // 10**6} megapixels. Split it.") from error
    except Image.UnidentifiedImageError as error:
        cause = "not an image, or damaged" if os.path.getsize(path) else "the file is empty"
        raise UserError(f"{path}: {cause}.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise UserError(f"{path}: can't be read: {first_line(error)}") from error


def is_sideways(image: Image.Image) -> bool:
    """Whether turning the image upright swaps its width and height."""
    # PNG's override of getexif decodes the whole picture.
    return image.format != "TIFF" and Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)


def upright_shape(path: StrPath) -> Shape:
    """The shape that `read_image` gives, from the header alone."""
    with open_image(path) as image:
        return image.size if is_sideways(image) else (image.height, image.width)


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def to_8_bits(values: np.ndarray) -> np.ndarray:
    """Scale 16-bit integers, or floats from 0 to 1, to 8 bits."""
    if values.dtype.kind == "f":
        if not (values.min() >= 0 and values.max() <= 1):
            raise ValueError("floating-point pixels must lie between 0 and 1")
        return np.rint(values * 255).astype(np.uint8)
    if values.min() < 0 or values.max() > 65535:
        raise ValueError("integer pixels must lie between 0 and 65535")
    return (values >> 8).astype(np.uint8)


def _as_shown(image: Image.Image) -> np.ndarray:
    if is_deep(image):
        image = Image.fromarray(to_8_bits(np.asarray(image)))
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    elif image.has_transparency_data:
        # On white, as on a page: black would pass for shadow.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_image(source: ImageSource) -> np.ndarray:
    """The upright picture as a viewer shows it: RGB, uint8, H×W×3."""
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or not source.size or source.ndim < 2 or source.shape[2:] not in ((), (3,), (4,)):
            raise UserError(
                f"Expected an RGB array of uint8 and shape (height, width, 3), not {source.dtype} {source.shape}."
            )
        _check_size(source.shape[1], source.shape[0], "The array")
        return source if source.shape[2:] == (3,) else _as_shown(Image.fromarray(source))
    if isinstance(source, Image.Image):
        _check_size(*source.size, "The image")
        return _as_shown(ImageOps.exif_transpose(source))
    if not isinstance(source, str | os.PathLike):
        raise UserError(f"Expected a path, a PIL image or an RGB array, not {type(source).__name__}.")
    with open_image(source) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return _as_shown(image)


def resize(pixels: np.ndarray, shape: Shape, interpolation: str = "bilinear") -> np.ndarray:
    """Pillow's resize, which is anti-aliased like the papers', and unlike mmcv's."""
    if interpolation.upper() not in Image.Resampling.__members__:
        raise UserError(f"{interpolation!r} is not one of Pillow's filters, such as 'bilinear' or 'bicubic'.")
    if pixels.shape[:2] == tuple(shape):
        return pixels
    return np.asarray(Image.fromarray(pixels).resize((shape[1], shape[0]), Image.Resampling[interpolation.upper()]))


def shrink(pixels: np.ndarray, longest_side: int) -> np.ndarray:
    height, width = pixels.shape[:2]
    factor = min(1, longest_side / max(height, width))
    return resize(pixels, (max(1, round(height * factor)), max(1, round(width * factor))))


def intensity(rgb: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(rgb).convert("L"))


def write_image(path: StrPath, pixels: np.ndarray) -> None:
    image = Image.fromarray(pixels * np.uint8(255) if pixels.dtype == bool else pixels)
    options: dict[str, Any] = {"compress_level": 1, "quality": 90}
    with atomic_path(path) as partial:
        image.save(partial, **options)
