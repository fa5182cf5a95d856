"""Masks as the files of labelling tools, for people to correct."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mmseg_svl.imaging.outlines import SHADOW, trace


class Place(NamedTuple):
    source: Path  # the image
    name: str  # its path under the input folder
    file: Path  # where the output goes


def labelme_file(mask: np.ndarray, place: Place) -> bytes:
    shape: dict = {
        "label": SHADOW,
        "group_id": None,
        "description": "",
        "shape_type": "polygon",
        "flags": {},
        "mask": None,
    }
    content = {
        "version": "5.8.0",
        "flags": {},
        "shapes": [shape | {"points": polygon.tolist()} for polygon in trace(mask)],
        "imagePath": Path(os.path.relpath(place.source.resolve(), place.file.parent.resolve())).as_posix(),
        "imageData": None,
        "imageHeight": mask.shape[0],
        "imageWidth": mask.shape[1],
    }
    return json.dumps(content).encode()


def coco_part(mask: np.ndarray, place: Place) -> bytes:
    """One image's share of the COCO file. It is kept, so that a run can resume."""
    shapes = [
        {
            "segmentation": [polygon.ravel().tolist()],
            "area": cv2.contourArea(polygon),
            "bbox": [*polygon.min(0).tolist(), *np.ptp(polygon, axis=0).tolist()],
        }
        for polygon in trace(mask)
    ]
    return json.dumps([{"file_name": place.name, "height": mask.shape[0], "width": mask.shape[1]}, shapes]).encode()


def coco_file(parts: Iterable[bytes]) -> bytes:
    images: list[dict] = []
    shapes: list[str] = []  # as text, which takes a tenth of the memory
    for image, own in map(json.loads, parts):
        images.append({"id": len(images) + 1} | image)
        for shape in own:
            ids = {"id": len(shapes) + 1, "image_id": len(images), "category_id": 1, "iscrowd": 0}
            shapes.append(json.dumps(ids | shape))
    classes = [{"id": 1, "name": SHADOW, "supercategory": ""}]
    head = {"info": {"description": "Model-labelled by mmseg_svl"}, "licenses": [], "categories": classes}
    return (
        json.dumps(head | {"images": images})[:-1] + ', "annotations": [\n' + ",\n".join(shapes) + "\n]}\n"
    ).encode()
