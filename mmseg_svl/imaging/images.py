"""Reading, resizing and writing pictures."""

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image

from mmseg_svl.imaging.decoding import decode, from_pillow, open_image
from mmseg_svl.imaging.stored import Bands, File, FileContent, Shape, Stored, check_size
from mmseg_svl.imaging.tones import Tone, full_scale, to_8_bits, tone_of
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.parallel import thread_map
from mmseg_svl.utils.storage import StrPath, atomic_path

if TYPE_CHECKING:
    from mmseg_svl.imaging.georeference import Georeference

_STRIP, _WIDE = 128, 2000  # rows, and the columns past which strips pay
_JPEG_SIDE = 65_500


@dataclass(frozen=True, eq=False)
class Picture:
    rgb: np.ndarray  # upright, uint8, H×W×3
    valid: np.ndarray | None = None  # False for nodata and full transparency; None if there is neither
    georeference: "Georeference | None" = None

    def window(self, rows: slice, columns: slice) -> "Picture":
        valid = None if self.valid is None or self.valid[rows, columns].all() else self.valid[rows, columns].copy()
        return Picture(self.rgb[rows, columns], valid)

    def filled(self) -> np.ndarray:
        """With the scene's mean colour where there is no data, so that it neither is a shadow nor sets one off."""
        if self.valid is None:
            return self.rgb
        mean = np.rint(cv2.mean(self.rgb, self.valid.view(np.uint8))[:3]).astype(np.uint8)
        return np.where(self.valid[..., None], self.rgb, mean)

    def _extent(self) -> tuple[slice, slice]:
        if self.valid is None or not self.valid.any():
            return slice(None), slice(None)
        left, top, width, height = cv2.boundingRect(self.valid.view(np.uint8))
        return slice(top, top + height), slice(left, left + width)

    def scene(self) -> np.ndarray:
        """What a network should see: `filled`, without an empty margin."""
        return self.filled()[self._extent()]

    def place(self, levels: np.ndarray) -> np.ndarray:
        """A map of the `scene`, as one of the whole picture. It is 0 where there is no data."""
        if self.valid is None:
            return levels
        whole, window = np.zeros(self.valid.shape, levels.dtype), self._extent()
        whole[window] = resize(levels, whole[window].shape) * self.valid[window]
        return whole


ImageSource = StrPath | bytes | Image.Image | np.ndarray | Picture


def parse_bands(given: str | Sequence[int] | None) -> Bands | None:
    if given is None:
        return None
    match [str(band).strip() for band in (given.split(",") if isinstance(given, str) else given)]:
        case [red, green, blue] as words if all(word.isdecimal() and int(word) for word in words):
            return int(red), int(green), int(blue)
    raise UserError(f"The bands are those of red, green and blue, counted from 1, as in 4,3,2. Not {given!r}.")


def marks_valid_pixels(band: np.ndarray) -> bool:
    """Whether a TIFF's fourth band does that, and is no infrared."""
    return bool(band.any() and ((band == 0) | (band == band.max())).all())


def _opacity(stored: Stored) -> np.ndarray | None:
    """In 8 bits, or None if all is opaque."""
    if (alpha := stored.alpha) is None:
        return None
    if stored.alpha_may_be_data:
        return (alpha != 0) * np.uint8(255) if marks_valid_pixels(alpha) and not alpha.all() else None
    return None if alpha.min() == full_scale(alpha.dtype) else (alpha >> 8 * (alpha.itemsize - 1)).astype(np.uint8)


def as_shown(stored: Stored, tone: Tone | None = None) -> Picture:
    """A window of a raster takes the `tone` of the whole."""
    opacity = _opacity(stored)
    if stored.missing is not None:
        opacity = ~stored.missing * (np.uint8(255) if opacity is None else opacity)
    valid = None if opacity is None or opacity.all() else opacity > 0
    pixels = to_8_bits(stored.colours(), tone or tone_of(stored, valid))
    rgb = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels
    if opacity is not None:
        page = Image.new("RGB", rgb.shape[1::-1], "white")  # black would pass for shadow
        page.paste(Image.fromarray(rgb), mask=Image.fromarray(opacity))
        rgb = np.asarray(page)
    return Picture(rgb, valid, stored.georeference)


