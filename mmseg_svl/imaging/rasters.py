"""TIFF, JPEG 2000 and 16-bit PNG, through rasterio. Pillow would cut their values, or refuse their bands."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from PIL import ExifTags, Image, TiffImagePlugin
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from mmseg_svl.imaging.georeference import Georeference
from mmseg_svl.imaging.stored import (
    Bands,
    File,
    FileContent,
    Stored,
    check_size,
    from_cmyk,
    open_file,
    orientation_in,
    reading_header,
)
from mmseg_svl.utils.errors import UserError

_CACHE = 2**28  # bytes. GDAL would take a twentieth of the memory


def open_quietly(name: Any, mode: str = "r", **options: Any) -> Any:
    with reading_header():  # rasterio warns of every file with no georeference
        return rasterio.open(name, mode, **options)


def _colour_bands(raster: Any, given: Bands | None, path: File) -> list[int]:
    if given and max(given) <= raster.count:
        return list(given)
    for names in ([str(name).casefold() for name in raster.descriptions], [kind.name for kind in raster.colorinterp]):
        if {"red", "green", "blue"} <= set(names):
            return [names.index(colour) + 1 for colour in ("red", "green", "blue")]
    if raster.count <= 2:
        return [1]
    if raster.count <= 4 and not given:
        return [1, 2, 3]
    raise UserError(
        f"{path}: has {raster.count} bands, and doesn't say which are red, green and blue. "
        f"Name them with --bands R,G,B, from 1 to {raster.count}."
    )


def _read(raster: Any, bands: list[int], window: Window) -> np.ndarray:
    values = np.empty((window.height, window.width, len(bands)), raster.dtypes[0])
    raster.read(bands, out=values.transpose(2, 0, 1), window=window)
    return values[..., 0] if len(bands) == 1 else values


def _missing(raster: Any, bands: list[int], values: np.ndarray, window: Window) -> np.ndarray | None:
    """Where no colour has data. GDAL's own mask would take infrared for alpha."""
    missing = None
    if not {MaskFlags.all_valid, MaskFlags.alpha} & set(raster.mask_flag_enums[bands[0] - 1]):
        missing = ~raster.read_masks(bands, window=window).any(axis=0)
    if values.dtype.kind == "f":
        not_numbers = ~np.isfinite(np.atleast_3d(values)).all(axis=2)
        missing = not_numbers if missing is None else missing | not_numbers
    return missing if missing is not None and missing.any() else None


def _palette(raster: Any) -> np.ndarray | None:
    if raster.colorinterp[0] != ColorInterp.palette:
        return None
    return np.array([colour[:3] for colour in raster.colormap(1).values()], np.uint8)


class RasterFile:
    def __init__(self, raster: Any, path: File) -> None:
        self.raster, self.path, self.stored_shape = raster, path, raster.shape
        self._pages, self.georeference = raster.subdatasets, Georeference.of(raster)

    def _tags(self, raster: Any) -> Mapping[int, Any]:
        """GDAL doesn't report the orientation."""
        if raster.driver != "GTiff":
            with open_file(self.path) as file, Image.open(file) as image:
                return Image.Image.getexif(image)
        with open_file(self.path) as file:
            header = file.read(16)
            tags = TiffImagePlugin.ImageFileDirectory_v2(header if header.startswith(b"II+") else header[:8])
            file.seek(int(raster.get_tag_item("IFD_OFFSET", "TIFF", bidx=1)))
            tags.load(file)
        return tags

    def orientation(self, raster: Any = None) -> int:
        """A GIS goes by the georeference alone."""
        return 1 if self.georeference else orientation_in(lambda: self._tags(raster or self.raster))

    def pages(self) -> int:
        return max(1, len(self._pages))

    def decode(self, page: int, bands: Bands | None, window: Window | None = None) -> Stored:
        with ExitStack() as stack:
            raster = stack.enter_context(open_quietly(self._pages[page])) if page else self.raster
            window = window or Window(0, 0, raster.width, raster.height)
            check_size((window.height, window.width), self.path)
            orientation, place = self.orientation(raster), Georeference.of(raster) if page else self.georeference
            if raster.tags(ns="IMAGE_STRUCTURE").get("SOURCE_COLOR_SPACE") == "CMYK" and raster.driver == "GTiff":
                raster = stack.enter_context(open_quietly(f"GTIFF_RAW:{raster.name}"))  # GDAL ignores its profile
            is_cmyk = raster.colorinterp[0] == ColorInterp.cyan
            stored = self._inks(raster, window) if is_cmyk else self._colours(raster, bands, window)
            return replace(stored.upright(orientation), georeference=place)

    def _inks(self, raster: Any, window: Window) -> Stored:
        inks = _read(raster, [1, 2, 3, 4], window)
        image = Image.frombytes(
            "CMYK", (window.width, window.height), (inks >> 8 * (inks.itemsize - 1)).astype(np.uint8)
        )
        return Stored(from_cmyk(image, self._tags(raster).get(ExifTags.Base.InterColorProfile)))

    def _colours(self, raster: Any, given: Bands | None, window: Window) -> Stored:
        if "complex" in raster.dtypes[0]:
            raise UserError(f"{self.path}: holds complex numbers, as radar does, and no picture.")
        bands = _colour_bands(raster, given, self.path)
        values, last = _read(raster, bands, window), raster.count
        return Stored(
            values,
            palette=_palette(raster) if len(bands) == 1 else None,
            alpha=_read(raster, [last], window) if last == len(bands) + 1 and last not in bands else None,
            alpha_may_be_data=raster.driver != "PNG",
            missing=_missing(raster, bands, values, window),
            nodata=raster.nodata,
            has_profile="SOURCE_ICC_PROFILE" in raster.tags(ns="COLOR_PROFILE"),
            lossy=raster.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "").endswith("JPEG"),
        )


@contextmanager
def using_gdal() -> Iterator[None]:
    try:
        # Listing the folder for sidecars would cost every file as much as the folder is long.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True, GDAL_CACHEMAX=_CACHE):
            yield
    except rasterio.errors.RasterioIOError as error:
        raise OSError(str(error.__cause__ or error)) from error  # its own text only points to the cause


@contextmanager
def open_raster(path: File, driver: str) -> Iterator[RasterFile]:
    name = None if isinstance(path, FileContent) else Path(path).absolute()
    is_utf_8 = name and os.fsencode(name).decode(errors="replace") == str(name)  # GDAL takes no other name
    with open_file(path) as file, using_gdal(), open_quietly(name if is_utf_8 else file, driver=driver) as raster:
        yield RasterFile(raster, path)
