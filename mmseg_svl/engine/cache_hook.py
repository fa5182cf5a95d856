"""Gives a frozen backbone its feature cache while it trains."""

import math
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmseg_svl.engine.cache import FeatureCache
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import cache_folder


@HOOKS.register_module()
class FeatureCacheHook(Hook):
    """Caches a `FrozenViT`'s tokens on disk during training. Validation and testing always run the backbone.

    Args:
        enabled: If not, the log says what the cache would save.
        folder: The default is `features` in `$MMSEG_SVL_CACHE`, or in the user's cache folder.
        bits: 16 or 8 for each number.
        budget_gb: The most that the folder may hold.
    """

    def __init__(self, enabled: bool = True, folder: str | None = None, bits: int = 16, budget_gb: float = 20) -> None:
        if bits not in (8, 16):
            raise UserError(f"The feature cache stores 16 or 8 bits, not {bits}.")
        self.enabled, self.bits, self.budget = enabled, bits, budget_gb * 1e9
        self.folder = Path(folder).expanduser() if folder else cache_folder("features")
        self._backbones: list[Any] = []

    def before_train(self, runner: Runner) -> None:
        vits = [module for module in runner.model.modules() if hasattr(module, "identity") and hasattr(module, "cache")]
        self._backbones = [vit for vit in vits if not vit.learns]
        if self.enabled and self._backbones != vits:
            runner.logger.info("The backbone learns, so its features are not cached.")
        if not self.enabled:
            return
        # Even with two views of each image, repeats are common after one pass, and nearly certain after two.
        patience = max(2 * len(runner.train_dataloader.dataset) // runner.world_size, 64)
        for backbone in self._backbones:
            backbone.cache = FeatureCache(self.folder, backbone.identity(), self.bits, self.budget, patience)
            runner.logger.info(f"Feature cache: {self.folder}, {self.bits} bits, at most {self.budget / 1e9:g} GB.")

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if self.enabled or not self._backbones:
            return
        backbone, inputs = self._backbones[0], data_batch["inputs"]
        views, samples = 2 * len(runner.train_dataloader.dataset), runner.max_iters * len(inputs) * runner.world_size
        patches = math.prod(inputs[0].shape[1:]) / backbone.vit.patch_size**2
        gigabytes = views * len(backbone.out_indices) * patches * backbone.vit.width * self.bits / 8e9
        if samples > views:
            runner.logger.info(
                f"The feature cache is off. With flips alone it would save {1 - views / samples:.0%} of the backbone's "
                f"work, for {gigabytes:.1f} GB of disk: --cfg-options default_hooks.feature_cache.enabled=True"
            )
        self._backbones = []

    def after_train(self, runner: Runner) -> None:
        for backbone in self._backbones:
            if backbone.cache is not None:
                runner.logger.info(f"Feature cache: {backbone.cache.hits} hits, {backbone.cache.misses} misses.")
                backbone.cache = None
