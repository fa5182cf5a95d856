"""What works on a stock EncoderDecoder works on ours: each head, with each stock part, from training to `predict`."""

from functools import partial

import numpy as np
import pytest
import tiny
import torch
from mmengine.hooks import Hook
from mmseg.models.losses import FocalLoss
from torchvision.ops import sigmoid_focal_loss

from mmseg_svl import ShadowDetector, UserError
from mmseg_svl.cli import launch
from mmseg_svl.export.job import export_model

HEADS = {"svl": "svl_open.py", "dark": "dark_region_open.py", "detail": "svl_detail_open.py"}
BCE, DICE = {"type": "CrossEntropyLoss", "use_sigmoid": True}, {"type": "DiceLoss"}
SLIDE = {"mode": "slide", "crop_size": (48, 32), "stride": (32, 24)}
STOCK_TEST = [
    {"type": "LoadImageFromFile"},
    {"type": "Resize", "scale": (128, 72), "keep_ratio": True},
    {"type": "LoadAnnotations"},
    {"type": "PackSegInputs"},
]


def setting(**changes):
    """In place of what is there. Two underscores stand for a dot."""

    def change(config):
        for path, value in changes.items():
            *parents, key = path.split("__")
            part = config
            for parent in parents:
                part = part[parent]
            part[key] = value

    return change


def loss(value, **others):
    return setting(model__decode_head__loss_decode=value, **others)


def ohem(**options):
    return {"model__decode_head__sampler": {"type": "OHEMPixelSampler", "min_kept": 2000} | options}


def on_vit(config, levels=3, **options):
    """Its levels are all alike, as some necks need."""
    config.model.backbone = {"type": "FrozenViT", "name": config.vit, "out_indices": list(range(levels))} | options
    config.model.decode_head.in_channels = [tiny.WIDTH] * levels
    config.optim_wrapper.paramwise_cfg = None


def neck(kind, outputs, **options):
    def change(config):
        on_vit(config, len(outputs))
        config.model.neck, config.model.decode_head.in_channels = {"type": kind} | options, outputs
        if config.model.decode_head.type == "SVLHead":
            config.model.decode_head.update(cls_source="mean", stages=[16, 8])

    return change


def stock_segmentor(*changes):
    def change(config):
        config.model.type = "EncoderDecoder"
        for each in changes:
            each(config)

    return change


def stock_readers(config):
    config.train_dataloader.dataset.pipeline = config.test_dataloader.dataset.pipeline = STOCK_TEST
    config.train_dataloader.dataset.ignore_index = config.model.decode_head.ignore_index = 128
    config.model.data_preprocessor.test_cfg = {"size_divisor": 32}


def synchronised(config):
    config.model.decode_head.norm_cfg = {"type": "SyncBN", "requires_grad": True}
    if config.own_backbone.type == "FiveLevelCNN":
        config.model.backbone = config.own_backbone | {"norm_cfg": {"type": "SyncBN"}}
        config.model.decode_head.in_channels = [64, 64, 128, 256, 512]


WIDE = [tiny.WIDTH] * 4
FPN = neck("FPN", [8] * 4, in_channels=WIDE, out_channels=8, num_outs=4)
PARTS = {
    "list of losses": loss([BCE, DICE | {"loss_weight": 3}]),
    "cross-entropy": loss({"type": "CrossEntropyLoss"}),
    "Dice": loss(DICE),
    "Lovász": loss({"type": "LovaszLoss", "reduction": "none"}),
    "focal": loss({"type": "FocalLoss"}),
    "OHEM by loss": setting(**ohem()),
    "OHEM by stock losses": loss([{"type": "FocalLoss"}, DICE], **ohem()),
    "OHEM by threshold": loss([BCE, DICE], **ohem(thresh=0.7)),
    "epochs": setting(train_cfg__type="EpochBasedTrainLoop", train_cfg__max_epochs=6),
    "no scheduler": setting(param_scheduler=None),
    "list of evaluators": setting(test_evaluator=[{"type": "IoUMetric"}, {"type": "BERMetric"}]),
    "SyncBN": synchronised,
    "group norm": setting(model__decode_head__norm_cfg={"type": "GN", "num_groups": 4}),
    "FPN": FPN,
    "MultiLevelNeck": neck("MultiLevelNeck", [8] * 4, in_channels=WIDE, out_channels=8, scales=[4, 2, 1, 0.5]),
    "Feature2Pyramid": neck("Feature2Pyramid", WIDE, embed_dim=tiny.WIDTH),
    "MLANeck": neck("MLANeck", [8] * 4, in_channels=WIDE, out_channels=8),
    "JPU": neck("JPU", WIDE[:3], in_channels=tuple(WIDE[:3]), mid_channels=8),
    "ICNeck": neck("ICNeck", [8] * 3, in_channels=tuple(WIDE[:3]), out_channels=8),
    "slide": setting(model__test_cfg=SLIDE),
    "stock readers": stock_readers,
    "BGR": setting(model__data_preprocessor__bgr_to_rgb=False),
    "stock segmentor, neck and slide": stock_segmentor(FPN, setting(model__test_cfg=SLIDE)),
    "stock segmentor and readers": stock_segmentor(stock_readers),
    "LoRA": partial(on_vit, lora_rank=2),
    "tuned blocks": partial(on_vit, tuned_blocks=2),
}


class Losses(Hook, list):
    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.append(float(outputs.get("decode.loss_final", outputs["loss"]).detach()))


