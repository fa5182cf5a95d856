import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.dataset import Compose
from mmseg.registry import DATASETS
from PIL import Image

from mmseg_svl import UserError
from mmseg_svl.datasets import samplers
from mmseg_svl.datasets.augmentation import ShadowViews
from mmseg_svl.datasets.samplers import TotalBatchSampler
from mmseg_svl.datasets.transforms import PillowResize
from mmseg_svl.imaging.synthetic import shadow_scene, write_scenes

LOAD = [{"type": "LoadImageFromFile", "_scope_": "mmseg_svl"}, {"type": "LoadShadowMask"}]


@pytest.mark.parametrize("kind", ["SBUDataset", "SBURefineDataset", "ISTDDataset", "UCFDataset"])
def test_published_layouts_are_read_with_binary_masks(kind):
    dataset = DATASETS.build({"type": kind, "split": "test", "pipeline": LOAD})
    assert len(dataset) == 7 and np.unique(dataset[0]["gt_seg_map"]).tolist() == [0, 1]


def test_a_missing_folder_or_mask_is_named(tmp_path):
    with pytest.raises(UserError, match="MMSEG_SVL_DATA"):
        DATASETS.build({"type": "SBUDataset", "data_root": "elsewhere"})
    write_scenes(tmp_path, 3, (16, 16))
    (tmp_path / "masks/synthetic_0001.png").unlink()
    with pytest.raises(UserError, match="synthetic_0001.png"):
        DATASETS.build({"type": "ShadowDataset", "data_root": str(tmp_path), "images": "images", "masks": "masks"})


@pytest.mark.parametrize(("encoding", "newline", "slash"), [("utf-8", "\n", "/"), ("utf-8-sig", "\r\n", "\\")])
def test_cuhk_lists_read_the_same_from_windows(tmp_path, encoding, newline, slash):
    for subset in ("shadow_ADE", "shadow_USR é x"):
        write_scenes(tmp_path / subset, 1, (16, 16))
    lines = [f"{s}/images/synthetic_0000.png {s}/masks/synthetic_0000.png " for s in ("shadow_ADE", "shadow_USR é x")]
    (tmp_path / "test.txt").write_bytes(newline.join([*lines, "", ""]).replace("/", slash).encode(encoding))
    config = {"type": "CUHKShadowDataset", "data_root": str(tmp_path), "pipeline": LOAD}
    assert [sample["subset"] for sample in map(DATASETS.build(config).__getitem__, (0, 1))] == ["ADE", "USR"]
    assert len(DATASETS.build(config | {"subsets": ["USR"]})) == 1


def test_training_sees_the_upright_photograph(tmp_path):
    upright, mask = map(Image.fromarray, shadow_scene(np.random.default_rng(0), (60, 40)))
    exif = Image.Exif()
    exif[274] = 6
    upright.rotate(90, expand=True).save(tmp_path / "x.png", exif=exif)
    mask.save(tmp_path / "mask.png")
    sample = Compose(LOAD)({"img_path": tmp_path / "x.png", "seg_map_path": tmp_path / "mask.png"})
    assert np.array_equal(sample["img"][..., ::-1], upright) and np.array_equal(sample["gt_seg_map"], mask)


def test_resizing_is_anti_aliased_and_keeps_padding():
    stripes = np.broadcast_to(np.array([0, 0, 255] * 10, np.uint8)[:, None, None], (30, 30, 3))
    labels = np.repeat(np.array([0, 1, 255], np.uint8), 10)[None].repeat(30, axis=0)
    result = PillowResize(6, "bilinear", "bilinear")({"img": stripes, "gt_seg_map": labels})
    assert np.abs(result["img"][1:-1].astype(int) - 85).max() < 15
    assert result["gt_seg_map"][0].tolist() == [0, 0, 1, 1, 255, 255]


def test_views_repeat_and_keep_masks_on_their_images():
    image, mask = shadow_scene(np.random.default_rng(0), (40, 60))
    np.random.seed(0)
    views = [
        ShadowViews(4, 0.5, 0.2)({"img": image, "gt_seg_map": mask.view(np.uint8), "name": "x"}) for _ in range(60)
    ]
    assert len({view["img"].tobytes() for view in views}) == 5
    for view in views:
        assert view["img"].shape[:2] == view["gt_seg_map"].shape
        assert not view["gt_seg_map"].any() or view["img"][view["gt_seg_map"] > 0].mean() < view["img"].mean() * 1.1


@given(st.integers(0, 999))
def test_a_lit_crop_holds_no_shadow(seed):
    mask = shadow_scene(np.random.default_rng(seed), (80, 120))[1].view(np.uint8)
    image = np.dstack([200 * (1 - mask)] * 3)
    view = ShadowViews(lit_crops=1)({"img": image, "gt_seg_map": mask, "name": "x"})
    assert view["gt_seg_map"].size > 16**2 and not view["gt_seg_map"].any() and view["img"].all()


def test_the_batch_is_a_total(monkeypatch):
    monkeypatch.setattr(samplers, "get_world_size", lambda: 4)
    assert next(iter(TotalBatchSampler(range(9), 16))) == [0, 1, 2, 3]
    with pytest.raises(UserError, match="batch_size=8"):
        TotalBatchSampler(range(9), 6)


def test_a_model_gets_rgb(weights, tmp_path):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "red.png")
    packed = Compose(tiny.config("svl_sbu.py", weights, tmp_path).test_pipeline)({"img_path": tmp_path / "red.png"})
    batch = tiny.build("svl_sbu.py", weights).data_preprocessor({key: [value] for key, value in packed.items()})
    torch.testing.assert_close(batch["inputs"][0, :, 0, 0], torch.tensor([2.2489, -2.0357, -1.8044]), atol=1e-3, rtol=0)
