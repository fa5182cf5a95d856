"""COCO, LabelMe and YOLO files, in and out."""

import base64
import json
import shutil

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from mmseg.registry import DATASETS
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

from mmseg_svl import UserError
from mmseg_svl.imaging.images import encode_image, write_image
from mmseg_svl.imaging.masks import MaskReading
from mmseg_svl.imaging.outlines import Figure, Outlines, trace
from mmseg_svl.imaging.pairing import pair_folders
from mmseg_svl.imaging.synthetic import shadow_scene

BOX, OTHER = [10, 5, 40, 5, 40, 25, 10, 25], [45, 30, 60, 30, 60, 45]
TRUTH = np.zeros((48, 64), bool)
TRUTH[5:25, 10:40] = True


def save(file, content, encoding="utf-8"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content), encoding=encoding)
    return file


def coco(root, segmentation=(BOX,), name="Shadow", prefix=""):
    images = [{"id": i, "file_name": f"{prefix}{x}.jpg", "height": 48, "width": 64} for i, x in enumerate("ab")]
    shapes = [(0, 7, segmentation), (0, 2, [OTHER]), (1, 2, [OTHER])]
    annotations = [dict(zip(("image_id", "category_id", "segmentation"), shape)) for shape in shapes]
    categories = [{"id": 2, "name": "car"}, {"id": 7, "name": name}]
    return save(
        root / "coco.json", {"images": images, "annotations": annotations, "categories": categories}, "utf-8-sig"
    )


def labelme(root, *shapes, name="Shadow", folder="labelme"):
    car = {"label": "car", "points": np.reshape(OTHER, (-1, 2)).tolist()}
    shadows = [{"label": name} | x for x in shapes or [{"points": np.reshape(BOX, (-1, 2)).tolist()}]]
    for stem, own in {"a": [*shadows, car], "b": []}.items():
        about = {"imagePath": f"..\\images\\{stem}.jpg", "imageHeight": 48, "imageWidth": 64}
        save(root / folder / f"{stem}.json", {"shapes": own} | about)
    return root / folder


