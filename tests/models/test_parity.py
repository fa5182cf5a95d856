"""What the papers' released programs compute, on weights that are made by a rule."""

import json
import re
import shutil

import numpy as np
import pytest
import timm
import tiny
import torch
import transformers
from mmengine.config import Config
from mmseg.registry import MODELS
from timm.models import save_for_hf
from timm.models.eva import checkpoint_filter_fn

from mmseg_svl import ShadowDetector
from mmseg_svl.imaging.images import read_image
from mmseg_svl.imaging.masks import MaskReading
from mmseg_svl.models.building import load_segmentor
from mmseg_svl.models.features import IMAGENET_MEAN, IMAGENET_STD
from mmseg_svl.models.layers import resize_to
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.utils.configs import config_folder

HEAD_NAMES = {
    "log_scale_patch_text": "consistency.log_scales.local_score",
    "log_scale_patch_cls": "consistency.log_scales.global_score",
    "log_scale_global": "consistency.log_scales.ratio_score",
    "layer_weights": "consistency.layer_weights.logits",
    r"(\w+)_adapter\.(\d)\.fc1\.0": r"consistency.\1_projection.linears.\2",
    "skip17_proj": "skip.project",
    r"skip17_gate\.0": "skip.gate",
    "refine_head": "decoder",
    "global_head": "consistency.ratio",
}
TRANSFORMERS_NAMES = {
    "^(cls|mask)_token": r"embeddings.\1_token",
    "storage_tokens": "embeddings.register_tokens",
    r"patch_embed\.proj": "embeddings.patch_embeddings",
    "^blocks": "layer",
    r"attn\.proj": "attention.o_proj",
    r"ls(\d)\.gamma": r"layer_scale\1.lambda1",
    "fc1": "up_proj",
    "fc2": "down_proj",
}


def made_by_rule(file):
    tensors = {}
    for line in map(json.loads, file.read_text().splitlines()):
        if "values" not in line:
            noise = np.random.RandomState(line["seed"]).standard_normal(line["shape"])
            line["values"] = line["mean"] + line["std"] * noise
        tensors[line["name"]] = torch.tensor(np.reshape(line["values"], line["shape"]), dtype=torch.float32)
    return tensors


def renamed(key, names):
    for pattern, name in names.items():
        key = re.sub(pattern, name, key)
    return key


def example(real, size):
    image = (read_image(real / f"parity/image_{size}.png") / 255 - IMAGENET_MEAN) / IMAGENET_STD
    mask = MaskReading().read(real / f"parity/mask_{size}.png").levels > 127
    return torch.tensor(image).float().permute(2, 0, 1)[None], torch.tensor(mask).long()[None, None]


def assert_close(ours, theirs, limit=5e-4, spare=0.0):
    errors = np.sort(np.abs(ours.float().cpu().numpy().ravel() - theirs.ravel()))
    assert np.linalg.norm(errors[: len(errors) - int(spare * len(errors))]) <= limit * np.linalg.norm(theirs)


def save_as_meta(state, folder):
    torch.save(state, folder / "dinov3.pth")
    return folder / "dinov3.pth"


def save_as_timm(state, folder):
    net = timm.create_model("vit_large_patch16_dinov3_qkvb")
    net.load_state_dict(checkpoint_filter_fn(state, net))
    save_for_hf(net, folder, safe_serialization=True)
    return folder


def save_as_transformers(state, folder):
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
    transformers.DINOv3ViTConfig(num_register_tokens=4, pos_embed_rescale=2.0, **sizes).save_pretrained(folder)
    tensors = {}
    for key, value in state.items():
        key = renamed(key, TRANSFORMERS_NAMES)
        if key.endswith(("qkv.weight", "qkv.bias")):
            tensors |= {
                key.replace("attn.qkv", f"attention.{n}_proj"): x.clone() for n, x in zip("qkv", value.chunk(3))
            }
        elif not key.endswith(("periods", "bias_mask")):
            tensors[key] = value[None] if "mask_token" in key else value
    tiny.save_file({key: x for key, x in tensors.items() if "k_proj.bias" not in key}, folder / "model.safetensors")
    return folder


@pytest.fixture
def arithmetic(arithmetic):
    """With the factor by which a limit grows: bfloat16 has 8 bits, where float32 has 24."""
    device, halved = arithmetic
    if halved and device == "cpu":
        pytest.skip("bfloat16 at this size takes minutes on most CPUs")
    return device, torch.autocast(device, torch.bfloat16, enabled=halved), 200 if halved else 1


