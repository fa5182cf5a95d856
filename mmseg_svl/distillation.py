"""Distillation: a data set whose masks come from another model."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from mmengine.logging import print_log
from mmseg.registry import DATASETS
from tqdm import tqdm

from mmseg_svl.datasets.datasets import ShadowDataset
from mmseg_svl.imaging.images import write_image
from mmseg_svl.imaging.pairing import Pair
from mmseg_svl.imaging.result import ShadowResult
from mmseg_svl.inference.detector import ShadowDetector
from mmseg_svl.store.card import terms_in
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.utils.errors import UserError, refuse_all
from mmseg_svl.utils.storage import cache_folder, stamp_of, sweep


def _save(pair: Pair, result: ShadowResult | UserError) -> UserError | None:
    if isinstance(result, UserError):
        return result
    write_image(pair.mask, result.mask * np.uint8(255))
    return None


@DATASETS.register_module()
class ModelLabelledDataset(ShadowDataset):
    """A folder of unlabelled photographs, with a teacher's masks. They are made once, and kept in the cache.

    Args:
        teacher: A shipped model's name, a model folder or a Hub id. Its terms pass to the student.
        backbone: A local copy of the teacher's frozen backbone.
    """

    def __init__(self, images: str, teacher: str = "accurate", backbone: str | None = None, **options: Any) -> None:
        self.teacher = ModelFolder.open(teacher, backbone)
        self.terms = terms_in(self.teacher.card() or "")
        super().__init__(images, str(cache_folder("labels").resolve() / self.teacher.identity()), **options)

    def _mask_of(self, image: Path) -> Path:
        key = ascii((str(image.resolve()), stamp_of(image), self.bands))
        return Path(str(self.masks), f"{hashlib.sha256(key.encode()).hexdigest()}.png")

    def _label(self, pairs: list[Pair]) -> None:
        print_log(f"{self.teacher.path} labels {len(pairs)} photographs.", "current")
        with torch.random.fork_rng(devices=[]):  # the student starts the same whether or not the masks were cached
            detector = ShadowDetector.load(self.teacher, bands=self.bands)
        results = tqdm(detector.stream(pair.image for pair in pairs), total=len(pairs), unit="image", disable=None)
        refuse_all(map(_save, pairs, results))

    def pairs(self) -> list[Pair]:
        pairs = [Pair(name, image, self._mask_of(image)) for name, image in self.named_images().items()]
        with FileLock(f"{self.masks}.lock"):  # one rank labels, and the others on its node wait
            if missing := [pair for pair in pairs if not Path(pair.mask).exists()]:
                sweep(Path(str(self.masks)))
                self._label(missing)
        return pairs
