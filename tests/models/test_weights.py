"""Pretrained weights load, stay frozen, and are never replaced in silence."""

import json
import shutil

import pytest
import timm
import tiny
import torch
import transformers
from mmengine.config import Config
from mmengine.runner import load_checkpoint
from mmseg.registry import MODELS
from safetensors.torch import load_file

from mmseg_svl import UserError
from mmseg_svl.models.backbones import FiveLevelCNN, FrozenViT
from mmseg_svl.models.features import IMAGENET_MEAN, IMAGENET_STD, per_channel
from mmseg_svl.models.svl import reference
from mmseg_svl.models.svl.reference import TextReference
from mmseg_svl.utils.configs import config_folder


def reload(segmentor, state, folder):
    torch.save({"state_dict": state}, folder / "saved.pth")
    load_checkpoint(segmentor, str(folder / "saved.pth"))


def test_a_448_by_224_input_gives_a_28_by_14_grid(weights):
    features = FrozenViT(str(weights / "dinov3"), (1, 3))(torch.randn(1, 3, 448, 224))
    assert [level.shape for level in features] == [(1, tiny.WIDTH, 28, 14)] * 2
    assert features.cls[0].shape == (1, tiny.WIDTH)


@pytest.mark.parametrize(("name", "side"), [("dinov3", 32), ("dinov2", 28)])
def test_blocks_are_raw_and_later_ones_are_dropped(weights, name, side):
    whole, raw, image = transformers.AutoModel.from_pretrained(weights / name), [], torch.randn(1, 3, side, side)
    blocks = next(module for module in whole.modules() if isinstance(module, torch.nn.ModuleList))
    blocks[1].register_forward_hook(lambda module, inputs, output: raw.append(output))
    whole(image)
    backbone = FrozenViT(str(weights / name), (1,)).train()
    torch.testing.assert_close(backbone(image)[0].flatten(2).mT, raw[0][:, -4:])
    assert len(backbone.vit.parts()) == 3


def test_normalisation_comes_from_the_weights(weights, tmp_path):
    shutil.copytree(weights / "dinov3", tmp_path / "satellite")
    mean, std, rgb = [0.43, 0.411, 0.296], [0.213, 0.156, 0.143], torch.rand(1, 3, 32, 32)
    (tmp_path / "satellite/preprocessor_config.json").write_text(json.dumps({"image_mean": mean, "image_std": std}))
    imagenet = (rgb - per_channel(IMAGENET_MEAN, rgb)) / per_channel(IMAGENET_STD, rgb)
    expected = FrozenViT(str(weights / "dinov3"), (0,))((rgb - per_channel(mean, rgb)) / per_channel(std, rgb))
    torch.testing.assert_close(FrozenViT(str(tmp_path / "satellite"), (0,))(imagenet)[0], expected[0])
    with pytest.raises(UserError, match="preprocessor_config.json"):
        FrozenViT(str(shutil.copytree(weights / "dinov3", tmp_path / "dinov3-vitl16-pretrain-sat493m")), (0,))


def test_training_changes_the_head_and_not_the_backbone(weights, tmp_path):
    config = tiny.config("svl_sbu.py", weights, tmp_path, steps=3)
    config.model.init_cfg = {"type": "Constant", "layer": "Conv2d", "val": 0.01}
    segmentor = tiny.train(config).model
    fresh = FrozenViT(str(weights / "dinov3"), (23,))
    assert all(torch.equal(a.cpu(), b) for a, b in zip(segmentor.backbone.vit.parameters(), fresh.vit.parameters()))
    assert (segmentor.decode_head.decoder[-1].weight != 0.01).all()
    saved = torch.load(tmp_path / "iter_3.pth", weights_only=False)["state_dict"]
    assert [key for key in saved if key.startswith("backbone")] == ["backbone.fingerprint"]


def test_a_checkpoint_that_does_not_fit_is_refused(weights, tmp_path):
    segmentor = tiny.build("svl_sbu.py", weights)
    state, key = segmentor.state_dict(), "decode_head.skip.gate.bias"
    for broken in ({k: v for k, v in state.items() if k != key}, state | {key: torch.zeros(3)}):
        with pytest.raises(UserError, match=key):
            reload(segmentor, broken, tmp_path)
    segmentor.decode_head.allow_partial = True
    reload(segmentor, {k: v for k, v in state.items() if k != key}, tmp_path)
    other = FrozenViT(tiny.save_dinov3(tmp_path / "other", seed=1), (23,))
    with pytest.raises(UserError, match="another backbone"):
        reload(segmentor, state | {"backbone.fingerprint": other.fingerprint}, tmp_path)


