"""Pixels as a file stores them, before they are given a meaning as a picture or as a mask."""

import io
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

import numpy as np
from PIL import ExifTags, Image, ImageCms

from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import StrPath

if TYPE_CHECKING:
    from mmseg_svl.imaging.georeference import Georeference

MAX_PIXELS = 500_000_000
Shape = tuple[int, int]  # height, width
Bands = tuple[int, int, int]  # those of red, green and blue, counted from 1
_GLOBALS = threading.RLock()


@dataclass(frozen=True, eq=False)
class Stored:
    values: np.ndarray  # H×W or H×W×3, of any type
    palette: np.ndarray | None = None  # N×3, if the values are indices
    alpha: np.ndarray | None = None
    alpha_may_be_data: bool = False  # GDAL tags a TIFF's fourth band as alpha by default
    missing: np.ndarray | None = None  # True where the file says that it has no data
    nodata: float | None = None  # the value by which it says so
    has_profile: bool = False
    georeference: "Georeference | None" = None
    lossy: bool = False

    def colours(self) -> np.ndarray:
        return self.values if self.palette is None else self.palette[self.values]

    def upright(self, orientation: int) -> "Stored":
        def turn(array: Any) -> Any:
            if array is None:
                return None
            array = array.swapaxes(0, 1) if orientation > 4 else array
            rows, columns = (-1 if orientation in flipped else 1 for flipped in ((3, 4, 7, 8), (2, 3, 6, 7)))
            return np.ascontiguousarray(array[::rows, ::columns])

        return replace(self, values=turn(self.values), alpha=turn(self.alpha), missing=turn(self.missing))


class ImageFile(Protocol):
    """An open file, of which only the header has been read."""

    stored_shape: Shape
    georeference: "Georeference | None"

    def orientation(self) -> int: ...
    def pages(self) -> int: ...
    def decode(self, page: int, bands: Bands | None) -> Stored: ...


class FileContent(bytes):
    """A file that is in memory. It stands wherever a path does."""

    def __str__(self) -> str:
        return "The given bytes"


File = StrPath | FileContent


def open_file(file: File) -> BinaryIO:
    return io.BytesIO(file) if isinstance(file, FileContent) else open(file, "rb")


def check_size(shape: Shape, name: object) -> None:
    if shape[0] * shape[1] > MAX_PIXELS:
        limit = f"the limit of {MAX_PIXELS // 10**6} megapixels"
        raise UserError(f"{name}: {shape[1]}×{shape[0]} is past {limit}. Split it.")


@contextmanager
def reading_header() -> Iterator[None]:
    """With our limit on pixels, and no warnings about metadata. Both are global, so they hold only for this moment."""
    with _GLOBALS, warnings.catch_warnings(action="ignore"):
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def orientation_in(read_tags: Callable[[], Mapping[int, Any]]) -> int:
    """The EXIF orientation, or 1 where it can't be read. Faulty metadata takes nothing from sound pixels."""
    with suppress(Exception), reading_header():  # Pillow's parser fails in any way on a faulty block
        if 1 <= (orientation := int(read_tags()[ExifTags.Base.Orientation])) <= 8:
            return orientation
    return 1


def from_cmyk(image: Image.Image, profile: bytes | None) -> np.ndarray:
    if profile:
        with suppress(ImageCms.PyCMSError):  # a viewer passes over a broken profile too
            srgb = ImageCms.createProfile("sRGB")
            return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))
    return np.asarray(image.convert("RGB"))