def read_picture(source: ImageSource, bands: Bands | None = None) -> Picture:
    """The upright picture, as a viewer or a GIS shows it."""
    if isinstance(source, Picture):
        return source
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or not source.size or source.ndim < 2 or source.shape[2:] not in ((), (3,), (4,)):
            raise UserError(
                f"Expected an RGB array of uint8 and shape (height, width, 3), not {source.dtype} {source.shape}."
            )
        check_size((source.shape[0], source.shape[1]), "The array")
        return Picture(source) if source.shape[2:] == (3,) else as_shown(from_pillow(Image.fromarray(source)))
    if isinstance(source, Image.Image):
        check_size((source.height, source.width), "The image")
        return as_shown(from_pillow(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return as_shown(decode(FileContent(source), bands))
    if not isinstance(source, str | os.PathLike):
        raise UserError(f"Expected a path, a file's bytes, a PIL image or an RGB array, not {type(source).__name__}.")
    return as_shown(decode(source, bands))


def read_image(source: ImageSource, bands: Bands | None = None) -> np.ndarray:
    return read_picture(source, bands).rgb


def read_pages(path: File, bands: Bands | None = None) -> Iterator[Picture]:
    def stored_pages() -> Iterator[Stored]:
        with open_image(path) as file:
            for page in range(file.pages()):
                yield file.decode(page, bands)

    return map(as_shown, stored_pages())


def resize(pixels: np.ndarray, shape: Shape, interpolation: str = "bilinear") -> np.ndarray:
    """Pillow's resize, which is anti-aliased like the papers', and unlike mmcv's."""
    if interpolation.upper() not in Image.Resampling.__members__:
        raise UserError(f"{interpolation!r} is not one of Pillow's filters, such as 'bilinear' or 'bicubic'.")
    if pixels.shape[:2] == tuple(shape):
        return pixels
    if len(pixels) > _STRIP and pixels.shape[1] > max(shape[1], _WIDE):
        # Pillow narrows the rows first anyway. In strips, all cores help, and it never copies the whole image.
        strips = (pixels[top : top + _STRIP] for top in range(0, len(pixels), _STRIP))
        pixels = np.concatenate(list(thread_map(lambda x: resize(x, (len(x), shape[1]), interpolation), strips)))
    return np.asarray(Image.fromarray(pixels).resize((shape[1], shape[0]), Image.Resampling[interpolation.upper()]))


def shrink(pixels: np.ndarray, longest_side: int) -> np.ndarray:
    height, width = pixels.shape[:2]
    factor = min(1, longest_side / max(height, width))
    return resize(pixels, (max(1, round(height * factor)), max(1, round(width * factor))))


def intensity(rgb: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(rgb).convert("L"))


def signature(grey: np.ndarray, shape: Shape | None = (16, 16)) -> np.ndarray:
    """A thumbnail as a vector. The product of two is their correlation."""
    values = resize(grey, shape) if shape else grey
    centred = values.astype(np.float32).ravel() - np.float32(values.mean())
    return centred / max(float(np.linalg.norm(centred)), 1e-6)


def encode_image(pixels: np.ndarray, suffix: str) -> bytes:
    if (kind := Image.registered_extensions().get(suffix.lower())) not in Image.SAVE:
        raise UserError(f"A picture can't be saved as {suffix!r}. End its name with .png or .jpg.")
    pixels = pixels * np.uint8(255) if pixels.dtype == bool else pixels
    data = io.BytesIO()
    image = Image.fromarray(shrink(pixels, _JPEG_SIDE) if kind == "JPEG" else pixels)
    image.save(data, kind, compress_level=1, quality=90)
    return data.getvalue()


def write_image(path: StrPath, pixels: np.ndarray) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(encode_image(pixels, partial.suffix))
