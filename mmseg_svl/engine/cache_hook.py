"""Gives a frozen backbone its feature cache while it trains."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmseg_svl.engine.cache import FeatureCache, Lookup
from mmseg_svl.imaging.input_size import Resizing
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.parallel import thread_map
from mmseg_svl.utils.storage import cache_folder

_READERS = 6  # a GPU takes several times the entries that one thread can read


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
        self._how: object = None

    def before_train(self, runner: Runner) -> None:
        vits = [module for module in runner.model.modules() if hasattr(module, "identity") and hasattr(module, "cache")]
        self._backbones = [vit for vit in vits if not vit.learns]
        if self.enabled and self._backbones != vits:
            runner.logger.info("The backbone learns, so its features are not cached.")
        if not self.enabled:
            return
        self._how = self._how_inputs_become_tokens(runner)
        # Even with two views of each image, repeats are common after one pass, and nearly certain after two.
        patience = max(2 * len(runner.train_dataloader.dataset) // runner.world_size, 64)
        for backbone in self._backbones:
            backbone.cache = FeatureCache(self.folder, backbone.identity(), self.bits, self.budget, patience)
            runner.logger.info(f"Feature cache: {self.folder}, {self.bits} bits, at most {self.budget / 1e9:g} GB.")

    def _how_inputs_become_tokens(self, runner: Runner) -> object:
        """None unless each image's tokens follow from its own pixels, as the loader gives them, and from this."""
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        given, wrapper = model.data_preprocessor, runner.optim_wrapper
        is_known = (type(model).__name__, type(given).__name__) == ("ShadowSegmentor", "ShadowDataPreProcessor")
        if not (is_known and self._backbones == [model.backbone] and given.only_normalises()):
            return None
        scale = [getattr(given, name).tolist() for name in ("mean", "std") if hasattr(given, name)]
        precision = model.backbone.precision, type(wrapper).__name__, getattr(wrapper, "cast_dtype", None)
        return scale, given.gives_rgb, precision, torch.cuda.get_device_name() if torch.cuda.is_initialized() else "cpu"

    def read_ahead(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Our loops pass their batches through here. Threads hash and read the next ones while a step runs."""
        if not (self.enabled and self._how):
            yield from batches
            return
        cache, device = self._backbones[0].cache, self._backbones[0].fingerprint.device

        def look_up(batch: Any) -> tuple[Any, Lookup | None]:
            is_even = len({(x.shape, x.dtype) for x in batch["inputs"]}) == 1
            is_sized = not isinstance(batch["data_samples"][0].get("img_shape"), Resizing)
            return batch, cache.look_up(
                batch["inputs"], self._how, device.type == "cuda"
            ) if is_even and is_sized else None

        start = partial(torch.cuda.set_device, device) if device.type == "cuda" else None
        for batch, cache.ahead in thread_map(look_up, batches, _READERS if start else 1, start=start):
            yield batch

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
