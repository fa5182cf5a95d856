"""What would leave a GPU waiting."""

import numpy as np
import pytest
import tiny
import torch
from mmengine.dataset import pseudo_collate
from mmengine.device import utils as devices
from mmseg.registry import DATASETS, RUNNERS
from torch.utils._python_dispatch import TorchDispatchMode

from mmseg_svl.datasets.transforms import LoadPhoto
from mmseg_svl.engine.cache import FeatureCache
from mmseg_svl.engine.configs import sized_loaders, with_small_copies
from mmseg_svl.imaging.images import write_image
from mmseg_svl.imaging.synthetic import write_scenes


@pytest.mark.parametrize("name", ["svl_sbu.py", "dark_region_sbu.py", "svl_detail_sbu.py"])
def test_a_step_reads_no_value_back_from_the_device(name, weights):
    config, segmentor = tiny.config(name, weights, "unused"), tiny.build(name, weights)
    dataset = DATASETS.build(sized_loaders(config).train_dataloader.dataset)
    batch, operations = pseudo_collate([dataset[0], dataset[1]]), set()

    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            operations.add(operation)
            return operation(*arguments, **options or {})

    with Recording():
        segmentor.parse_losses(segmentor(**segmentor.data_preprocessor(batch, True), mode="loss"))[0].backward()
    waiting = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    assert len(operations) > 30 and [x for x in operations if waiting & set(x.tags)] == []


def test_batches_are_looked_up_ahead_and_train_as_without(weights, tmp_path, monkeypatch, on_cpu):
    seen, heads, look_up = [], [], FeatureCache.look_up
    monkeypatch.setattr(FeatureCache, "look_up", lambda *given: seen.append(given[1][0].dtype) or look_up(*given))
    # Padding makes an image's tokens depend on more than its pixels.
    for divisor in (1, 2):
        config = tiny.config("svl_open.py", weights, tmp_path / str(divisor), steps=12)
        config.update(val_cfg=None, val_dataloader=None, val_evaluator=None)
        config.model.data_preprocessor.size_divisor = divisor
        heads.append(tiny.train(config).model.decode_head.state_dict())
    assert seen == [torch.uint8] * 12 + [torch.float32] * 12
    torch.testing.assert_close(*heads, rtol=0, atol=0)


def test_a_large_pair_is_decoded_once_and_again_when_it_changes(weights, tmp_path, monkeypatch):
    write_scenes(tmp_path, 1, (300, 400))
    monkeypatch.setattr("mmseg_svl.datasets.shrinking._LARGE", 100_000)
    config = sized_loaders(tiny.config("dark_region_sbu.py", weights, tmp_path)).train_dataloader.dataset
    steps = [step for step in config.pipeline if step.type != "RandomFlip"]
    config = {
        "type": "ShadowDataset",
        "data_root": str(tmp_path),
        "images": "images",
        "masks": "masks",
        "pipeline": steps,
    }
    whole, shrunk = DATASETS.build(config)[0], DATASETS.build(with_small_copies(config))
    first = shrunk[0]
    assert (first["inputs"] - whole["inputs"].float()).abs().mean() < 2
    assert (first["data_samples"].gt_sem_seg.data == whole["data_samples"].gt_sem_seg.data).float().mean() > 0.99
    with monkeypatch.context() as patch:
        patch.setattr(LoadPhoto, "transform", None)
        assert torch.equal(shrunk[0]["inputs"], first["inputs"])
    write_image(tmp_path / "masks/synthetic_0000.png", np.zeros((300, 400), np.uint8))
    assert not shrunk[0]["data_samples"].gt_sem_seg.data.any()
    cropping = config | {"pipeline": [*steps[:2], {"type": "RandomCrop", "crop_size": 64}, *steps[2:]]}
    assert with_small_copies(cropping) == cropping


def test_apples_gpu_is_not_chosen(weights, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(devices, "DEVICE", "mps")
    assert next(RUNNERS.build(tiny.config("svl_open.py", weights, tmp_path)).model.parameters()).is_cpu
    assert "Apple's GPU" in capsys.readouterr().err
