import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mmseg_svl.imaging.images import Picture
from mmseg_svl.imaging.tiles import assemble, predict_in_tiles


def blend(rgb, tile, predict):
    return assemble(
        rgb.shape[:2], predict_in_tiles(rgb.shape[:2], tile, Picture(rgb).window, lambda x: map(predict, x))
    )


@given(st.integers(1, 300), st.integers(1, 300), st.integers(64, 128))
def test_tiles_blend_back_to_the_image(height, width, tile):
    rgb = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    assert np.array_equal(blend(rgb, tile, lambda x: x.rgb[..., 0]), rgb[..., 0])


def test_tiles_that_disagree_leave_no_seam():
    values = iter([0, 240])
    blended = blend(np.zeros((64, 100, 3), np.uint8), 64, lambda _: np.full((64, 64), next(values)))
    assert (blended[0, 0], blended[0, -1]) == (0, 240) and np.abs(np.diff(blended.astype(int))).max() < 10


def test_strips_leave_no_seam(monkeypatch):
    rgb = np.random.default_rng(0).integers(256, size=(150, 500, 3), dtype=np.uint8)
    whole = blend(rgb, 64, lambda x: x.rgb[::-1, ::-1, 0])
    monkeypatch.setattr("mmseg_svl.imaging.tiles._STRIP", 2)
    assert np.array_equal(blend(rgb, 64, lambda x: x.rgb[::-1, ::-1, 0]), whole)
