"""All that the detector knows of a network."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np

from mmseg_svl.utils.parallel import thread_map

OUTPUT = "probability"


class Runtime(Protocol):
    batch_size: int = 1  # the one that suits it
    lanes: int = 1  # how many calls at once use its cores best

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """From resized RGB images, B×H×W×3 in uint8, to B×h×w: the shadow's `OUTPUT`, then the head's own maps."""

    def side_by_side[Item, Result](self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """An ordered map of work that calls this runtime, with one item in each lane."""
        return thread_map(work, items, self.lanes)
