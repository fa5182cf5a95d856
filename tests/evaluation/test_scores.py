import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmseg_svl.evaluation.counts import count_image, percentile
from mmseg_svl.evaluation.metric import BERMetric
from mmseg_svl.evaluation.protocols import PROTOCOLS
from mmseg_svl.evaluation.scores import hard_subset, summarise
from mmseg_svl.imaging.images import read_image, write_image
from mmseg_svl.imaging.masks import MaskReading
from mmseg_svl.imaging.pairing import pair_folders

DEFAULT = PROTOCOLS["default"]
EXPECTED = {
    "default": (17.7134, 9.9122, 25.5146),
    "sbu": (17.9515, 9.4274, 26.4755),
    "mtmt": (17.6085, 10.1669, 25.0500),
    "unveiling": (17.9667, 10.5715, 25.3619),
    "per-image": (15.9792,),
}


def sample(name, mask, levels, rgb, **more):
    logits = {"data": torch.tensor(levels[None] / 255)}
    return {"name": name, "gt_levels": mask, "seg_logits": logits, "head_maps": {}, "ori_rgb": rgb} | more


def random_samples(seed, count):
    random = np.random.default_rng(seed)
    arrays = random.integers(256, size=(count, 6, 7, 5), dtype=np.uint8)
    return [sample(str(index), x[..., 0], x[..., 1], x[..., 2:].copy()) for index, x in enumerate(arrays)]


def score(*shards, protocol="default"):
    metrics = [BERMetric(protocol) for _ in shards]
    for metric, shard in zip(metrics, shards):
        metric.process(None, shard)
    return metrics[0].compute_metrics([result for metric in metrics for result in metric.results])


def test_the_expected_values_from_the_metric_and_the_command(real, tmp_path, cli):
    images, masks = real / "data/sbu-mini/val/ShadowImages", real / "data/sbu-mini/val/ShadowMasks"
    metrics = {name: BERMetric(name, hard=name == "default") for name in PROTOCOLS}
    for pair in pair_folders(images, masks):
        rgb = read_image(pair.image)
        write_image(tmp_path / "dark" / f"{pair.name}.bmp", 255 - rgb.max(2))
        for metric in metrics.values():
            metric.process(None, [sample(pair.name, MaskReading().read(pair.mask).levels, 255 - rgb.max(2), rgb)])
    listed = (real / "parity/val_hard_subset.txt").read_text().splitlines()
    assert {image.name for image in hard_subset(metrics["default"].results)} == {x.removesuffix(".jpg") for x in listed}

    for name, expected in EXPECTED.items():
        flags = ["--protocol", name, "--json", tmp_path / "out.json", *(["--images", images] * (name == "default"))]
        cli("evaluate", tmp_path / "dark", "--masks", masks, *flags)
        command = json.loads((tmp_path / "out.json").read_text())[0]
        assert (command["name"], command["images"], command["protocol"]) == ("dark", 128, name)
        command |= {f"hard/{key}": value for key, value in command.get("hard", {}).items()}
        metric = {key.lower(): value for key, value in metrics[name].evaluate(128).items()}
        wanted = dict(zip(("ber", "shadow_error", "non_shadow_error"), expected))
        if name == "default":
            wanted |= {
                "hard/ber": 24.5099,
                "hard/d20_ber": 45.7616,
                "hard/d20_fpr": 86.31,
                "hard/d20_precision": 25.7639,
            }
        for result in (command, metric):
            assert {key: round(result[key], 4) for key in wanted} == wanted


@given(st.integers(0, 999), st.permutations(range(11)), st.integers(1, 5), st.sampled_from(list(PROTOCOLS)))
def test_order_and_sharding_change_nothing(seed, order, shards, protocol):
    samples = random_samples(seed, 11)
    shuffled = [[samples[index] for index in order[shard::shards]] for shard in range(shards)]
    assert score(*shuffled, protocol=protocol) == score(samples, protocol=protocol)


@given(st.integers(0, 999), st.sampled_from(list(PROTOCOLS)))
def test_a_perfect_prediction_gives_0_and_its_inverse_100(seed, protocol):
    mask = (random_samples(seed, 1)[0]["gt_levels"] > 127) * np.uint8(255)
    assert [score([sample("x", mask, x, None)], protocol=protocol)["BER"] for x in (mask, ~mask)] == [0, 100]


@given(st.lists(st.integers(0, 255), min_size=1, max_size=50), st.sampled_from([5, 10, 15, 20]))
def test_percentiles_are_numpys(values, percent):
    assert percentile(np.bincount(values, minlength=256), percent) == pytest.approx(np.percentile(values, percent))


def test_equation_12_is_strict_and_the_darkest_fifth_is_not():
    rgb = np.array([[10] * 5 + [200] * 15], np.uint8)[..., None].repeat(3, axis=2)
    photo = count_image("x", rgb[..., 0] * 0, rgb[..., 0], DEFAULT, rgb).photo
    assert photo.dark_ratios.tolist() == [0, 0, 0] and photo.darkest.sum() == 5


def test_ties_share_their_mean_rank_and_the_name_breaks_the_last():
    def with_ratios(**ratios):
        images = []
        for name, values in ratios.items():
            images.append(count_image(name, *[np.zeros((1, 1), np.uint8)] * 2, DEFAULT, np.zeros((1, 1, 3), np.uint8)))
            images[-1].photo.dark_ratios[:] = values
        return [image.name for image in hard_subset(images)]

    # By the lowest of tied ranks, a (1 + 2 + 2) would beat e (5 + 1 + 1). By their mean, a has 2.5 + 2 + 3.5.
    assert with_ratios(e=(0, 9, 9), d=(1, 0, 0), c=(1, 0, 0), b=(1, 0, 0), a=(1, 5, 0)) == ["e"]
    assert with_ratios(**dict.fromkeys("edcba", (1, 1, 1))) == ["a"]


def test_a_merged_hard_subset_is_the_union_of_each_sets_own():
    first, second = ([s | {"dataset": name} for s in random_samples(ord(name), 8)] for name in "AB")
    merged = score(first + second)
    assert merged["hard/images"] == 4 and merged["A/hard/BER"] == score(first)["hard/BER"]


def test_the_hard_subset_is_named():
    grey = np.arange(100, dtype=np.uint8).reshape(10, 10)
    masks = {name: (grey < darkest) * np.uint8(255) for name, darkest in zip("abcde", (50, 50, 0, 50, 50))}
    images = [count_image(name, mask, mask, DEFAULT, np.dstack([grey] * 3)) for name, mask in masks.items()]
    assert summarise(images, DEFAULT)["hard"]["names"] == ["c"]


def test_a_rate_with_no_pixels_is_undefined():
    empty = count_image("x", np.zeros((2, 2), np.uint8), np.zeros((2, 2), np.uint8), DEFAULT)
    assert summarise([empty], DEFAULT)["shadow_error"] is None
    assert summarise([empty], PROTOCOLS["per-image"])["left_out"] == 1


def test_the_dark_region_analysis():
    grey = np.array([[20, 40, 200, 220]], np.uint8)
    mask, levels = np.array([[[255, 0, 0, 255]], [[255, 255, 0, 255]]], np.uint8)
    result = summarise([count_image("x", mask, levels, DEFAULT, np.dstack([grey] * 3), grey < 100)], DEFAULT)
    assert list(result["dark_regions"].values()) == [50, 100, 30, 210]
    assert result["intensity_histogram"][120 // 16] == 1
