"""Checkpoints that survive a kill or a full disk."""

import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmseg_svl.utils.errors import UserError, first_line, name_some, refusing
from mmseg_svl.utils.storage import StrPath, atomic_path, write_text

_RULES = {"less": r"ber|error|fpr|loss", "greater": r"m?(iou|f1|fscore|dice|precision|recall)|[am]?acc"}


def read_checkpoint(path: StrPath) -> dict:
    """A Runner checkpoint is a pickle: read only those that you trust."""
    with refusing(lambda error: f"{path} is damaged, or not a checkpoint: {first_line(error):.100}"):
        checkpoint = torch.load(path, map_location="cpu", weights_only=False)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if damaged := archive.testzip():  # torch itself reads no checksum
                    raise ValueError(f"the checksum of {damaged} is wrong")
    if not isinstance(checkpoint, dict):
        raise UserError(f"{path} is not a checkpoint.")
    return checkpoint


def _rule_for(key: str, given: str | None) -> str | None:
    """Whether less or more of a figure is better. Its name may follow that of a data set."""
    word = re.split("[/_]", key.lower())[-1]
    known = next((rule for rule, words in _RULES.items() if re.fullmatch(words, word)), None)
    if given and known and given != known:
        raise UserError(f"rule={given!r} would keep the worst checkpoint by {key}. Set rule=None.")
    return known or given


class _DeferredRemoval:
    """A file backend that only notes what it is asked to remove."""

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.doomed: list[str] = []

    def remove(self, path: str) -> None:
        self.doomed.append(path)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)


class _AtomicSaver:
    """A Runner as `CheckpointHook` sees it, whose files appear only when they are whole."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.saved: list[Path] = []
        # The hook writes `last_checkpoint` here, in two steps.
        self.work_dir = Path(runner.work_dir, ".staging")

    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        if is_main_process():
            with atomic_path(Path(out_dir, filename)) as partial:
                self.runner.save_checkpoint(out_dir, partial.name, *args, **kwargs)
            self.saved.append(Path(out_dir, filename))
            self.work_dir.mkdir(exist_ok=True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.runner, name)


@HOOKS.register_module()
class AtomicCheckpointHook(CheckpointHook):
    """mmengine's hook deletes the old file, then writes the new one in place. This writes, renames, then deletes."""

    file_backend: Any = None  # until training starts

    def _init_rule(self, rules: list[str | None], key_indicators: list[str]) -> None:
        rules = rules * len(key_indicators) if len(rules) == 1 else rules
        super()._init_rule(list(map(_rule_for, key_indicators, rules)), key_indicators)

    def before_train(self, runner: Runner) -> None:
        # The best checkpoint so far is recorded by its absolute path, and the work folder may have moved.
        for key, path in list(runner.message_hub.runtime_info.items()):
            if key.startswith("best_ckpt") and (moved := Path(runner.work_dir, Path(path).name)).is_file():
                runner.message_hub.update_info(key, str(moved))
        super().before_train(runner)

    def _safely(self, save: Callable[..., None], runner: Runner, *args: Any) -> None:
        # The loss can be finite at the very step whose gradient is not.
        if not all(tensor.isfinite().all() for tensor in runner.model.state_dict().values()):
            raise UserError(
                "The weights are not finite, and were not saved. Lower the learning rate, or avoid float16."
            )
        saver, backend = _AtomicSaver(runner), _DeferredRemoval(self.file_backend)
        self.file_backend = backend
        try:
            save(saver, *args)
        finally:
            self.file_backend = backend.backend
        if not saver.saved:
            return
        if self.last_ckpt is not None:
            write_text(Path(runner.work_dir, "last_checkpoint"), self.last_ckpt)
        for path in map(Path, backend.doomed):
            # After a resume in another folder, the "previous best" is still the first run's own.
            if path not in saver.saved and path.parent == saver.saved[0].parent:
                path.unlink(missing_ok=True)
        (saver.work_dir / "last_checkpoint").unlink(missing_ok=True)
        with suppress(OSError):
            saver.work_dir.rmdir()

    def _save_checkpoint(self, runner: Runner) -> None:
        self._safely(super()._save_checkpoint, runner)

    def _save_best_checkpoint(self, runner: Runner, metrics: dict) -> None:
        if self.file_backend is None:  # a validation on its own saves nothing
            return
        absent = [key for key in self.key_indicators if key != "auto" and key not in metrics] if self.save_best else []
        # An undefined figure, such as the BER of a set with no shadow, is not in the metrics.
        unknown = sorted(set(absent) - runner.message_hub.get_info("undefined_metrics", set()))
        if unknown and is_main_process():
            raise UserError(
                f"save_best names {unknown[0]!r}, but validation gives only {name_some(list(metrics), 30)}."
            )
        if self.save_best and not absent:
            self._safely(super()._save_best_checkpoint, runner, metrics)
