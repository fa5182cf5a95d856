import os

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from mmseg_svl import UserError, dense_crf
from mmseg_svl.evaluation.counts import count_image
from mmseg_svl.evaluation.protocols import PROTOCOLS
from mmseg_svl.evaluation.scores import summarise
from mmseg_svl.imaging.images import read_image, resize
from mmseg_svl.imaging.masks import MaskReading
from mmseg_svl.imaging.pairing import pair_folders
from mmseg_svl.imaging.postprocess import restore, restore_with_crf
from mmseg_svl.imaging.synthetic import shadow_scene


@pytest.fixture
def pydensecrf():
    if not os.environ.get("MMSEG_SVL_NEED_PYDENSECRF"):
        pytest.importorskip("pydensecrf.densecrf")


def blurred_scene():
    """A photograph, and a probability so rough that the CRF has much to mend."""
    rgb = read_image(tiny.ROOT / "tests/fixtures/crf/photo.png")
    return rgb, resize(resize(255 - rgb.max(2), (6, 8)), rgb.shape[:2])


def assert_refined_as(levels, reference, probability):
    """Against what the reference changed. Most pixels agree even if nothing is refined."""
    changed = np.sum((reference > 127) != (probability > 127))
    assert changed > 500 and np.sum((levels > 127) != (reference > 127)) <= 0.02 * changed
    assert np.abs(levels.astype(int) - reference).mean() < 0.5


def test_ours_gives_the_stored_output_of_pydensecrf():
    rgb, probability = blurred_scene()
    assert_refined_as(
        dense_crf(rgb, probability), tiny.pixels(tiny.ROOT / "tests/fixtures/crf/refined.png"), probability
    )


@pytest.mark.parametrize("scale", [1, 2.5])
def test_ours_matches_pydensecrf_at_any_width(scale, pydensecrf):
    rgb, probability = blurred_scene()
    assert_refined_as(
        *(dense_crf(rgb, probability, backend, scale) for backend in ("numba", "pydensecrf")), probability
    )


def test_both_backends_match_the_authors(pydensecrf, real):
    rgb, theirs = read_image(real / "parity/image_320.png"), tiny.pixels(real / "parity/crf_320.png")
    assert np.abs(dense_crf(rgb, 255 - rgb.max(2), "pydensecrf").astype(int) - theirs).max() <= 1
    assert np.mean((dense_crf(rgb, 255 - rgb.max(2)) > 127) == (theirs > 127)) >= 0.999
    assert np.abs(dense_crf(rgb, 255 - rgb.max(2)).astype(int) - theirs).mean() < 0.5


def test_ours_matches_pydensecrf_over_val(pydensecrf, real):
    counts, equal, pixels = {"numba": [], "pydensecrf": []}, 0, 0
    for pair in pair_folders(*(real / "data/sbu-mini/val" / name for name in ("ShadowImages", "ShadowMasks"))):
        rgb, mask = read_image(pair.image), MaskReading().read(pair.mask).levels
        ours, theirs = refined = [dense_crf(rgb, 255 - rgb.max(2), backend) for backend in counts]
        equal, pixels = equal + np.sum((ours > 127) == (theirs > 127)), pixels + mask.size
        for images, levels in zip(counts.values(), refined):
            images.append(count_image(pair.name, mask, levels, PROTOCOLS["default"]))
    ours, theirs = (summarise(images, PROTOCOLS["default"])["ber"] for images in counts.values())
    assert equal / pixels >= 0.999 and abs(ours - theirs) <= 0.02


@given(st.integers(1, 40), st.integers(1, 700), st.sampled_from([1, 2, 256]), st.integers(0, 99))
def test_noise_flat_and_thin_images_keep_what_is_certain(height, width, colours, seed):
    random = np.random.default_rng(seed)
    rgb = random.integers(colours, size=(height, width, 3), dtype=np.uint8)
    certain = random.integers(2, size=(height, width), dtype=np.uint8) * np.uint8(255)
    assert np.array_equal(dense_crf(rgb[:, ::-1], certain) > 127, certain > 127)


@pytest.mark.parametrize("shape", [(1, 300), (300, 1), (2, 2), (40, 60)])
@pytest.mark.parametrize("colours", [1, 8, 256])
def test_flat_noisy_and_thin_images_are_refined_as_by_pydensecrf(shape, colours, pydensecrf):
    random = np.random.default_rng(0)
    rgb, unsure = random.integers(colours, size=(*shape, 3), dtype=np.uint8), random.integers(90, 200, shape, np.uint8)
    ours, theirs = (dense_crf(rgb, unsure, backend).astype(int) for backend in ("numba", "pydensecrf"))
    assert np.abs(ours - theirs).mean() < 0.05 * np.abs(theirs - unsure).mean()


def test_other_arrays_are_refused():
    with pytest.raises(UserError, match="uint8"):
        dense_crf(np.zeros((4, 4, 3), np.uint8), np.zeros((4, 4)))


def test_a_12_megapixel_photo_gets_edges_as_good_as_a_small_one():
    small, mask = shadow_scene(np.random.default_rng(0), (480, 640))
    blurred = resize(resize(mask.astype(np.float32), (12, 16)), (96, 128))

    def error(levels):
        return np.mean((resize(levels, mask.shape) > 127) != mask)

    at_small, at_large = (error(restore_with_crf(blurred, rgb)) for rgb in (small, resize(small, (3000, 4000))))
    assert at_large < 1.15 * at_small < 0.9 * error(restore(blurred, mask.shape))
