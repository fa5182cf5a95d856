"""The papers' variants against their equations, worked out here with plain loops."""

import math

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.logging import MessageHub
from mmengine.optim import build_optim_wrapper
from mmseg.registry import MODELS
from PIL import Image

from mmseg_svl.models.dark_region.analysis import DASA, LocalShadowDetector
from mmseg_svl.models.dark_region.context import Context
from mmseg_svl.models.dark_region.recommendation import IntensityThreshold
from mmseg_svl.models.features import IMAGENET_MEAN, IMAGENET_STD, Features
from mmseg_svl.models.layers import conv, resize_to
from mmseg_svl.models.losses import LinearDecay, RegionBCELoss, ReleasedRegionBCELoss, ShadowRatioLoss, WeightedBCELoss
from mmseg_svl.models.svl.projection import SharedProjection
from mmseg_svl.utils.configs import config_folder

LOGITS = torch.tensor([2.0, -1, 0.5, -3, 1, 0]).view(2, 1, 1, 3)


def grid(*values):
    return torch.tensor(values).view(2, 1, 1, 3)


def softplus(x):
    return math.log(1 + math.exp(x))


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize(("name", "count"), [("svl_sbu.py", 3_021_558), ("svl_sbu_released.py", 7_019_250)])
def test_trained_parameters(name, count):
    head = MODELS.build(Config.fromfile(config_folder() / name).model.decode_head)
    assert sum(value.numel() for value in head.parameters()) == count
    # With SGD's momentum, this is nearly all of a checkpoint.
    assert 2 * sum(value.nbytes for value in head.state_dict().values()) < 100e6


def test_released_biases_have_twice_the_rate_and_no_decay():
    config = Config.fromfile(config_folder() / "svl_sbu_released.py")
    head = MODELS.build(config.model.decode_head)
    groups = build_optim_wrapper(head, config.optim_wrapper).optimizer.param_groups
    settings = {group["params"][0]: (group["lr"], group["weight_decay"]) for group in groups}
    for name, value in head.named_parameters():
        assert settings[value] == ((0.01, 0) if name.endswith("bias") else (0.005, 5e-4)), name


def test_svl_equations_2_to_7():
    text = {"type": "LearnedReference", "width": 5}
    head = MODELS.build({"type": "SVLHead", "in_channels": [6] * 3, "consistency": {"text": text}})
    for value in head.consistency.parameters():
        torch.nn.init.normal_(value)
    levels, cls = torch.randn(3, 2, 6, 2, 3), torch.randn(3, 2, 6)
    output = head.run(Features.of(levels, torch.zeros(2, 3, 32, 48), cls))

    w = {name: value.detach().numpy() for name, value in head.consistency.named_parameters()}
    t = unit(w["text_projection.linear.weight"] @ w["text.token"])
    alpha, beta, gamma = (np.exp(w[f"log_scales.{name}_score"]) for name in ("global", "ratio", "local"))
    global_map, local_map, scene = np.zeros((2, 2, 3)), np.zeros((2, 2, 3)), np.zeros(2)
    for layer, image in np.ndindex(2, 2):
        c = unit(w["cls_projection.linear.weight"] @ cls[layer + 1, image].numpy())
        scene[image] += w["layer_weights.weights.global_map"][layer] * beta * (c @ t)
        for y, x in np.ndindex(2, 3):
            token = levels[layer + 1, image, :, y, x].numpy()
            p = unit(w["patch_projection.linear.weight"] @ (token - token.mean()))
            global_map[image, y, x] += w["layer_weights.weights.global_map"][layer] * alpha * (p @ c)
            local_map[image, y, x] += w["layer_weights.weights.local_map"][layer] * gamma * (p @ t)
    np.testing.assert_allclose(output.maps["global"].detach()[:, 0], global_map, atol=1e-4)
    np.testing.assert_allclose(output.maps["local"].detach()[:, 0], local_map, atol=1e-4)
    np.testing.assert_allclose(output.ratio_logit.detach(), w["ratio.weight"][0] * scene + w["ratio.bias"], atol=1e-4)
    assert output.logits.shape == (2, 1, 32, 48)


def test_weighted_bce_counts_over_the_batch_and_ignores_padding():
    on_shadow, on_others = softplus(-2) + softplus(-0.5), softplus(-1) + softplus(-3) + softplus(1)
    loss = WeightedBCELoss()(LOGITS, grid(1, 0, 1, 0, 0, 255))
    assert loss.item() == pytest.approx((3 / 5 * on_shadow + 2 / 5 * on_others) / 5)
    fixed = WeightedBCELoss(shadow_share=0.1)(LOGITS, grid(1, 0, 1, 0, 0, 255))
    assert fixed.item() == pytest.approx((0.9 * on_shadow + 0.1 * on_others) / 5)


def test_ratio_loss():
    first, second = 0.5 - 2 / 3, 1 / (1 + math.exp(-1))
    expected = 0.25 * (math.sqrt(2 / 3 + 0.05) * first**2 / 2 + math.sqrt(0.05) * second**2 / 2) / 2
    assert ShadowRatioLoss()(torch.tensor([0.0, 1]), grid(1, 0, 1, 0, 0, 255)).item() == pytest.approx(expected)


