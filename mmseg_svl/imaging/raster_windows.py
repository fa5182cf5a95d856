"""Reading and writing a raster of any size, a window at a time."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.shutil
from rasterio.windows import Window

from mmseg_svl.imaging.decoding import blaming_file
from mmseg_svl.imaging.georeference import Georeference
from mmseg_svl.imaging.images import Picture, as_shown, marks_valid_pixels
from mmseg_svl.imaging.rasters import RasterFile, open_quietly, using_gdal
from mmseg_svl.imaging.stored import Bands, Shape, Stored
from mmseg_svl.imaging.tones import tone_of

_PATCH, _PATCHES = 64, 32  # pixels on a patch's side, and patches on the raster's
_COPIES = {".png": {"driver": "PNG", "zlevel": 1}, ".jpg": {"driver": "JPEG", "quality": 90}}


def _sample(file: RasterFile, bands: Bands | None) -> Stored:
    """Patches from all over. Overviews would be quicker, but hold averages, which are no sensor's values."""
    height, width = (min(_PATCH, side) for side in file.stored_shape)
    tops, lefts = (np.linspace(0, x - side, _PATCHES, dtype=int) for x, side in zip(file.stored_shape, (height, width)))
    patches = [file.decode(0, bands, Window(left, top, width, height)) for top in tops for left in lefts]
    missing = [np.zeros((height, width), bool) if x.missing is None else x.missing for x in patches]
    alpha = [patch.alpha for patch in patches if patch.alpha is not None]
    joined: dict[str, Any] = {"values": [patch.values for patch in patches], "missing": missing, "alpha": alpha}
    joined = {key: np.concatenate(parts) for key, parts in joined.items() if parts}
    return replace(patches[0], **joined)


class RasterWindows:
    """The stretch, and whether a fourth band marks valid pixels, are decided once, on a sample of the whole."""

    def __init__(self, file: RasterFile, bands: Bands | None) -> None:
        self.file, self.bands = file, bands
        self._alpha_marks_data, self._tone = False, None
        if file.raster.count not in (1, 3) or file.raster.dtypes[0] != "uint8":
            sample = _sample(file, bands)
            self._alpha_marks_data = sample.alpha is not None and marks_valid_pixels(sample.alpha)
            valid = as_shown(sample := self._settled(sample)).valid
            self._tone = tone_of(sample, valid) if valid is None or valid.any() else None

    def _settled(self, stored: Stored) -> Stored:
        if stored.alpha is None or not stored.alpha_may_be_data:
            return stored
        if not self._alpha_marks_data:
            return replace(stored, alpha=None)
        missing = stored.alpha == 0 if stored.missing is None else stored.missing | (stored.alpha == 0)
        return replace(stored, alpha=None, missing=missing)

    def __call__(self, rows: slice, columns: slice) -> Picture:
        window = Window.from_slices(rows, columns)
        with blaming_file(self.file.path), using_gdal():
            stored = self.file.decode(0, self.bands, window)
        return replace(as_shown(self._settled(stored), self._tone), georeference=None)


class Canvas(ExitStack):
    """A tiled, compressed GeoTIFF that is filled by windows."""

    def __init__(self, file: Path, shape: Shape, georeference: Georeference | None, nodata: int | None) -> None:
        super().__init__()
        self.file = file
        self._raster: Any = None
        self._profile: dict[str, Any] = {"height": shape[0], "width": shape[1], "dtype": "uint8", "nodata": nodata}
        self._profile |= {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
        self._profile |= georeference.profile() if georeference else {}

    def write(self, rows: slice, columns: slice, pixels: np.ndarray) -> None:
        bands = np.atleast_3d(pixels * np.uint8(255) if pixels.dtype == bool else pixels).transpose(2, 0, 1)
        with using_gdal():
            if self._raster is None:
                self._raster = open_quietly(self.file, "w", count=len(bands), **self._profile)
                self.callback(self._raster.close)
            self._raster.write(bands, window=Window.from_slices(rows, columns))


def copy_as_picture(tiff: Path, picture: Path) -> None:
    """GDAL does it line by line."""
    with using_gdal():
        rasterio.shutil.copy(tiff, picture, **_COPIES[picture.suffix])
