"""Photographs with no shadow, fixed shares, and a teacher's labels."""

import shutil
from collections import Counter

import numpy as np
import pytest
import tiny
from mmseg.registry import DATASETS

from mmseg_svl import ShadowDetector, UserError
from mmseg_svl.datasets.augmentation import ShadowViews
from mmseg_svl.imaging.synthetic import shadow_scene

LOAD = [{"type": "LoadImageFromFile"}, {"type": "LoadShadowMask"}]
PAIRS = {"type": "ShadowDataset", "data_root": "shadows", "images": "train/images", "masks": "train/masks"}
NEGATIVES = {"type": "ShadowFreeDataset", "images": "shadows/val/images", "name": "negatives"}


def mixed(*parts, pipeline=()):
    return DATASETS.build({"type": "MixedDataset", "datasets": list(parts), "pipeline": pipeline})


@pytest.mark.parametrize("share", [0.05, 0.33, 0.9])
def test_a_pass_holds_every_image_and_each_set_in_its_share(share):
    items = list(mixed(PAIRS, NEGATIVES | {"share": share}))
    assert len({item["img_path"] for item in items}) == 16 + 7
    assert abs(Counter(item["dataset"] for item in items)["negatives"] - share * len(items)) <= 1


def test_a_shadow_free_photograph_has_an_empty_mask_and_the_common_pipeline():
    both = mixed(PAIRS | {"pipeline": []}, NEGATIVES | {"share": 0.5}, pipeline=LOAD)
    assert "img" not in both[0] and np.array_equal(both[-1]["gt_seg_map"], np.zeros((48, 64)))


@pytest.mark.parametrize("shares", [({}, {}), ({}, {"share": 5}), ({"share": 0.5}, {"share": 0.5})])
def test_shares_that_make_no_sense_are_refused(shares):
    with pytest.raises(UserError, match="has a share"):
        mixed(PAIRS | shares[0], NEGATIVES | shares[1])


def test_with_no_number_of_views_none_repeats():
    image, mask = shadow_scene(np.random.default_rng(0), (48, 64))
    np.random.seed(0)
    draws = (
        ShadowViews(None, 0.2, 0, 0.2)({"img": image, "gt_seg_map": np.uint8(mask), "name": "x"}) for _ in range(30)
    )
    assert len({view["img"].tobytes() for view in draws}) == 30


def test_a_teacher_labels_each_photograph_once_and_again_when_it_changes(model, photo, tmp_path, monkeypatch):
    folder = shutil.copytree(photo.parent, tmp_path / "photos")
    config = {"type": "ModelLabelledDataset", "images": str(folder), "teacher": str(model), "pipeline": LOAD}
    teacher = ShadowDetector.load(model)
    for _ in range(2):
        items = list(DATASETS.build(config))
        assert len(items) == 7 and all(np.array_equal(x["gt_seg_map"], teacher(x["img_path"]).mask) for x in items)
        with monkeypatch.context() as patch:
            patch.delattr(ShadowDetector, "load")
            DATASETS.build(config)
        shutil.copy(photo, folder / "synthetic_0000.png")
    (folder / "broken.jpg").write_text("no picture")
    with pytest.raises(UserError, match="broken.jpg"):
        DATASETS.build(config)


def test_a_student_inherits_its_teachers_terms(model, weights, data, tmp_path, cli):
    teacher = shutil.copytree(model, tmp_path / "teacher")
    (teacher / "README.md").write_text("## Terms\n\nFor owls only.")
    config = tiny.config("svl_detail_student.py", weights, tmp_path)
    config.train_dataloader.dataset.datasets[-1].update(teacher=str(teacher), backbone=None)
    pairs = ["--images", data / "shadows/train/images", "--masks", data / "shadows/train/masks"]
    cli("train", *pairs, "--config", tiny.saved(config, tmp_path / "x.py"), "--steps", 1, "--out", tmp_path / "out")
    assert (tmp_path / "out/model/README.md").read_text().count("For owls only.") == 1
