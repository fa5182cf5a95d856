"""Checkpoints that survive a kill or a full disk."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmseg_svl.storage import atomic_path, write_text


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

    file_backend: Any

    def _safely(self, save: Callable[..., None], runner: Runner, *args: Any) -> None:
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
        # An undefined figure, such as the BER of a set with no shadow, is not in the metrics.
        if self.save_best and all(key == "auto" or key in metrics for key in self.key_indicators):
            self._safely(super()._save_best_checkpoint, runner, metrics)
