"""A backbone that learns."""

import pytest
import timm
import tiny
import torch
from safetensors.torch import load_file
from timm.models import save_for_hf

from mmseg_svl import UserError
from mmseg_svl.export.job import export_model
from mmseg_svl.models.backbones import FrozenViT


def tuned_run(weights, folder, **options):
    config = tiny.config("svl_detail_tuned.py", weights, folder)
    config.model.backbone.update(options)
    config.default_hooks.feature_cache.folder = str(folder / "cache")
    return tiny.train(config)


def test_the_last_blocks_learn_at_falling_rates_and_only_they_are_stored(weights, tmp_path):
    runner = tuned_run(weights, tmp_path, tuned_blocks=2)
    backbone = runner.model.backbone.cpu()
    pretrained = FrozenViT(backbone.name, backbone.out_indices)
    is_unchanged = [all(map(torch.equal, *pair)) for pair in zip(backbone.vit.parts(), pretrained.vit.parts())]
    assert is_unchanged == [True] * 8 + [False] * 2 and not (tmp_path / "cache").exists()
    rates = {group["params"][0]: group["initial_lr"] for group in runner.optim_wrapper.optimizer.param_groups}
    assert [{rates[x] for x in block.values()} for block in backbone.tuned.values()] == [
        {3e-3 * (0.02 * 0.8)},
        {3e-3 * 0.02},
    ]

    export_model(tmp_path / "iter_2.pth", tmp_path / "model")
    for state in (
        torch.load(tmp_path / "iter_2.pth", weights_only=False)["state_dict"],
        load_file(tmp_path / "model/model.safetensors"),
    ):
        stored = sum(x.numel() for key, x in state.items() if key.startswith("backbone.") and x.is_floating_point())
        assert stored == sum(x.numel() for part in pretrained.vit.parts()[-2:] for x in part)


@pytest.fixture(params=["transformers", "timm"])
def name(request, weights, tmp_path):
    if request.param == "transformers":
        return str(weights / "dinov3")
    sizes = {"depth": 2, "embed_dim": 32, "num_heads": 2}
    net = timm.create_model("vit_small_patch16_dinov3_qkvb", **sizes)
    save_for_hf(net, tmp_path, model_args=sizes, safe_serialization=True)
    return str(tmp_path)


def test_adapters_start_as_nothing_all_learn_and_merge(name):
    frozen, adapted, image = FrozenViT(name, [1]), FrozenViT(name, [1], lora_rank=2).train(), torch.randn(1, 3, 32, 32)
    assert torch.equal(frozen(image)[0], adapted(image)[0])
    assert all(2 in x.shape for x in adapted.parameters())
    adapted, image = adapted.double(), image.double()  # merging changes the order of the sums
    for weight in adapted.parameters():
        torch.nn.init.normal_(weight)
    (learned := adapted(image)[0]).square().sum().backward()
    assert all(x.grad.any() for x in adapted.parameters())
    adapted.settle()
    torch.testing.assert_close(adapted(image)[0], learned)


def test_tuned_weights_are_never_dropped_and_frozen_ones_start_a_run(weights):
    frozen, adapted = (FrozenViT(str(weights / "dinov3"), [1], lora_rank=rank) for rank in (None, 2))
    with pytest.raises(UserError, match="have a tuned backbone"):
        frozen.load_state_dict(adapted.state_dict(), strict=False)
    assert not adapted.load_state_dict(frozen.state_dict(), strict=False).unexpected_keys
    with pytest.raises(UserError, match="the 2 blocks in use"):
        FrozenViT(frozen.name, [1], tuned_blocks=3)


@pytest.mark.parametrize("recipe", [None, "svl_detail_tuned.py"])
def test_training_from_a_tuned_model_keeps_its_backbone_unless_the_recipe_tunes(recipe, weights, data, tmp_path, cli):
    tuned_run(weights, tmp_path / "run", lora_rank=2)
    export_model(tmp_path / "run/iter_2.pth", tmp_path / "model")
    command = ["train", "--images", data / "shadows/train/images", "--masks", data / "shadows/train/masks"]
    command += ["--config", tiny.config_folder() / recipe] if recipe else []
    cli(*command, "--from", tmp_path / "model", "--steps", 2, "--out", tmp_path / "out")
    before, after = (load_file(folder / "model/model.safetensors") for folder in (tmp_path, tmp_path / "out"))
    changed = {key.partition(".")[0] for key in before if not torch.equal(before[key], after[key])}
    assert changed == ({"backbone", "decode_head"} if recipe else {"decode_head"})
