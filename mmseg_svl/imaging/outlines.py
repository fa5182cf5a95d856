"""A mask as the shapes that a labelling tool stores: drawing them, and tracing them from a mask."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mmseg_svl.imaging.decoding import upright_shape
from mmseg_svl.imaging.images import intensity, read_image
from mmseg_svl.imaging.stored import Shape, check_size, reading_header
from mmseg_svl.utils.errors import UserError, first_line, refusing

SHADOW = "shadow"  # the class's name
_TOLERANCE = 1 / 600  # of the longest side: by this much a traced outline may leave the mask's edge


class Figure(NamedTuple):
    """One of these is set. In a polygon, (0, 0) is the top left corner of the first pixel."""

    polygon: np.ndarray | None = None  # N×2, x and y
    rle: dict | None = None  # COCO's
    patch: tuple[int, int, bytes] | None = None  # left, top and a PNG
    erases: bool = False


@dataclass(frozen=True, eq=False)
class Outlines:
    """One image's shadows in a label file. It stands wherever the path of a mask does."""

    file: Path
    image: str  # as that file names it
    label: str  # the class or classes that were taken for shadow
    figures: tuple[Figure, ...]
    size: Shape | Path  # or, where the polygons run from 0 to 1, a picture of the size

    def __fspath__(self) -> str:
        return os.fspath(self.file)

    def __str__(self) -> str:
        return f"{self.file} ({self.image})"

    def shape(self) -> Shape:
        return upright_shape(self.size) if isinstance(self.size, Path) else self.size

    def digest(self) -> str:
        """Of this image's shadows alone, and not of the file that may hold others."""
        figures = [(None if x.polygon is None else x.polygon.tolist(), *x[1:]) for x in self.figures]
        return hashlib.sha256(repr((figures, isinstance(self.size, Path) or self.size)).encode()).hexdigest()

    def _fill(self, figure: Figure, shape: Shape) -> np.ndarray:
        from pycocotools import mask as coco

        if figure.patch:
            left, top, content = figure.patch
            shift = np.array([[1, 0, left], [0, 1, top]], np.float32)
            return cv2.warpAffine(intensity(read_image(content)), shift, shape[::-1]) > 0
        if figure.polygon is not None:
            points = figure.polygon * (shape[::-1] if isinstance(self.size, Path) else 1)
            if not (np.abs(points) <= 10 * max(shape)).all():  # the rasteriser's memory grows with the outline
                raise UserError(f"{self}: a polygon lies far outside the image, which is {shape[1]}×{shape[0]}.")
            return coco.decode(coco.frPyObjects([points.ravel().tolist()], *shape))[..., 0] > 0
        rle = figure.rle or {}
        if tuple(rle["size"]) != shape:
            raise UserError(f"{self}: a mask's height and width are {rle['size']}, and its image's {list(shape)}.")
        return coco.decode(rle if isinstance(rle["counts"], str) else coco.frPyObjects(rle, *shape)) > 0

    def draw(self) -> np.ndarray:
        """255 for shadow, otherwise 0."""
        check_size(shape := self.shape(), self)
        mask = np.zeros(shape, bool, order="F")  # as pycocotools has it
        with refusing(lambda error: f"{self}: a shape can't be drawn: {first_line(error)}"):
            for figure in self.figures:
                mask = mask & ~self._fill(figure, shape) if figure.erases else mask | self._fill(figure, shape)
        return np.ascontiguousarray(mask) * np.uint8(255)


def _with_hole(ring: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Labelling tools know no holes. So the outline goes in to the hole and back, along a cut of no width."""
    start = hole[:, 0].argmin()
    nearest = np.square(ring - hole[start]).sum(1).argmin()
    return np.concatenate([ring[: nearest + 1], hole[start:], hole[: start + 1], ring[nearest:]])


def trace(mask: np.ndarray) -> list[np.ndarray]:
    """A polygon for each region, with few enough corners to be moved by hand. Specks are left out."""
    from rasterio.features import shapes  # OpenCV's contours run through the pixels' centres, and shrink a region

    tolerance, polygons = _TOLERANCE * max(mask.shape), []
    with reading_header():  # rasterio hides a warning of its own, in a way that fails among threads
        regions = list(shapes(mask.view(np.uint8), mask, connectivity=8))
    for region, _ in regions:
        rings = (np.array(ring[:-1], np.float32) for ring in region["coordinates"])
        outline, *holes = (cv2.approxPolyDP(ring, tolerance, True)[:, 0] for ring in rings)
        if cv2.contourArea(outline) > 4 * tolerance**2:
            for hole in holes:
                outline = _with_hole(outline, hole) if cv2.contourArea(hole) > 4 * tolerance**2 else outline
            polygons.append(outline)
    return polygons