def test_region_loss_equations_3_and_4():
    # The region has 1 shadow and 2 other pixels. The batch has 2 and 4.
    loss = RegionBCELoss()(LOGITS, grid(1, 0, 1, 0, 0, 0), grid(1, 1, 0, 0, 1, 0).bool())
    expected = (2 / 3 + 4 / 6) * softplus(-2) + (1 / 3 + 2 / 6) * (softplus(-1) + softplus(1))
    assert loss.item() == pytest.approx(expected / 6)


@pytest.mark.parametrize("loss", [RegionBCELoss(), ReleasedRegionBCELoss()])
def test_region_loss_with_nothing_to_count(loss):
    target, region = grid(1, 0, 1, 0, 0, 0), grid(0, 1, 0, 1, 0, 0).bool()
    assert loss(LOGITS, target, region & False) == 0
    assert loss(LOGITS, target * 0, region) == 0
    assert loss(LOGITS, target, region).item() == pytest.approx(2 / 6 * (softplus(-1) + softplus(-3)) / 6)


@pytest.mark.parametrize("label", [0, 1, 255])
def test_a_batch_of_one_label_has_a_finite_loss(label):
    target = grid(*[label] * 6)
    assert WeightedBCELoss()(LOGITS, target).isfinite() and ShadowRatioLoss()(torch.zeros(2), target).isfinite()


def test_each_of_the_papers_regions_takes_its_own_branch():
    scores, dark = grid(1.0, -1, 1, -1, 1, -1), grid(1, 1, 0, 0, 1, 1).bool()
    dasa = DASA(levels=1)
    for merge in dasa.merge.values():
        torch.nn.init.normal_(merge.weight)
    analysis = dasa(Context([torch.randn(2, 32, 1, 3)], [torch.randn(2, 32, 1, 3)], scores), dark)
    maps = {name: branch.maps for name, branch in analysis.branches.items()} | {"non_dark": scores}
    owners = ["intersection", "difference", "non_dark", "non_dark", "intersection", "difference"]
    expected = [(maps[name].flatten()[i] * dasa.merge[name].weight).item() for i, name in enumerate(owners)]
    assert analysis.logits.flatten().tolist() == pytest.approx(expected)
    for name, branch in analysis.branches.items():
        assert branch.region.flatten().tolist() == [owner == name for owner in owners]


def test_the_fast_local_detector_has_the_plain_ones_outputs_and_gradients():
    detector, x = LocalShadowDetector().double(), torch.randn(2, 64, 5, 6).double()
    context = x
    for layer in detector.context:
        context = torch.nn.Conv2d.forward(layer, context) if isinstance(layer, torch.nn.Conv2d) else layer(context)
    plain = torch.nn.Conv2d.forward(detector.score, resize_to(context + detector.pixel(x), (20, 24)))
    fast = resize_to(detector(x), (20, 24))
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), [*detector.parameters()]) for y in (fast, plain))
    )


def test_a_wide_convolution_has_the_plain_ones_outputs_and_gradients(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    layer = conv(64, 5, 3).to(memory_format=torch.channels_last)
    x, gradient = torch.randn(2, 7, 9, 64).permute(0, 3, 1, 2).requires_grad_(), torch.randn(2, 5, 7, 9)
    fast, plain = layer(x), torch.nn.functional.conv2d(x, layer.weight, padding=1)
    assert type(fast.grad_fn) is not type(plain.grad_fn)
    results = ([y, *torch.autograd.grad(y, (x, layer.weight), gradient)] for y in (fast, plain))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_intensity_is_pillows():
    rgb = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    normalised = torch.tensor((rgb / 255 - IMAGENET_MEAN) / IMAGENET_STD).float().permute(2, 0, 1)[None]
    assert np.array_equal(
        IntensityThreshold(100)(normalised)[0, 0] > 0, np.array(Image.fromarray(rgb).convert("L")) < 100
    )


def test_auxiliary_weight_follows_the_runners_step():
    paper, released = LinearDecay(), LinearDecay(final=0.05, begin=2000, end=14000)
    assert paper() == released() == 1
    for step, expected in {0: (1, 1), 2000: (0.9, 1), 8000: (0.6, 0.525), 20000: (0, 0.05)}.items():
        MessageHub.get_current_instance().update_info_dict({"iter": step, "max_iters": 20000})
        assert (paper(), released()) == pytest.approx(expected)


@pytest.mark.parametrize("channels", [3, 20, 64])
def test_the_shorter_way_to_the_cosines_has_the_same_values_and_gradients(channels):
    projection, x, references = (
        SharedProjection([channels], 16).double(),
        torch.randn(2, 9, channels).double(),
        torch.randn(2, 16, 2).double(),
    )
    ways = (
        (x @ (weight := projection.linear.weight).T @ references, (x @ weight.T).norm(dim=2, keepdim=True)),
        projection.without_projecting([x], [references])[0],
    )
    torch.testing.assert_close(*ways)
    torch.testing.assert_close(*(torch.autograd.grad((products / lengths).sum(), weight) for products, lengths in ways))
