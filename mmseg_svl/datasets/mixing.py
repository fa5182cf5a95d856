"""Training on more than labelled pairs: photographs with no shadow, and several sets in fixed shares."""

import math
from collections.abc import Sequence
from typing import Any

from mmengine.dataset import ConcatDataset
from mmseg.registry import DATASETS

from mmseg_svl.datasets.datasets import ShadowDataset
from mmseg_svl.utils.errors import UserError


@DATASETS.register_module()
class ShadowFreeDataset(ShadowDataset):
    """A folder of photographs that have no shadow, and so need no masks. They teach that dark is not shadow."""

    def __init__(self, images: str, **options: Any) -> None:
        super().__init__(images, None, **options)

    def load_data_list(self) -> list[dict]:
        return [item | {"dataset": self.name, "is_shadow_free": True} for item in super().load_data_list()]


@DATASETS.register_module()
class MixedDataset(ConcatDataset):
    """Draws from each of several data sets in a fixed share, whatever its size.

    Args:
        datasets: Their configs. Each but the first has a `share` of the draws, and the first gets the rest.
        pipeline: For those that have none of their own.
    """

    def __init__(self, datasets: Sequence[dict], pipeline: Sequence[Any] = ()) -> None:
        others = [part.get("share", 0) for part in datasets[1:]]
        if not datasets or "share" in datasets[0] or min(shares := [1 - sum(others), *others]) <= 0:
            raise UserError("In a MixedDataset, each set but the first has a share, and these add up to under 1.")
        configs = [{"pipeline": pipeline} | {key: x for key, x in part.items() if key != "share"} for part in datasets]
        super().__init__([DATASETS.build(config) for config in configs])
        # The shortest pass in which every image of every set is drawn.
        length = max(len(part) / share for part, share in zip(self.datasets, shares))
        self.cumulative_sizes = self.cumsum([range(math.ceil(share * length - 1e-6)) for share in shares])

    def _get_ori_dataset_idx(self, idx: int) -> tuple[int, int]:
        part, index = super()._get_ori_dataset_idx(idx)
        return part, index % len(self.datasets[part])
