"""What `predict --save` can write. It lies here so that every reader of folders can pass over the side folders."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmseg_svl.imaging.prelabels import Place, coco_file, coco_part, labelme_file
from mmseg_svl.imaging.result import ShadowResult

NODATA = 255


class OutputFormat(NamedTuple):
    """Unless it can `describe` or `convert` its pixels, they are saved as the picture that its suffix names."""

    about: str
    folder: str  # only masks have none, so that an output folder can be read as a folder of masks
    suffix: str
    pixels: Callable[..., np.ndarray] = attrgetter("mask")  # of a result and, if it has `head_maps`, of a map's name
    head_maps: str = ""  # a pattern for the head's own maps, each of which gets a file
    describe: Callable[[np.ndarray, Place], bytes] | None = None  # a whole image's pixels as a document
    convert: Callable[[Path, Path], None] | None = None  # from a GeoTIFF of them, of any size, to the file
    nodata: int | None = None
    joined: tuple[str, Callable[[Iterable[bytes]], bytes]] | None = None  # a file that is made of every image's
    video: str = ""  # the suffix of one file for all of a video's frames

    def for_each_map(self, names: Iterable[str]) -> list["OutputFormat"]:
        matching = (name for name in names if re.fullmatch(self.head_maps, name))
        return [self._replace(suffix=self.suffix.format(x), pixels=partial(self.pixels, name=x)) for x in matching]

    def place(self, mask: str, suffix: str = "") -> str:
        """Its path in the output folder, from the mask's."""
        return f"{self.folder}/{mask.removesuffix('.png')}{suffix or self.suffix}".removeprefix("/")

    @property
    def is_picture(self) -> bool:
        return not (self.describe or self.convert)


def _classes(result: ShadowResult) -> np.ndarray:
    return result.mask.view(np.uint8) if result.valid is None else np.where(result.valid, result.mask, np.uint8(NODATA))


def _geojson(tiff: Path, out: Path) -> None:
    from mmseg_svl.imaging.geojson import write_geojson  # GDAL is slow to import

    write_geojson(tiff, out)


OUTPUT_FORMATS = {
    "mask": OutputFormat("255 for shadow, otherwise 0", "", ".png"),
    "prob": OutputFormat("the probability in 8 bits", "_probability", ".png", attrgetter("levels")),
    "overlay": OutputFormat(
        "the picture with its shadows tinted", "_overlay", ".jpg", ShadowResult.overlay, video=".mp4"
    ),
    "dark": OutputFormat(
        "a dark-region model's regions", "_dark_regions", ".png", lambda result, name: result.dark_regions, "dark"
    ),
    "maps": OutputFormat("the head's own maps", "_maps", ".{}.png", ShadowResult.map_levels, r"\w+"),
    "geotiff": OutputFormat(
        "1 for shadow, 0, and nodata", "_geotiff", ".tif", _classes, convert=os.replace, nodata=NODATA
    ),
    "geojson": OutputFormat("a raster's shadows as polygons", "_geojson", ".geojson", convert=_geojson),
    "labelme": OutputFormat("polygons to correct in LabelMe", "_labelme", ".json", describe=labelme_file),
    "coco": OutputFormat(
        "polygons in one COCO file",
        "_coco/.parts",
        ".json",
        describe=coco_part,
        joined=("_coco/annotations.json", coco_file),
    ),
}
