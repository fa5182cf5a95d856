"""Test-time augmentation."""

from typing import Any

import numpy as np
from mmseg.models import SegTTAModel
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample

from mmseg_svl.imaging.images import resize
from mmseg_svl.models.segmentor import Probabilities, ShadowSegmentor


def _mean(views: tuple[Probabilities, ...]) -> Probabilities:
    shape = max(view.shadow.shape for view in views)
    return Probabilities(np.mean([resize(view.shadow, shape) for view in views], 0), views[0].maps)


@MODELS.register_module()
class ShadowTTAModel(SegTTAModel):
    """mmseg's, but a `ShadowSegmentor` post-processes the mean of the views, and not each of them."""

    def test_step(self, data: dict[str, Any]) -> list[SegDataSample]:
        if not isinstance(self.module, ShadowSegmentor):
            return super().test_step(data)
        views = []
        for inputs, samples in zip(data["inputs"], data["data_samples"]):
            batch = self.module.data_preprocessor({"inputs": inputs, "data_samples": samples}, False)
            views.append(self.module.upright_probabilities(batch["inputs"], batch["data_samples"]))
        return self.module.finish(list(map(_mean, zip(*views))), data["data_samples"][0])
