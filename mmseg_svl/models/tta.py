"""Test-time augmentation. mmseg's own applies the sigmoid twice to one channel, which makes everything shadow."""

from typing import Any

import numpy as np
from mmengine.model import BaseTTAModel
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample

from mmseg_svl.imaging.images import resize
from mmseg_svl.models.segmentor import Probabilities


@MODELS.register_module()
class ShadowTTAModel(BaseTTAModel):
    """Averages the probabilities of a `ShadowSegmentor` over the views, then post-processes once."""

    def test_step(self, data: dict[str, Any]) -> list[SegDataSample]:
        views = []
        for inputs, samples in zip(data["inputs"], data["data_samples"]):
            batch = self.module.data_preprocessor({"inputs": inputs, "data_samples": samples}, False)
            views.append(self.module.upright_probabilities(batch["inputs"], batch["data_samples"]))
        return self.module.finish(self.merge_preds(list(zip(*views))), data["data_samples"][0])

    def merge_preds(self, data_samples_list: list[tuple[Probabilities, ...]]) -> list[Probabilities]:
        merged = []
        for views in data_samples_list:
            shape = max(view.shadow.shape for view in views)
            merged.append(Probabilities(np.mean([resize(view.shadow, shape) for view in views], 0), views[0].maps))
        return merged
