"""What was set is what is used, or it is refused."""

import hashlib
import json
import sys
import warnings

import numpy as np
import pytest
import tiny
import torch
from mmseg.registry import MODELS, RUNNERS

from mmseg_svl import ShadowDetector, UserError
from mmseg_svl.models.backbones import FrozenViT

FCN = {"type": "FCNHead", "in_channels": tiny.WIDTH, "channels": 8, "num_classes": 2, "out_channels": 1}
BINARY = {"type": "CrossEntropyLoss", "use_sigmoid": True}
STOCK_LOSSES = [
    {"type": "DiceLoss"},
    {"type": "DiceLoss", "use_sigmoid": False},
    {"type": "CrossEntropyLoss"},
    BINARY,
    {"type": "TverskyLoss"},
    {"type": "LovaszLoss", "reduction": "none"},
    {"type": "LovaszLoss", "reduction": "none", "loss_type": "binary"},
    [BINARY, {"type": "DiceLoss"}],
]


@pytest.mark.parametrize("loss", STOCK_LOSSES, ids=str)
def test_mmsegs_losses_teach_the_mask_and_leave_ignored_pixels_alone(loss):
    head = MODELS.build({"type": "SVLDetailHead", "in_channels": [8], "loss_decode": loss})
    target = torch.tensor([0, 0, 1, 255]).repeat(2, 1, 4, 1)
    logits = torch.zeros(2, 1, 4, 4, requires_grad=True)
    optimiser = torch.optim.Adam([logits], 0.3)
    for _ in range(30):
        optimiser.zero_grad()
        head.map_loss(logits, target).backward()
        optimiser.step()
    assert (
        torch.equal(logits.sign()[target != 255], 2.0 * target[target != 255] - 1) and not logits[target == 255].any()
    )


def test_a_stock_head_learns_with_dice_and_is_exported_at_its_threshold(weights, data, tmp_path, cli):
    config = tiny.config("svl_detail_open.py", weights, tmp_path / "run", steps=30)
    config.optim_wrapper.optimizer.lr, config.param_scheduler = 0.05, None
    config.model.decode_head = FCN | {"loss_decode": {"type": "DiceLoss"}}
    with warnings.catch_warnings(action="ignore"):  # that the threshold is 0.3
        tiny.train(config)
    cli("export", tmp_path / "run/iter_30.pth", "--out", tmp_path / "model")
    cli("predict", data / "shadows/val/images", "--model", tmp_path / "model", "--out", tmp_path / "out")
    cli("evaluate", tmp_path / "out", "--masks", data / "shadows/val/masks", "--json", tmp_path / "out.json")
    tested, (predicted,) = tiny.results(tmp_path / "run"), json.loads((tmp_path / "out.json").read_text())
    assert predicted["ber"] == pytest.approx(tested["ber"], abs=0.1) and tested["ber"] < 45
    names = hashlib.sha256("\n".join(f"synthetic_{index:04}" for index in range(7)).encode()).hexdigest()
    for result in (tested, predicted):
        assert (result["crf"], result["threshold"], result["names_sha256"]) == (False, 0.3, names)


def test_the_best_checkpoint_is_the_best_by_its_figure(weights, tmp_path):
    config = tiny.config("svl_detail_open.py", weights, tmp_path / "run", steps=20)
    config.val_evaluator = [{"type": "BERMetric"}, {"type": "IoUMetric"}]
    config.train_cfg.val_interval, config.default_hooks.checkpoint.save_best = 5, "mIoU"
    scores = tiny.train(config).message_hub.get_scalar("val/mIoU").data[0]
    assert np.ptp(scores) > 0 and (tmp_path / f"run/best_mIoU_iter_{5 + 5 * scores.argmax()}.pth").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"save_best": "mIoU"}, "gives only BER"), ({"save_best": "iou", "rule": "less"}, "worst checkpoint")],
)
def test_a_figure_that_cannot_choose_a_checkpoint_is_refused(setting, message, weights, tmp_path):
    config = tiny.config("svl_detail_open.py", weights, tmp_path)
    config.default_hooks.checkpoint.update(setting)
    with pytest.raises(UserError, match=message):
        tiny.train(config)


def test_two_metrics_are_both_reported(trained, checkpoint, tmp_path):
    config = tiny.for_testing(trained, checkpoint, tmp_path)
    config.test_evaluator = [{"type": "BERMetric"}, {"type": "BERMetric", "protocol": "per-image", "prefix": "each"}]
    metrics = RUNNERS.build(config).test()
    rows = json.loads(max(tmp_path.glob("*/results.json")).read_text())
    assert [row["ber"] for row in rows] == [metrics["BER"], metrics["each/BER"]]


def test_prompts_that_are_changed_for_testing_are_used(weights, tmp_path):
    trained = tiny.train(tiny.config("svl_open.py", weights, tmp_path / "run"))
    config = tiny.for_testing(trained, tmp_path / "run/iter_2.pth", tmp_path / "test")
    config.model.decode_head.consistency.text.phrases = ["a lake"]
    (runner := RUNNERS.build(config)).test()
    (expected := MODELS.build(config.model.decode_head.consistency.text)).init_weights()
    assert torch.equal(runner.model.decode_head.consistency.text().cpu(), expected())


def test_unfreezing_the_backbone_is_refused(weights, tmp_path):
    backbone, config = FrozenViT(str(weights / "dinov3"), (0,)), tiny.config("svl_open.py", weights, tmp_path)
    config.optim_wrapper.paramwise_cfg = {"custom_keys": {"backbone": {"lr_mult": 0.1}}}
    for unfreeze in (
        backbone.requires_grad_,
        lambda: backbone.vit.requires_grad_() and backbone(torch.zeros(1, 3, 16, 16)),
        lambda: tiny.train(config),
    ):
        with pytest.raises(UserError, match="can't be unfrozen"):
            unfreeze()


def test_a_gpu_that_torch_cannot_use_is_named(model, weights, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for start in (
        lambda: ShadowDetector.load(model),
        lambda: RUNNERS.build(tiny.config("svl_open.py", weights, tmp_path)),
    ):
        start()
        assert "can't use" in capsys.readouterr().err
    ShadowDetector.load(model, device="cpu")
    assert not capsys.readouterr().err


def test_it_trains_and_predicts_where_no_cache_can_be_written(weights, data, tmp_path):
    (tmp_path / "file").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "MMSEG_SVL_CACHE", "NUMBA_CACHE_DIR"), str(tmp_path / "file/x"))
    nowhere["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserProvidedCacheLocator"  # as if the package's folder were read-only
    recipe = tiny.saved(tiny.config("svl_detail_bundled.py", weights, tmp_path), tmp_path / "recipe.py")
    pairs = [f"--{kind}={data / 'shadows/train' / kind}" for kind in ("images", "masks")]
    command = ["train", *pairs, "--out", tmp_path / "run", "--config", recipe, "--steps", 2]
    tiny.run(sys.executable, "-m", "mmseg_svl", *command, **nowhere)
    assert json.loads((tmp_path / "run/report/results.json").read_text())[0]["crf"]
