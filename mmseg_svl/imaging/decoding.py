"""Opening an image file with the library that its format belongs to."""

import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from mmseg_svl.imaging.stored import (
    MAX_PIXELS,
    Bands,
    File,
    FileContent,
    ImageFile,
    Shape,
    Stored,
    check_size,
    from_cmyk,
    open_file,
    orientation_in,
    reading_header,
)
from mmseg_svl.utils.errors import UserError, first_line, refusing
from mmseg_svl.utils.storage import StrPath

VIDEO_SUFFIXES = frozenset(
    {
        ".3gp",
        ".avi",
        ".flv",
        ".m2ts",
        ".m4v",
        ".mkv",
        ".mov",
        ".mp4",
        ".mpeg",
        ".mpg",
        ".mts",
        ".ogv",
        ".ts",
        ".webm",
        ".wmv",
    }
)


def from_pillow(image: Image.Image) -> Stored:
    image.load()
    profile, alpha, palette = image.info.get("icc_profile"), None, None
    if image.mode == "CMYK":
        values = from_cmyk(image, profile)
    elif image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if image.mode != "F" and values.min() >= 0 and values.max() < 2**16:  # Pillow may widen 16 bits to 32
            values = values.astype(np.uint16)
    elif image.has_transparency_data:
        rgba = image.convert("RGBA")
        values, alpha = np.asarray(rgba.convert("RGB")), np.asarray(rgba.getchannel("A"))
    elif image.mode == "P":
        values, palette = np.asarray(image), np.zeros((256, 3), np.uint8)
        colours = image.getpalette() or []
        palette.flat[: len(colours)] = colours
    else:
        mode = "L" if image.mode in ("1", "L") else "RGB"
        values = np.asarray(image if image.mode == mode else image.convert(mode))
    stored = Stored(values, palette, alpha, has_profile=bool(profile), lossy=image.format in ("JPEG", "MPO"))
    return stored.upright(orientation_in(image.getexif))


class _PillowFile:
    georeference: Any = None

    def __init__(self, image: Image.Image, file: BinaryIO, path: File) -> None:
        self.image, self.file, self.path, self.stored_shape = image, file, path, (image.height, image.width)

    def orientation(self) -> int:
        # PNG's override of getexif decodes the whole picture.
        return orientation_in(lambda: Image.Image.getexif(self.image))

    def pages(self) -> int:
        # A phone's further frames are a preview or a depth map.
        return 1 if self.image.format == "MPO" else getattr(self.image, "n_frames", 1)

    def decode(self, page: int, bands: Bands | None) -> Stored:
        if self.pages() > 1:
            self.image.seek(page)
        check_size((self.image.height, self.image.width), self.path)
        if (self.image.format, self.image.mode, self.pages()) == (
            "PNG",
            "L",
            1,
        ) and not self.image.has_transparency_data:
            return self._grey_png()
        return from_pillow(self.image)

    def _grey_png(self) -> Stored:
        """Masks and probability maps. Decoding them is most of an evaluation, and Pillow takes 1.6 times as long."""
        from imagecodecs import png_decode

        self.file.seek(0)
        return Stored(png_decode(self.file.read())).upright(self.orientation())


def is_video(path: StrPath) -> bool:
    return os.path.splitext(path)[1].lower() in VIDEO_SUFFIXES


def check_regular(path: StrPath) -> None:
    """Reading a FIFO or a device could wait for ever."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise UserError(f"{path}: not a regular file.")


def _has_sidecar(path: File | None, world_file: str) -> bool:
    """One by which a GIS places a PNG or a JPEG."""
    if path is None or isinstance(path, FileContent):
        return False
    stem, suffix = os.path.splitext(path)
    return any(os.path.isfile(stem + end) for end in (f"{suffix}.aux.xml", f"{suffix}w", world_file, ".wld"))


def _raster_driver(head: bytes, path: File | None) -> str | None:
    if head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return "GTiff"
    if head.startswith(b"\x89PNG") and (head[24:25] == b"\x10" or _has_sidecar(path, ".pgw")):  # of 16 bits
        return "PNG"
    if head.startswith(b"\xff\xd8") and _has_sidecar(path, ".jgw"):
        return "JPEG"
    return "JP2OpenJPEG" if head[4:8] == b"jP  " else None


def _open_picture(file: BinaryIO, head: bytes) -> Image.Image:
    file.seek(0)
    if head[4:8] == b"ftyp" and not (b"avif" in head or b"avis" in head):
        from pi_heif import HeifImageFile  # registering it would change Pillow for the whole program

        return HeifImageFile(file)
    with reading_header():
        return Image.open(file)


def _describe(path: File, error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"{path}: past the limit of {MAX_PIXELS // 10**6} megapixels. Split it."
    if isinstance(error, Image.UnidentifiedImageError):
        size = len(path) if isinstance(path, FileContent) else os.path.getsize(path)
        return f"{path}: {'not an image, or damaged' if size else 'the file is empty'}."
    return f"{path}: can't be read: {first_line(error)}"


def blaming_file(path: File) -> AbstractContextManager[None]:
    return refusing(lambda error: _describe(path, error))


@contextmanager
def open_image(path: File, sidecars: bool = True) -> Iterator[ImageFile]:
    """Open a file lazily. Whatever is wrong with it becomes an error that names it."""
    with blaming_file(path):
        if not isinstance(path, FileContent):
            if is_video(path):
                raise UserError(f"{path}: a video. `mmseg-svl predict` and `ShadowDetector.video` give its masks.")
            check_regular(path)
        with open_file(path) as file:
            if driver := _raster_driver(head := file.read(32), path if sidecars else None):
                from mmseg_svl.imaging.rasters import open_raster  # GDAL is slow to import

                with open_raster(path, driver) as raster:
                    yield raster
            else:
                with _open_picture(file, head) as image:
                    yield _PillowFile(image, file, path)


def decode(path: File, bands: Bands | None = None, sidecars: bool = True) -> Stored:
    """The upright pixels of a file with one page. A mask needs no place on the map, and so no look for `sidecars`."""
    with open_image(path, sidecars) as file:
        if (pages := file.pages()) > 1:
            raise UserError(
                f"{path}: has {pages} pages or frames, and one is expected here. "
                "`mmseg-svl predict` and `ShadowDetector.pages` give a mask for each."
            )
        return file.decode(0, bands)


def upright_shape(path: File) -> Shape:
    """The shape that `decode` gives, from the header alone."""
    with open_image(path) as file:
        return file.stored_shape[::-1] if file.orientation() > 4 else file.stored_shape
