"""Reading the files of labelling tools: COCO, LabelMe and YOLO. Each image's shadows become `Outlines`."""

import base64
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from mmseg_svl.imaging.folders import SUFFIXES, list_files, stem_of
from mmseg_svl.imaging.outlines import SHADOW, Figure, Outlines
from mmseg_svl.utils.errors import UserError, first_line, name_some, refuse_all, refusing
from mmseg_svl.utils.parallel import attempt_each

_ERASER = "_background_"  # LabelMe's way to cut a hole
_NO_OUTLINE = "is a box, and has no outline. Export the labels for segmentation."
_TURN = np.exp(2j * np.pi * np.arange(64) / 64)


class _CocoImage(Struct):
    id: int | str
    file_name: str
    height: int
    width: int


class _Rle(Struct):
    size: tuple[int, int]
    counts: str | list[int]


class _CocoShape(Struct):
    image_id: int | str
    category_id: int | str
    segmentation: list[list[float]] | _Rle | None = None


class _CocoClass(Struct):
    id: int | str
    name: str


class _Coco(Struct):
    images: list[_CocoImage]
    annotations: list[_CocoShape]
    categories: list[_CocoClass]


class _LabelMeShape(Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    mask: str | None = None


class _LabelMe(Struct, rename="camel"):
    shapes: list[_LabelMeShape]
    image_path: str = ""
    image_height: int | None = None
    image_width: int | None = None


def _parse[Content](file: Path, kind: type[Content], tool: str) -> Content:
    with refusing(lambda error: f"{file} is not a {tool} file: {first_line(error)}"):
        return msgspec.convert(json.loads(file.read_bytes()), kind, strict=False)


def _chosen(found: Collection[str], labels: Sequence[str], source: Path) -> set[str]:
    """The classes that are shadow. A set in which nothing at all was drawn has no classes, and is all negatives."""
    chosen = set()
    for label in labels or [SHADOW]:
        if not (matches := {name for name in found if name.strip().casefold() == label.strip().casefold()}) and found:
            listed = name_some(sorted(map(repr, set(found))), 30)
            raise UserError(f"{source} has no class {label!r}, only {listed}. Name the shadow's with --label.")
        chosen |= matches
    return chosen


def _spell(classes: Iterable[str]) -> str:
    return " or ".join(sorted(map(repr, classes))) or repr(SHADOW)


def _polygons(outlines: Iterable[Any]) -> list[Figure]:
    """Under three corners there is no area."""
    return [Figure(points) for outline in outlines if len(points := np.reshape(outline, (-1, 2))) >= 3]


def _coco_figures(shape: _CocoShape, where: str) -> list[Figure]:
    if isinstance(shape.segmentation, _Rle):
        return [Figure(rle=msgspec.structs.asdict(shape.segmentation))]
    if not shape.segmentation:
        raise UserError(f"{where} {_NO_OUTLINE}")
    if any(len(outline) % 2 for outline in shape.segmentation):
        raise UserError(f"{where} has an x without a y.")
    return _polygons(shape.segmentation)


def _read_coco(file: Path, labels: Sequence[str]) -> list[tuple[str, Outlines]]:
    coco, figures = _parse(file, _Coco, "COCO"), defaultdict[str, list[Figure]](list)
    classes, images = {str(x.id): x.name for x in coco.categories}, {str(x.id): x for x in coco.images}
    if len(images) < len(coco.images) or len(classes) < len(coco.categories):
        raise UserError(f"{file} gives one id to two images, or to two classes.")
    chosen = _chosen(classes.values(), labels, file)
    for shape in coco.annotations:
        if (image := str(shape.image_id)) not in images or (kind := str(shape.category_id)) not in classes:
            raise UserError(f"{file} doesn't list the image {image} or the class {shape.category_id} of a shape.")
        if classes[kind] in chosen:
            figures[image] += _coco_figures(shape, f"{file}: a shadow in {images[image].file_name}")
    return [
        (stem_of(x.file_name), Outlines(file, x.file_name, _spell(chosen), tuple(figures[key]), (x.height, x.width)))
        for key, x in images.items()
    ]


def _labelme_figures(shape: _LabelMeShape, file: Path) -> list[Figure]:
    match shape.shape_type or "polygon", shape.points:
        case "mask", [(left, top), _] if shape.mask:
            with refusing(lambda error: f"{file}: a mask is damaged: {first_line(error)}"):
                figures = [Figure(patch=(int(left), int(top), base64.b64decode(shape.mask)))]
        case "rectangle", [(left, top), (right, bottom)]:
            figures = _polygons([[left, top, right, top, right, bottom, left, bottom]])
        case "circle", [centre, edge]:
            figures = _polygons([(complex(*centre) + (complex(*edge) - complex(*centre)) * _TURN).view(float)])
        case "polygon" | "rectangle" | "oriented_rectangle" | "rotation", points:
            figures = _polygons([points])
        case kind, _:
            raise UserError(f"{file}: a {shape.label!r} is drawn as {kind!r}, which has no area. Draw a polygon.")
    return [figure._replace(erases=shape.label == _ERASER) for figure in figures]


def _read_labelme(folder: Path, files: list[Path], labels: Sequence[str]) -> list[tuple[str, Outlines]]:
    contents = refuse_all(attempt_each(lambda file: _parse(file, _LabelMe, "LabelMe"), files))
    chosen, found = _chosen({shape.label for content in contents for shape in content.shapes}, labels, folder), []
    for file, content in zip(files, contents):
        if not (content.image_height and content.image_width):
            raise UserError(f"{file} lacks imageHeight or imageWidth. Open it in LabelMe, and save it again.")
        shapes = (shape for shape in content.shapes if shape.label in {*chosen, _ERASER})
        figures = tuple(figure for shape in shapes for figure in _labelme_figures(shape, file))
        size, name = (content.image_height, content.image_width), file.relative_to(folder).as_posix()
        found.append((stem_of(name), Outlines(file, content.image_path, _spell(chosen), figures, size)))
    return found


def _yolo_classes(file: Path) -> dict[int, str]:
    import yaml

    with refusing(lambda error: f"{file} doesn't list the classes under `names`: {first_line(error)}"):
        # With this loader every name stays text, such as `no` or `1`.
        content = yaml.load(file.read_bytes(), yaml.BaseLoader)
        names = msgspec.convert(content, dict[str, Any])["names"]
        names = msgspec.convert(names, list[str] | dict[int, str], strict=False)
    return names if isinstance(names, dict) else dict(enumerate(names))


def _yolo_line(line: str, where: str, classes: dict[int, str], chosen: set[str]) -> list[Figure]:
    with refusing(lambda _: f"{where}: expected numbers with spaces between, not {line[:60]!r}."):
        kind, *points = map(float, line.split())
    if kind not in classes:
        raise UserError(f"{where}: the class {kind:g} is not among the `names`.")
    if classes[int(kind)] not in chosen:
        return []
    if len(points) == 4:
        raise UserError(f"{where}: this shadow {_NO_OUTLINE}")
    if len(points) < 6 or len(points) % 2 or not all(-0.5 <= x <= 1.5 for x in points):
        raise UserError(f"{where}: expected a class, and then three or more pairs of x and y from 0 to 1.")
    return _polygons([points])


def _yolo_figures(file: Path, classes: dict[int, str], chosen: set[str]) -> tuple[Figure, ...]:
    with refusing(lambda error: f"{file} can't be read as UTF-8 text: {first_line(error)}"):
        lines = file.read_text("utf-8-sig").splitlines()
    figures = []
    for number, line in enumerate(lines, start=1):
        figures += _yolo_line(line, f"{file}, line {number}", classes, chosen) if line.strip() else []
    return tuple(figures)


def _read_yolo(
    folder: Path, files: list[Path], settings: Path, images: dict[str, Path], labels: Sequence[str]
) -> list[tuple[str, Outlines]]:
    """As YOLO has it, an image with no file has nothing in it."""
    chosen = _chosen((classes := _yolo_classes(settings)).values(), labels, settings)

    def read(file: Path) -> tuple[str, Outlines]:
        stem = stem_of(file.relative_to(folder).as_posix())
        return stem, Outlines(file, stem, _spell(chosen), _yolo_figures(file, classes, chosen), images.get(stem, file))

    found = refuse_all(attempt_each(read, files))
    empty = images.keys() - {stem for stem, _ in found}
    return found + [(x, Outlines(folder / f"{x}.txt", x, _spell(chosen), (), images[x])) for x in sorted(empty)]


def _describes_a_picture_beside_it(file: Path, pictures: set[Path]) -> bool:
    try:
        name = _parse(file, _LabelMe, "LabelMe").image_path.replace("\\", "/").rpartition("/")[2]
    except UserError:
        return False
    return file.parent / name in pictures


def read_labels(source: Path, images: dict[str, Path], labels: Sequence[str]) -> list[tuple[str, Outlines]] | None:
    """The stem and the shadows of each image, or None for a folder of masks. `images` are those that they belong to."""
    if source.is_file():
        return _read_coco(source, labels)
    files = list_files(source, SUFFIXES | {".json", ".txt"})
    jsons, texts = ([file for file in files if file.suffix.lower() == suffix] for suffix in (".json", ".txt"))
    # Pictures here are masks, unless labels lie beside their photographs, as the tools save them by default.
    pictures = set(files) - {*jsons, *texts}
    if not pictures and len(jsons) == 1 and b'"categories"' in jsons[0].read_bytes():
        return _read_coco(jsons[0], labels)
    beside = {picture.with_suffix("") for picture in pictures}
    texts = [file for file in texts if file.with_suffix("") in beside or not (pictures or file.name == "classes.txt")]
    # They lie in labels/, labels/train/ or train/labels/.
    places = [source.absolute(), *source.absolute().parents[:2]] if texts else []
    if settings := [file for x in places for name in ("data.yaml", "data.yml") if (file := x / name).is_file()]:
        return _read_yolo(source, texts, settings[0], images, labels)
    with_picture = [file for file in jsons if file.with_suffix("") in beside]
    if any(_describes_a_picture_beside_it(file, pictures) for file in with_picture[:10]):
        return _read_labelme(source, with_picture, labels)
    if jsons and not pictures:
        return _read_labelme(source, jsons, labels)
    if texts and not pictures:
        raise UserError(f"{source} holds text files. As YOLO labels, they need a data.yaml in or beside the folder.")
    return None
