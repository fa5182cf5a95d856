import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mmseg_svl.imaging.tiles import predict_in_tiles


@given(st.integers(1, 300), st.integers(1, 300), st.integers(64, 128))
def test_tiles_blend_back_to_the_image(height, width, tile):
    rgb = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    assert np.array_equal(predict_in_tiles(rgb, tile, lambda row: (x[..., 0] for x in row)), rgb[..., 0])


def test_tiles_that_disagree_leave_no_seam():
    values = iter([0, 240])
    blended = predict_in_tiles(
        np.zeros((64, 100, 3), np.uint8), 64, lambda row: [np.full((64, 64), next(values)) for _ in row]
    )
    assert (blended[0, 0], blended[0, -1]) == (0, 240) and np.abs(np.diff(blended.astype(int))).max() < 10
