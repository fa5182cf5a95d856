"""mmseg's encoder–decoder, with the papers' post-processing."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.config import ConfigDict
from mmengine.structures import PixelData
from mmseg.models import EncoderDecoder
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor

from mmseg_svl.imaging.input_size import NO_SIZE, Resizing
from mmseg_svl.imaging.masks import CUT
from mmseg_svl.imaging.postprocess import PostProcessing, restore
from mmseg_svl.models.backbones import FrozenViT
from mmseg_svl.models.features import IMAGENET_MEAN, IMAGENET_STD
from mmseg_svl.models.head import Prediction, ShadowHead
from mmseg_svl.models.layers import resize_to
from mmseg_svl.models.losses.one_logit import fit_to_one_logit
from mmseg_svl.models.preprocessor import toggle_flip
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.parallel import thread_map


class Probabilities(NamedTuple):
    """One image's, at the network's size."""

    shadow: np.ndarray
    maps: dict[str, np.ndarray]


@MODELS.register_module()
class ShadowSegmentor(EncoderDecoder):
    """An `EncoderDecoder` for two classes, which resizes the 8-bit probability and may refine it with the CRF.

    As in mmseg, a prediction's `seg_logits` holds probabilities. A head's explaining maps are under `head_maps`,
    as 8-bit probabilities at their own size.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.test_cfg: dict = ConfigDict(self.test_cfg or {})
        PostProcessing.of(self.test_cfg)
        if self.out_channels > 2:
            raise UserError(f"A shadow detector has 2 classes, and this head has {self.out_channels}.")
        for head in list(self.modules()):
            if isinstance(head, BaseDecodeHead) and head.out_channels == 1:
                fit_to_one_logit(head)
        if isinstance(self.backbone, FrozenViT) and hasattr(self.data_preprocessor, "mean"):
            used = torch.cat([self.data_preprocessor.mean, self.data_preprocessor.std]).flatten() / 255
            if not torch.allclose(used, torch.tensor(IMAGENET_MEAN + IMAGENET_STD), atol=1e-3):
                raise UserError("Keep ImageNet's mean and std in data_preprocessor. FrozenViT converts to its own.")

    @property
    def threshold(self) -> float:
        return getattr(self.decode_head, "threshold", None) or 0.5

    def _logits(self, inputs: Tensor) -> Prediction:
        metas, slides = [{"img_shape": inputs.shape[2:]}], self.test_cfg.get("mode") == "slide"
        if isinstance(self.decode_head, ShadowHead) and not slides:
            logits, maps = self.decode_head.explain(self.extract_feat(inputs))[:2]
            as_in_mmseg = self.test_cfg.get("interpolation") == "logits"
            return Prediction(resize_to(logits, inputs.shape[2:]) if as_in_mmseg else logits, maps)
        logits = (self.slide_inference if slides else self.whole_inference)(inputs, metas)
        return Prediction(logits[:, 1:] - logits[:, :1] if self.out_channels == 2 else logits, {})

    def _mean_of_views(self, inputs: Tensor) -> Prediction:
        """Over `test_cfg`'s scales and flip, at the first view's size. The explaining maps are that view's."""
        views = []
        for scale in self.test_cfg.get("scales") or [1]:
            size = [round(side * scale) for side in inputs.shape[2:]] if scale < 1 else None
            scaled = F.interpolate(inputs, size, mode="bicubic", antialias=True) if size else inputs
            views.append(self._logits(scaled))
            if self.test_cfg.get("flip"):
                views.append(Prediction(self._logits(scaled.flip(3)).logits.flip(3), {}))
        first, maps = views[0]
        if len(views) > 1:
            first = torch.stack([resize_to(view.logits.float(), first.shape[2:]) for view in views]).mean(0)
        return Prediction(first, maps)

    def probabilities(self, inputs: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The shadow probability and the explaining maps of normalised images. The head's threshold maps to 0.5."""
        logits, maps = self._mean_of_views(inputs)
        logits = logits.float() - math.log(self.threshold / (1 - self.threshold))
        # Hard regions would hide a NaN, and a sigmoid an infinity. Times 0, both give NaN.
        fault = sum((x.float() * 0).sum((1, 2, 3), keepdim=True) for x in (logits, *maps.values()))
        return (logits + fault).sigmoid(), {name: x.float().sigmoid() for name, x in maps.items()}

    def upright_probabilities(self, inputs: Tensor, samples: list[SegDataSample]) -> list[Probabilities]:
        """`probabilities` for each image, without the padding and flip that its pipeline added."""
        if isinstance(samples[0].get("img_shape"), Resizing):
            raise UserError(NO_SIZE)
        shadow, maps = self.probabilities(inputs)

        def undo(batch: Tensor, index: int) -> np.ndarray:
            x, meta = batch[index : index + 1].detach(), samples[index].metainfo
            left, right, top, bottom = meta.get("img_padding_size", meta.get("padding_size", (0, 0, 0, 0)))
            if left or right or top or bottom:
                height, width = inputs.shape[2:]
                x = resize_to(x, (height, width))[..., top : height - bottom, left : width - right]
            return toggle_flip(x, samples[index])[0, 0].cpu().numpy()

        return [
            Probabilities(undo(shadow, index), {name: undo(x, index) for name, x in maps.items()})
            for index in range(len(samples))
        ]

    def finish(self, results: list[Probabilities], samples: list[SegDataSample]) -> list[SegDataSample]:
        post_process = PostProcessing.of(self.test_cfg)

        def fill(index: int) -> SegDataSample:
            result, sample = results[index], samples[index]
            restored = post_process(result.shadow, sample.ori_shape, sample.get("ori_rgb"))
            levels = torch.tensor(restored * sample.valid if "valid" in sample else restored)[None]
            sample.decision = {"crf": post_process.crf, "threshold": self.threshold}
            sample.seg_logits = PixelData(data=levels / 255)
            sample.pred_sem_seg = PixelData(data=(levels > CUT).long())
            sample.head_maps = {name: restore(x, x.shape) for name, x in result.maps.items()}
            return sample

        return list(thread_map(fill, range(len(samples))))

    def predict(self, inputs: Tensor, data_samples: list[SegDataSample] | None = None) -> list[SegDataSample]:
        samples = data_samples or [SegDataSample(metainfo={"ori_shape": tuple(inputs.shape[2:])}) for _ in inputs]
        return self.finish(self.upright_probabilities(inputs, samples), samples)
