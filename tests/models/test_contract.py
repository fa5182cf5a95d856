"""What every config must do."""

import pytest
import tiny
import torch
from mmengine.dataset import pseudo_collate
from mmengine.optim import build_optim_wrapper
from mmseg.registry import DATASETS, MODELS

from mmseg_svl.export.description import spec_of
from mmseg_svl.models.building import build_segmentor
from mmseg_svl.store.spec import ModelSpec
from mmseg_svl.utils.configs import config_folder

CONFIGS = sorted(str(file.relative_to(config_folder())) for file in config_folder().rglob("*.py"))
CONFIGS = [name for name in CONFIGS if not name.startswith("_")]


def batch(loader, count):
    dataset = DATASETS.build(loader.dataset)
    return pseudo_collate([dataset[index] for index in range(count)])


@pytest.mark.parametrize("name", CONFIGS)
def test_it_trains_predicts_and_is_saved(name, weights, tmp_path):
    config = tiny.config(name, weights, tmp_path)
    segmentor = MODELS.build(config.model)
    segmentor.init_weights()
    optimiser = build_optim_wrapper(segmentor, config.optim_wrapper)
    losses = segmentor(**segmentor.data_preprocessor(batch(config.train_dataloader, 2), True), mode="loss")
    loss, logged = segmentor.parse_losses(losses)
    optimiser.backward(loss)
    assert loss.isfinite() and not any("acc_seg" in key for key in logged)
    assert [key for key, value in segmentor.named_parameters() if value.grad is None] == []
    optimiser.step()

    spec = ModelSpec.parse(spec_of(config).to_json().replace(f"{weights}/", "a/").encode(), tmp_path)
    saved = spec.segmentor_config()
    saved["backbone"] |= {"name": config.model.backbone.name} if "name" in saved["backbone"] else {}
    with torch.no_grad():
        first, second = (
            model.eval().test_step(batch(config.test_dataloader, 1))[0]
            for model in (segmentor, build_segmentor(saved, segmentor.state_dict()))
        )
    assert first.pred_sem_seg.shape == (48, 64)
    assert torch.equal(first.seg_logits.data, second.seg_logits.data)


@pytest.mark.parametrize("name", ["svl_sbu.py", "dark_region_sbu.py", "svl_detail_sbu.py"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_any_size_in_mixed_precision(name, device, weights):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    segmentor = tiny.build(name, weights).to(device)
    image, target = torch.randn(2, 3, 37, 70, device=device), torch.randint(2, (2, 1, 37, 70), device=device)
    with torch.autocast(device, torch.bfloat16):
        head = segmentor.decode_head
        loss = segmentor.parse_losses(head.losses(head.run(segmentor.backbone(image)), target))[0]
    assert loss.isfinite() and loss.dtype == torch.float32