def yolo(root, name="Shadow", line=None, folder="labels/train"):
    lines = (" ".join(map(str, [kind, *np.divide(x, [64, 48] * (len(x) // 2))])) for kind, x in enumerate([OTHER, BOX]))
    save(root / folder / "a.txt", line or "\r\n\r\n".join(lines), "utf-8-sig")
    save(root / "data.yaml", f"names:\n  0: no\n  1: {name}\n")
    return root / folder


def rle(compressed):
    runs = np.diff([0, *np.flatnonzero(np.diff(TRUTH.ravel("F"))) + 1, TRUTH.size]).tolist()
    text = coco_masks.encode(np.asfortranarray(TRUTH))["counts"].decode()
    return {"size": [48, 64], "counts": text if compressed else runs}


PATCH = base64.b64encode(encode_image(np.ones((20, 30), np.uint8), ".png")).decode()
SOURCES = {
    "coco": coco,
    "coco, from another folder": lambda root: coco(root, prefix="C:\\data\\images\\"),
    "coco, as the only file of a folder": lambda root: coco(root / "only").parent,
    "coco rle": lambda root: coco(root, rle(True)),
    "coco crowd": lambda root: coco(root, rle(False)),
    "labelme": labelme,
    "labelme, beside the images": lambda root: labelme(root, folder="images"),
    "labelme rectangle": lambda root: labelme(root, {"shape_type": "rectangle", "points": [[40, 25], [10, 5]]}),
    "labelme mask": lambda root: labelme(root, {"shape_type": "mask", "points": [[10, 5], [39, 24]], "mask": PATCH}),
    "labelme eraser": lambda root: labelme(
        root,
        {"shape_type": "rectangle", "points": [[10, 5], [50, 25]]},
        {"shape_type": "rectangle", "points": [[40, 0], [64, 48]], "label": "_background_"},
    ),
    "yolo": yolo,
    "yolo, beside the images": lambda root: yolo(root, folder="images"),
}


@pytest.fixture
def root(tmp_path):
    for index, stem in enumerate("ab"):
        write_image(tmp_path / f"images/{stem}.jpg", shadow_scene(np.random.default_rng(index), (48, 64))[0])
        write_image(tmp_path / f"truth/{stem}.png", TRUTH & (stem == "a"))
    return tmp_path


def masks_of(root, source, *labels):
    return [MaskReading().read(pair.mask).levels > 0 for pair in pair_folders(root / "images", source, labels)]


@pytest.mark.parametrize("name", SOURCES)
def test_other_classes_are_background_and_no_shadow_is_a_negative(name, root, cli):
    source = SOURCES[name](root)
    assert np.array_equal(masks_of(root, source), [TRUTH, 0 * TRUTH])
    assert "the class 'Shadow' is shadow" in cli("check-data", "--images", root / "images", "--masks", source)
    cli("evaluate", root / "truth", "--masks", source, "--json", root / "scores.json")
    assert json.loads((root / "scores.json").read_text())[0]["ber"] == 0


def test_a_circle_has_its_area(root):
    mask = masks_of(root, labelme(root, {"shape_type": "circle", "points": [[30, 24], [42, 40]]}))[0]
    assert mask.sum() == pytest.approx(np.pi * 20**2, rel=0.01)


@pytest.mark.parametrize("write", [coco, labelme, yolo])
def test_a_missing_class_lists_those_found_and_label_names_it(write, root, weights, cli):
    source = write(root, name="Schatten")
    with pytest.raises(UserError, match="no class 'shadow', only 'Schatten', '(car|no)'.*--label"):
        masks_of(root, source)
    pipeline = [{"type": "LoadImageFromFile"}, {"type": "LoadShadowMask"}]
    config = {"type": "ShadowDataset", "images": str(root / "images"), "masks": str(source), "pipeline": pipeline}
    assert np.array_equal(DATASETS.build(config | {"label": "schatten"})[0]["gt_seg_map"], TRUTH)
    recipe = tiny.saved(tiny.config("svl_detail_open.py", weights, root), root / "recipe.py")
    command = ["train", "--images", root / "images", "--masks", source, "--config", recipe, "--steps", 1]
    assert "Model:" in cli(*command, "--label", "schatten", "--out", root / "run")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda root: coco(root, []), "a shadow in a.jpg is a box"),
        (lambda root: coco(root, [[1, 2, 3]]), "an x without a y"),
        (lambda root: coco(root, [[0, 0, 1e9, 0, 9, 9]]), "far outside"),
        (lambda root: coco(root, {"size": [48, 64], "counts": [5, 10**6]}), "can't be drawn"),
        (lambda root: coco(root, {"size": [9, 9], "counts": [81]}), "height and width"),
        (lambda root: save(root / "x.json", "[1, 2"), "not a COCO file"),
        (lambda root: labelme(root, {"shape_type": "line", "points": [[0, 0], [9, 9]]}), "has no area"),
        (lambda root: (labelme(root) / "b.json").unlink() or root / "labelme", "no file for .*b.jpg"),
        (lambda root: yolo(root, line="1 0.5 0.5 0.2 0.2"), "line 1: this shadow is a box"),
        (lambda root: yolo(root, line="1 10 5 40 5 40 25"), "from 0 to 1"),
        (lambda root: yolo(root, line="1 0,1 0,1 0,5 0,1 0,5 0,5"), "expected numbers"),
        (lambda root: yolo(root, line="4 0 0 1 0 1 1"), "the class 4"),
        (lambda root: save(root / "labels/a.txt", "").parent, "need a data.yaml"),
    ],
)
def test_what_has_no_one_meaning_is_refused(write, cause, root):
    with pytest.raises(UserError, match=cause):
        masks_of(root, write(root))


def test_masks_stay_masks_beside_stray_files(root):
    for name in ("a.txt", "a.json", "data.yaml"):
        save(root / "truth" / name.replace("a.txt", "notes.txt"), "{}")
    assert np.array_equal(masks_of(root, root / "truth"), [TRUTH, 0 * TRUTH])
    with pytest.raises(UserError, match="--label is for"):
        masks_of(root, root / "truth", "shadow")


@given(st.integers(0, 1000))
def test_traced_polygons_draw_the_mask_again_with_its_holes(seed):
    shade, hole = (shadow_scene(np.random.default_rng([seed, x]), (240, 320))[1] for x in (0, 1))
    mask = (shade | np.roll(shade, 60, 1)) & ~(hole & np.roll(hole, 30, 0))
    mask[100:140, 100:140], mask[110:130, 110:130] = True, False
    drawn = Outlines(None, "", "", tuple(map(Figure, trace(mask))), mask.shape).draw() > 0
    assert (drawn ^ mask).mean() < 0.01 and not drawn[113:127, 113:127].any()


def test_prelabels_read_back_as_the_masks_and_a_rerun_adds_to_them(model, tmp_path, cli):
    photos, out = tmp_path / "photos", tmp_path / "out"
    for index, name in enumerate(["x.jpg", "a/y z.png"]):
        write_image(photos / name, shadow_scene(np.random.default_rng(index), (480, 640))[0])
        cli("predict", photos, "--model", model, "--out", out, "--save", "mask,coco,labelme")
    loaded = COCO(out / "_coco/annotations.json")
    assert [image["file_name"] for image in loaded.loadImgs(loaded.getImgIds())] == ["a/y z.png", "x.jpg"]
    assert sum(map(loaded.annToMask, loaded.imgToAnns[2])).mean() == pytest.approx(
        (tiny.pixels(out / "x.png") > 0).mean(), abs=0.005
    )
    beside = out / "_labelme/a" / json.loads((out / "_labelme/a/y z.json").read_text())["imagePath"]
    assert beside.samefile(photos / "a/y z.png")
    for source in ("_coco/annotations.json", "_coco", "_labelme"):
        cli("evaluate", out, "--masks", out / source, "--json", tmp_path / "scores.json")
        assert json.loads((tmp_path / "scores.json").read_text())[0]["ber"] < 1

    corrected = save(out / "_coco/annotations.json", "corrected")
    shutil.copy(photos / "x.jpg", photos / "new.jpg")
    assert "annotations.json" in cli("predict", photos, "--model", model, "--out", out, "--save", "coco")
    assert corrected.read_text() == "corrected"
