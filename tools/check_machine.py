"""Check that a machine trains, resumes, tests, exports and predicts with the papers' configs. It needs no network."""

import argparse
import os
import platform
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import mmseg_svl

# isort: split
import numpy as np
import torch
from paper_models import paper_config

from mmseg_svl.engine.devices import device_name, pick_device
from mmseg_svl.imaging.folders import list_images
from mmseg_svl.imaging.images import read_image
from mmseg_svl.imaging.synthetic import write_scenes
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.parallel import thread_map
from mmseg_svl.utils.tables import Table

ROOT = Path(__file__).resolve().parents[1]
_STEPS, _PAIRS = 20, 16
_LONGEST = 400  # seconds for one command
Check = tuple[str, Callable[[], str]]


def _free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@dataclass
class Machine:
    folder: Path
    device: str
    processes: int
    small: bool

    def run(self, *command: object, expecting: str) -> str:
        """What the pattern finds last in the command's output."""
        own = {
            "PYTHON": sys.executable,
            "PORT": _free_port(),
            "HF_HUB_OFFLINE": "1",
            "MMSEG_SVL_CACHE": str(self.folder),
        }
        environment = os.environ | own | ({"CUDA_VISIBLE_DEVICES": ""} if self.device == "cpu" else {})
        environment |= {"OMP_NUM_THREADS": "1"} if self.small else {}  # these run side by side
        words = list(map(str, command))
        done = subprocess.run(
            words,
            cwd=ROOT,
            env=environment,
            text=True,
            timeout=_LONGEST,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if done.returncode or not (found := re.findall(expecting, done.stdout)):
            print(f"$ {' '.join(words)}\n{done.stdout[-4000:]}", file=sys.stderr)
            causes = re.findall(r"(?m)^.*\b(?:\w*Error|error|FAILED)\b.*$", done.stdout)
            raise UserError(causes[0][:100] if causes else f"it didn't print {expecting!r}")
        return found[-1]

    def of_model(self, name: str) -> Iterator[Check]:
        config, work = paper_config(name, self.folder, self.small), self.folder / name
        config.work_dir, config.train_cfg.max_iters = str(work), _STEPS
        config.train_dataloader.batch_size = self.processes * (
            4 if self.small else -(-config.train_dataloader.batch_size // self.processes)
        )
        config.default_hooks.logger.interval, config.default_hooks.feature_cache.enabled = 1, True
        config.dump(file := self.folder / f"{name}.py")
        train, last = ["tools/dist_train.sh", file, self.processes], work / f"iter_{2 * _STEPS}.pth"
        longer = ["--resume", "--amp", "--cfg-options", f"train_cfg.max_iters={2 * _STEPS}"]
        command = [sys.executable, "-m", "mmseg_svl"]
        yield (
            f"{name}: train",
            lambda: self.run(*train, expecting=r"Feature cache: [1-9]\d* hits.*" if name == "svl" else r"BER: [\d.]+"),
        )
        yield (
            f"{name}: resume with --amp",
            lambda: self.run(*train, *longer, expecting=f"resumed epoch: 0, iter: {_STEPS}"),
        )
        test = ["tools/dist_test.sh", file, last, self.processes, "--out", work / "tested"]
        yield f"{name}: test", lambda: self.run(*test, expecting=r"BER: [\d.]+")
        yield f"{name}: export", lambda: self.run(*command, "export", last, "--out", work / "model", expecting="Model")
        predict = ["predict", self.folder / "images", "--model", work / "model", "--out", work / "predicted"]
        yield (
            f"{name}: predict",
            lambda: self.run(*command, *predict, "--device", self.device, expecting=f"{_PAIRS} predicted"),
        )
        yield f"{name}: those masks are the test loop's", lambda: _agreement(work / "tested", work / "predicted")

    def of_numbers(self) -> Iterator[Check]:
        """The authors' vectors may not be redistributed. Without them, the stored outputs of a release stand in."""
        files = ["tests/models/test_regression.py"]
        files += ["tests/models/test_parity.py"] if os.environ.get("MMSEG_SVL_TEST_DATA") and not self.small else []
        for precision in ("float32", "bfloat16"):
            command = [
                sys.executable,
                "-m",
                "pytest",
                "-q",
                "-p",
                "no:cacheprovider",
                *files,
                "-k",
                f"{self.device} and {precision}",
            ]
            yield (
                f"{'parity' if files[1:] else 'stored'} vectors in {precision}",
                partial(self.run, *command, expecting=r"\d+ passed"),
            )


def _agreement(first: Path, second: Path) -> str:
    tested, predicted = (np.array([read_image(file) > 0 for file in list_images(x)]) for x in (first, second))
    if not (share := np.mean(tested == predicted)) > 0.98:  # random weights leave many pixels near the threshold
        raise UserError(f"only {share:.2%} of the pixels agree")
    return f"{share:.2%} of the pixels, of which {tested.mean():.0%} are shadow"


def _rows(checks: list[Check]) -> list[list[str]]:
    """Each check needs what the one before it made."""
    rows: list[list[str]] = []
    for name, check in checks:
        start = time.perf_counter()
        try:
            outcome = ["skipped", ""] if rows and rows[-1][1] != "ok" else ["ok", check()]
        except (UserError, subprocess.TimeoutExpired) as error:
            outcome = ["FAILED", str(error)[:100]]
        rows.append([name, *outcome, f"{time.perf_counter() - start:.0f}"])
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--processes", type=int, help="default: one for each GPU")
    parser.add_argument("--small", action="store_true", help="tiny backbones and images, for a CPU")
    parser.add_argument("--models", nargs="+", choices=("svl", "dark_region"), default=("svl", "dark_region"))
    given = parser.parse_args()
    try:
        device = pick_device(given.device)
    except UserError as error:
        parser.error(f"{error} Without a GPU, add --device cpu --small.")
    processes = given.processes or (torch.cuda.device_count() if device.type == "cuda" else 1)
    with tempfile.TemporaryDirectory() as folder:
        write_scenes(Path(folder), _PAIRS, (48, 64) if given.small else (480, 640))
        machine = Machine(Path(folder), given.device, processes, given.small)
        chains = [*(list(machine.of_model(name)) for name in given.models), *([x] for x in machine.of_numbers())]
        # Side by side only where the memory is sure to hold them.
        is_roomy = given.small or (device.type == "cuda" and torch.cuda.mem_get_info()[0] > 6e10)
        rows = [row for own in thread_map(_rows, chains, None if is_roomy else 1) for row in own]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "timm"))
    about = f"{device_name(device)}, {processes} process(es) on {'NCCL' if device.type == 'cuda' else 'gloo'}."
    notes = [about, f"mmseg_svl {mmseg_svl.__version__}, Python {platform.python_version()}, {libraries}."]
    print(Table(["Check", "Result", "Seen", "Seconds"], rows, notes).markdown())
    return int(any(row[1] != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
