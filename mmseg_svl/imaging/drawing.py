"""Pictures of masks and errors."""

import math

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mmseg_svl.imaging.images import shrink

SHADOW_COLOUR = (255, 0, 160)
_CELL, _CAPTION = 256, 18


def overlay(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The photograph with its shadows tinted."""
    picture = Image.fromarray(rgb)
    picture.paste(SHADOW_COLOUR, mask=Image.fromarray(mask * np.uint8(115)))
    return np.asarray(picture)


def error_map(truth: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Correct pixels black and white, false shadow orange, missed shadow blue."""
    colours = np.array([(0, 0, 0), (245, 140, 20), (40, 130, 255), (255, 255, 255)], np.uint8)
    return colours[2 * truth + mask]


def dark_error_map(truth: np.ndarray, mask: np.ndarray, dark: np.ndarray) -> np.ndarray:
    """The dark-region paper's figure 10: errors red inside the dark regions, and green outside."""
    colours = np.array([(0, 0, 0), (255, 255, 255), (0, 200, 0), (255, 0, 0)], np.uint8)
    return colours[np.where(truth == mask, truth, 2 + dark)]


def heat_map(levels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1])


def contact_sheet(pictures: list[tuple[str, np.ndarray]], columns: int = 6) -> np.ndarray:
    """Captioned thumbnails in a grid."""
    thumbnails = [Image.fromarray(shrink(picture, _CELL - 4)) for _, picture in pictures]
    columns = min(columns, len(pictures))
    row_height = max(thumbnail.height for thumbnail in thumbnails) + _CAPTION + 4
    sheet = Image.new("RGB", (columns * _CELL, math.ceil(len(pictures) / columns) * row_height), (235, 235, 235))
    draw = ImageDraw.Draw(sheet)
    for index, ((caption, _), thumbnail) in enumerate(zip(pictures, thumbnails)):
        left, top = index % columns * _CELL + 2, index // columns * row_height
        draw.text((left, top + 2), caption[:38].encode(errors="replace").decode(), fill="black", font_size=12)
        sheet.paste(thumbnail, (left, top + _CAPTION))
    return np.asarray(sheet)