def small(name, weights, folder):
    """It sees the same four images at every step, so its loss must fall."""
    config = tiny.config(name, weights, folder, steps=6)
    config.vit, config.param_scheduler = str(weights / "dinov3"), config.param_scheduler[1:]
    config.own_backbone = config.model.backbone
    on_vit(config, 4 if "detail" in name else 2)
    train = config.train_dataloader.dataset
    train.update(indices=4, pipeline=[x for x in train.pipeline if x.type not in ("RandomFlip", "ShadowViews")])
    config.val_dataloader.dataset.indices = config.test_dataloader.dataset.indices = 2
    config.default_hooks.visualization.samples = 0
    config.default_hooks.checkpoint.update(save_best=None, save_optimizer=False)
    return config


def check_contract(config, folder):
    runner, losses = tiny.RUNNERS.build(config), Losses()
    runner.register_hook(losses)
    runner.train()
    assert len(losses) == 6 and losses[-1] < losses[0]
    assert "BER" in runner.test()

    export_model(folder / "iter_6.pth", folder / "model")
    detector = ShadowDetector.load(folder / "model", device="cpu")
    with torch.no_grad():
        (sample,) = runner.model.cpu().eval().test_step(next(iter(runner.test_dataloader)))
    scores, result = sample.seg_logits.data.cpu(), detector(sample.img_path)
    expected = (scores[0] if len(scores) == 1 else scores.softmax(0)[1]).numpy()
    assert np.abs(result.probability - expected).max() < 0.012
    is_clear = np.abs(expected - 0.5) > 0.012
    assert np.array_equal(result.mask[is_clear], sample.pred_sem_seg.data[0].cpu().numpy()[is_clear])


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("head", HEADS)
def test_our_heads(head, part, weights, tmp_path):
    PARTS[part](config := small(HEADS[head], weights, tmp_path))
    check_contract(config, tmp_path)


TWO_CLASSES = {"channels": 8, "num_classes": 2, "norm_cfg": {"type": "SyncBN"}}
MANY_LEVELS = TWO_CLASSES | {"in_channels": WIDE, "in_index": [0, 1, 2, 3]}
BASELINES = {
    "FCN": TWO_CLASSES | {"type": "FCNHead", "in_channels": tiny.WIDTH, "loss_decode": {"type": "FocalLoss"}},
    "UPer": MANY_LEVELS | {"type": "UPerHead", "pool_scales": (1, 2)},
    "SegFormer": MANY_LEVELS | {"type": "SegformerHead"},
}


@pytest.mark.parametrize("segmentor", [setting(), stock_segmentor(stock_readers)], ids=["ours", "stock"])
@pytest.mark.parametrize("head", BASELINES)
def test_two_class_baselines(head, segmentor, weights, tmp_path):
    config = small("svl_detail_open.py", weights, tmp_path)
    config.model.decode_head = BASELINES[head]
    segmentor(config)
    config.model.decode_head.ignore_index = config.train_dataloader.dataset.ignore_index = 255
    check_contract(config, tmp_path)


@pytest.mark.parametrize("wrapper", ["SegTTAModel", "ShadowTTAModel"])
@pytest.mark.parametrize("segmentor", ["EncoderDecoder", "ShadowSegmentor"])
def test_tta_takes_one_sigmoid(segmentor, wrapper, trained, checkpoint, tmp_path):
    config = tiny.for_testing(trained, checkpoint, tmp_path)
    config.model.type = segmentor
    plain = tiny.RUNNERS.build(config.copy()).test()["BER"]
    config.model, config.test_dataloader.dataset.pipeline = (
        {"type": wrapper, "module": config.model},
        config.tta_pipeline,
    )
    assert tiny.RUNNERS.build(config).test()["BER"] < plain + 2 < 25


def test_validation_and_testing_each_run_alone(trained, checkpoint, tmp_path):
    scores = []
    for kept in ("val", "test"):
        config = tiny.for_testing(trained, checkpoint, tmp_path)
        for stage in {"train", "val", "test"} - {kept}:
            config.update(dict.fromkeys((f"{stage}_{part}" for part in ("cfg", "dataloader", "evaluator")), None))
        config.optim_wrapper = config.param_scheduler = None
        scores.append(getattr(tiny.RUNNERS.build(config), kept)()["BER"])
        scores.append(getattr(tiny.RUNNERS.build(tiny.for_testing(trained, checkpoint, tmp_path)), kept)()["BER"])
    assert len(set(scores)) == 1


def test_out_goes_to_our_metric_in_a_list(trained, checkpoint, tmp_path, monkeypatch):
    config = tiny.for_testing(trained, checkpoint, tmp_path)
    PARTS["list of evaluators"](config)
    arguments = tiny.saved(config, tmp_path / "x.py"), checkpoint, "--out", tmp_path / "out"
    monkeypatch.setattr("sys.argv", ["tool", *map(str, arguments)])
    launch.test()
    assert [tiny.pixels(file).max() for file in (tmp_path / "out").glob("*.png")] == [255] * 7


def test_a_model_that_cannot_predict_takes_no_step(weights, tmp_path):
    config = small("svl_detail_open.py", weights, tmp_path)
    config.model.test_cfg.update(crf=True, crf_backend="none")
    runner, losses = tiny.RUNNERS.build(config), Losses()
    runner.register_hook(losses)
    with pytest.raises(UserError, match="CRF backend"):
        runner.train()
    assert not losses


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize("channels", [1, 2])
def test_focal_loss_is_torchvisions(channels, device):
    logits, target = torch.randn(2, channels, 3, 5, device=device), torch.randint(3, (2, 3, 5), device=device)
    expected = torch.stack([target == 0, target == 1][-channels:], dim=1).float()
    expected = (sigmoid_focal_loss(logits, expected, 0.25) * (target[:, None] != 2)).mean()
    assert FocalLoss(alpha=0.25)(logits, target, ignore_index=2).item() == pytest.approx(expected.item(), rel=1e-5)
