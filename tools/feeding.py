"""What one core can hand to a GPU, and take from it, in images a second. The network is left out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from baselines import seconds
from mmengine.logging import MMLogger
from mmseg.registry import DATASETS
from paper_models import paper_config

from mmseg_svl import ShadowDetector
from mmseg_svl.engine.cache import FeatureCache
from mmseg_svl.engine.configs import sized_loaders, with_small_copies
from mmseg_svl.export.description import spec_of
from mmseg_svl.imaging.images import encode_image, write_image
from mmseg_svl.inference.runtimes.protocol import OUTPUT, Runtime


class _NoNetwork(Runtime):
    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        return {OUTPUT: 1 - images[..., 1] / np.float32(255)}


def feeding_rates(folder: Path, files: Sequence[Path], large: np.ndarray) -> dict[str, float]:
    """For SVL at 512. Run it in a process that has one core."""
    MMLogger.get_instance("feeding", log_level="ERROR")
    config = paper_config("svl", folder)
    dataset = with_small_copies(sized_loaders(config).train_dataloader.dataset)
    write_image(folder / "large/images/x.jpg", large)
    write_image(folder / "large/masks/x.png", large[..., 1] < 90)
    ordinary, huge = (DATASETS.build(dataset | {"data_root": str(root)}) for root in (folder, folder / "large"))
    times = {
        "training pairs of 640×480": seconds(lambda: [ordinary[index] for index in range(20)], 3) / 20,
        "training pairs of 12 megapixels, the first time": seconds(lambda: huge[0], 1, warm_up=False),
        "training pairs of 12 megapixels, later": seconds(lambda: huge[0], 9),
    }
    cache, images = FeatureCache(folder / "feeding", "", 16, 1e9, 99), [ordinary[x]["inputs"] for x in range(8)]
    cache.ahead = cache.look_up(images, None)
    cache(torch.stack(images), lambda x: [torch.randn(len(x), 1025, 1024)] * 5, torch.float32)
    times["hits of the feature cache"] = seconds(lambda: cache.look_up(images, None), 5) / len(images)
    detector = ShadowDetector(spec_of(config), _NoNetwork())
    times["photographs of 640×480 read, refined and encoded"] = (
        seconds(lambda: [encode_image(detector(file).mask, ".png") for file in files[:20]], 3) / 20
    )
    return {name: 1 / time for name, time in times.items()}
