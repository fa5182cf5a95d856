"""Seeded bootstrap intervals over images."""

from collections.abc import Sequence

import numpy as np

from mmseg_svl.evaluation.protocols import Protocol
from mmseg_svl.evaluation.scores import aggregate

RESAMPLES = 1000
_BLOCK = 100


def resampled_bers(methods: Sequence[np.ndarray], protocol: Protocol, seed: int) -> np.ndarray:
    """Methods×resamples, from each method's confusions. All get the same resamples, so differences are paired."""
    random, count = np.random.default_rng(seed), len(methods[0])
    blocks = []
    for _ in range(RESAMPLES // _BLOCK):
        draws = random.integers(count, size=(_BLOCK, count)) + count * np.arange(_BLOCK)[:, None]
        repeats = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        blocks.append([aggregate(confusions, protocol, repeats)["ber"] for confusions in methods])
    return np.concatenate(blocks, axis=1)


def interval(samples: np.ndarray) -> list[float] | None:
    """The central 95% of the resamples in which the figure is defined."""
    samples = samples[~np.isnan(samples)]
    return np.percentile(samples, [2.5, 97.5]).tolist() if len(samples) else None