def test_weights_that_cannot_be_fetched_give_the_steps_to_take(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for load in (
        lambda: FrozenViT("nobody/gated", (0,)),
        lambda: FrozenViT("timm/absent", (0,)),
        lambda: FiveLevelCNN("resnet10t.c3_in1k").init_weights(),
        lambda: TextReference(8, name="nobody/gated").init_weights(),
    ):
        with pytest.raises(UserError, match="hf auth login"):
            load()


def test_the_papers_configs_name_weights_that_the_libraries_know():
    text = Config.fromfile(config_folder() / "svl_sbu.py").model.decode_head.consistency.text
    assert tiny.open_clip.get_pretrained_cfg(text.name, text.pretrained)["quick_gelu"]
    assert tiny.open_clip.get_model_config(text.name)["embed_dim"] == text.width
    name = Config.fromfile(config_folder() / "dark_region_sbu.py").model.backbone.name
    assert timm.get_pretrained_cfg(name).url.endswith("resnext101_32x8d-8ba56ff5.pth")  # IMAGENET1K_V1
    with pytest.raises(UserError, match="quickgelu"):
        TextReference(768, "open_clip", "ViT-L-14-336", "openai").init_weights()


def test_the_cnn_starts_from_its_weights(weights):
    backbone = tiny.build("dark_region_sbu.py", weights).backbone
    assert torch.equal(backbone.net.conv1[0].weight, load_file(weights / "resnet.safetensors")["conv1.0.weight"])
    assert [level.shape[2] for level in backbone(torch.randn(2, 3, 64, 64))] == [32, 16, 8, 4, 2]


@pytest.mark.parametrize(("library", "folder"), [("open_clip", "local-dir:{}/clip"), ("transformers", "{}/bert")])
def test_the_text_is_the_unit_mean_of_unit_embeddings_and_runs_once(weights, library, folder, monkeypatch):
    options = {"library": library, "name": folder.format(weights), "phrases": ["shade", "a long shadow"]}
    text = TextReference(tiny.WIDTH, templates=["{}", "a photo of {}"], **options)
    with pytest.raises(UserError, match="not set"):
        text()
    text.init_weights()
    rows = [reference.encode_prompts(library, text.name, None, [prompt])[0] for prompt in text.prompts]
    mean = sum(row / row.norm() for row in rows)
    torch.testing.assert_close(text(), mean / mean.norm())

    monkeypatch.delattr(reference, "encode_prompts")
    again = TextReference(tiny.WIDTH, templates=["{}", "a photo of {}"], **options)
    again.init_weights()
    assert torch.equal(again(), text())


def test_load_from_keeps_an_ablations_own_text(weights, tmp_path):
    shadow, other = (tiny.build(name, weights) for name in ("svl_sbu.py", "ablations/svl/table4_t3_irrelevant.py"))
    own = other.decode_head.consistency.text().clone()
    reload(other, shadow.state_dict(), tmp_path)
    assert torch.equal(other.decode_head.consistency.text(), own)
    assert not torch.equal(shadow.decode_head.consistency.text(), own)


def test_a_head_says_what_a_backbone_lacks():
    levels = (torch.randn(2, 8, 4, 4),) * 2
    text = {"type": "LearnedReference", "width": 4}
    for head, fix in (
        ({"type": "SVLHead", "in_channels": [8, 8], "consistency": {"text": text}}, "cls_source='mean'"),
        ({"type": "DarkRegionHead", "in_channels": [8, 8]}, "WithPixels"),
        ({"type": "SVLDetailHead", "in_channels": [8, 9]}, "in_channels"),
    ):
        with pytest.raises(UserError, match=fix):
            MODELS.build(head)(levels)


def test_in_index_picks_maps_with_their_tokens(weights):
    text, image = {"type": "LearnedReference", "width": 4}, torch.randn(1, 3, 32, 32)
    options = {"type": "SVLHead", "in_channels": [tiny.WIDTH] * 2, "consistency": {"text": text}}
    picking, plain = MODELS.build(options | {"in_index": [0, 2]}), MODELS.build(options)
    picking.load_state_dict(plain.state_dict())
    many, few = (FrozenViT(str(weights / "dinov3"), blocks)(image) for blocks in ((0, 1, 2), (0, 2)))
    assert torch.equal(picking(many), plain(few))