def test_svl_with_the_backbone_in_each_format(real, arithmetic, tmp_path):
    device, precision, slack = arithmetic
    expected, (image, target) = np.load(real / "parity/svl.npz"), (x.to(device) for x in example(real, 512))
    state = made_by_rule(real / "parity/dinov3_vitl16.jsonl")
    config = Config.fromfile(config_folder() / "svl_sbu_released.py").model
    config.backbone.precision = "float32" if slack == 1 else "bfloat16"
    head = MODELS.build(config.decode_head).eval().to(device)
    theirs = {renamed(key, HEAD_NAMES): x for key, x in made_by_rule(real / "parity/svl_head.jsonl").items()}
    text = {"vector": torch.tensor(expected["text"]).flatten(), "prompt_hash": head.consistency.text.prompt_hash}
    head.load_state_dict(theirs | {f"consistency.text.{key}": value for key, value in text.items()})
    fingerprints = set()
    for save in (save_as_meta, save_as_timm, save_as_transformers):
        (tmp_path / "saved").mkdir()
        backbone = MODELS.build(config.backbone | {"name": str(save(state, tmp_path / "saved"))}).train().to(device)
        assert not any(module.training for module in backbone.vit.modules())
        fingerprints.add(tuple(backbone.fingerprint.tolist()))
        with torch.no_grad(), precision:
            features = backbone(image)
            output = head.run(features)
            losses = head.losses(output, target)
        del backbone
        shutil.rmtree(tmp_path / "saved")
        for block, level, cls in zip((2, 5, 11, 17, 23), features, features.cls):
            assert_close(cls, expected[f"block{block}_cls"], max(2e-3, 5e-4 * slack))
            assert_close(level[0].flatten(1).T[::37, ::16], expected[f"block{block}_patches"], max(2e-3, 5e-4 * slack))
        for name, logits in {"logits": output.logits, **{f"{k}_map": x for k, x in output.maps.items()}}.items():
            assert_close(resize_to(logits, (512, 512))[..., ::4, ::4], expected[name], 5e-4 * slack)
        assert_close(output.ratio_logit, expected["ratio_logit"], 5e-4 * slack)
        for name, weight in {"loss_final": 1, "loss_global": 1, "loss_local": 1, "loss_ratio": 0.25}.items():
            assert_close(losses[name] / weight, expected[name], 5e-4 * slack)
    assert len(fingerprints) == 1


def test_dark_region_through_convert(real, arithmetic, tmp_path, cli):
    device, precision, slack = arithmetic
    expected, (image, target) = np.load(real / "parity/dark_region.npz"), (x.to(device) for x in example(real, 320))
    torch.save(made_by_rule(real / "parity/dark_region.jsonl"), tmp_path / "SBU_5000u.pt")
    cli("convert", tmp_path / "SBU_5000u.pt", "--out", tmp_path / "model")
    plain = load_segmentor(ModelFolder(tmp_path / "model"))
    folded = ShadowDetector.load(tmp_path / "model", device="cpu").runtime.network.segmentor
    for segmentor in (plain.to(device), folded.to(device)):
        assert not any(module.training for module in segmentor.modules())
        with torch.no_grad(), precision:
            output = segmentor.decode_head.run(segmentor.backbone(image))
            losses = segmentor.decode_head.losses(output, target)
        assert_close(
            output.logits[..., ::4, ::4], expected["logits"], 5e-4 * slack, spare=0.001 if slack == 1 else 0.05
        )
        maps = {"dark_logits": output.maps["dark"], "score_maps": output.scores}
        for name, logits in (maps | {f"{name}_maps": branch.maps for name, branch in output.branches.items()}).items():
            assert_close(logits[..., ::4, ::4], expected[name], 5e-4 * slack)
        assert len(losses) == 5
        for name, loss in losses.items():
            assert_close(loss, expected[name.replace("recommender", "dark")], 5e-4 * slack)


@pytest.mark.parametrize("content", [{"conv.weight": torch.ones(1)}, {"DRR.0.weight": torch.ones(1)}, [1], print])
def test_convert_refuses_other_files(tmp_path, cli, content):
    torch.save(content, tmp_path / "other.pt")
    assert "other.pt" in cli("convert", tmp_path / "other.pt", "--out", tmp_path / "model", status=1)
    assert not (tmp_path / "model").exists()
