"""Generated pictures: scenes with cast shadows and dark distractors, and pictures with no shadow at all."""

import string
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from mmseg_svl.imaging.images import write_image
from mmseg_svl.imaging.stored import Shape


def _colour(random: Generator, low: float, high: float) -> np.ndarray:
    saturation = float(random.choice([0, 0.15, 0.4, 0.9]))
    return random.uniform(low, high) * (1 - saturation * random.random(3))


def _noise(random: Generator, shape: Shape, cell: int) -> np.ndarray:
    coarse = random.standard_normal((shape[0] // cell + 2, shape[1] // cell + 2), dtype=np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def _surface(random: Generator, shape: Shape, colour: np.ndarray, roughness: float) -> np.ndarray:
    grain = _noise(random, shape, int(random.integers(1, 6))) + 0.5 * _noise(random, shape, 40)
    return colour.astype(np.float32) * (1 + np.float32(roughness) * grain)


def _figure(random: Generator, shape: Shape, softness: float = 0.6) -> np.ndarray:
    """A box, an ellipse or a polygon, as H×W×1 coverage from 0 to 1."""
    size = np.array(shape[::-1])
    centre, radii = random.uniform(0.15, 0.85, 2) * size, random.uniform(0.07, 0.28, 2) * size
    angles = (np.pi * np.array([0.25, 0.75, 1.25, 1.75]), np.linspace(0, 6.28, 40), np.sort(random.uniform(0, 6.28, 7)))
    angle = angles[random.integers(3)]
    corners = centre + radii * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    filled = cv2.fillPoly(np.zeros(shape, np.float32), [corners.round().astype(np.int32)], 1)
    return cv2.GaussianBlur(filled, (0, 0), softness)[..., None]


def _pixels(picture: np.ndarray) -> np.ndarray:
    return picture.clip(0, 255).astype(np.uint8)


def add_dark_object(image: np.ndarray, mask: np.ndarray, random: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Cover a part with something dark. Unlike a shadow, it hides the surface beneath."""
    shape = (mask.shape[0], mask.shape[1])
    figure = _figure(random, shape)
    paint = _surface(random, shape, _colour(random, 0, 70), float(random.choice([0, 0.05, 0.15])))
    return _pixels(image * (1 - figure) + paint * figure), mask * (figure[..., 0] < 0.5)


def add_border(image: np.ndarray, mask: np.ndarray, random: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Add a frame or letterbox bars, mostly black."""
    axes = ((1, 0), (0, 1), (1, 1))[random.integers(3)]
    top, left = (int(on * side * random.uniform(0.03, 0.3)) for on, side in zip(axes, mask.shape))
    colour = (0, 0, 0) if random.random() < 0.6 else _colour(random, 0, 90).tolist()
    framed = cv2.copyMakeBorder(image, top, top, left, left, cv2.BORDER_CONSTANT, value=colour)
    return framed, np.pad(mask, ((top, top), (left, left)))


def _document(random: Generator, shape: Shape) -> np.ndarray:
    paper, ink = (tuple(_colour(random, *span).astype(int).tolist()) for span in ((215, 255), (0, 60)))
    if random.random() < 0.25:
        paper, ink = ink, paper
    page = Image.new("RGB", shape[::-1], paper)
    draw, top = ImageDraw.Draw(page), int(random.integers(5, 30))
    while top < shape[0]:
        size = int(random.choice([8, 10, 12, 16, 36]))
        left, kind = int(random.integers(5, 30)), random.random()
        if kind < 0.08:
            size *= 3
            draw.rectangle((left, top, left + int(random.integers(shape[1])), top + size), ink)
        elif kind < 0.9:
            text = "".join(random.choice(list(string.ascii_letters + " " * 12), 2 * shape[1] // size))
            draw.text((left, top), text, ink, ImageFont.load_default(size), stroke_width=size // 30)
        top += int(1.4 * size)
    return np.asarray(page)


def shadow_free_picture(random: Generator, shape: Shape = (256, 256)) -> np.ndarray:
    """A flat colour, a gradient, dark figures on a plain ground, or a document. Some have a border."""
    kind, mask = random.integers(5), np.zeros(shape, np.uint8)
    brightest = float(random.choice([8, 60, 255, 255]))
    if kind == 0:
        picture = _pixels(
            _surface(random, shape, _colour(random, 0, brightest), float(random.choice([0, 0, 0.03, 0.1])))
        )
    elif kind == 1:
        ramp = np.linspace(_colour(random, 0, brightest), _colour(random, 0, 255), shape[0])
        picture = _pixels(np.repeat(ramp[:, None], shape[1], axis=1))
        picture = cv2.resize(np.rot90(picture, int(random.integers(4))).copy(), shape[::-1])
    elif kind == 2:
        picture = _document(random, shape)
    else:
        picture = _pixels(_surface(random, shape, _colour(random, 110, 270), float(random.choice([0, 0.02, 0.08]))))
        for _ in range(random.integers(4)):
            picture, _mask = add_dark_object(picture, mask, random)
    return add_border(picture, mask, random)[0] if random.random() < 0.3 else picture


def shadow_scene(random: Generator, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """A textured ground with soft, bluish cast shadows and dark objects, and its mask."""
    picture = _surface(random, shape, _colour(random, 150, 230), 0.1)
    shade = np.max([_figure(random, shape, softness=1.2) for _ in range(random.integers(2, 4))], axis=0)
    picture *= 1 - shade * (1 - random.uniform(0.35, 0.55) * np.array([0.85, 0.95, 1.15]))
    return add_dark_object(picture, shade[..., 0] > 0.5, random)


def write_scenes(folder: Path, count: int, shape: Shape = (160, 224), seed: int = 0) -> None:
    """Write a synthetic set to `folder/images` and `folder/masks`."""
    for index in range(count):
        for name, pixels in zip(("images", "masks"), shadow_scene(np.random.default_rng([seed, index]), shape)):
            write_image(folder / name / f"synthetic_{index:04}.png", pixels)
