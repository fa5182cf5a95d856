"""Model folders: finding and opening them. Opening one runs no code from it."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from mmseg_svl.store.spec import FROZEN_TYPES, HUB_ID, ModelSpec
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import StrPath, cache_folder

SPEC, WEIGHTS, CARD, ONNX, INT8 = "model.json", "model.safetensors", "README.md", "model.onnx", "model.int8.onnx"
THIN, THIN_RECIPE = "model.thin.onnx", "model.thin.safetensors"
GRAPHS = {"onnx": [ONNX], "int8": [INT8], "thin": [THIN, THIN_RECIPE]}  # the files of the runtimes that need no torch
SHIPPED = {name: Path(__file__).parents[1] / name for name in ("bundled", "accurate")}
BUNDLED = SHIPPED["bundled"]


def _needed(snapshot: Path) -> list[str]:
    """Without the card, the model's terms would be lost."""
    runtime = ModelFolder(snapshot).spec().runtime if (snapshot / SPEC).is_file() else ""
    return [SPEC, WEIGHTS, CARD, *GRAPHS.get(runtime, [])]


def _find(model: StrPath | None) -> Path:
    if model is None:
        return BUNDLED
    if isinstance(model, str) and model in SHIPPED and not Path(model, SPEC).exists():
        return SHIPPED[model]
    path = Path(model).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise UserError(f"{path} is not a model folder. Make one from a checkpoint with `mmseg-svl export`.")
    if not (isinstance(model, str) and HUB_ID.fullmatch(model)) or path.parent.is_dir():
        raise UserError(f"The model {model} does not exist.")
    from huggingface_hub import snapshot_download  # slow to import

    from mmseg_svl.store.hub import cached_snapshot, download_folder, fetching

    with fetching(model):
        snapshot = cached_snapshot(model)
        if snapshot and all((snapshot / name).is_file() for name in _needed(snapshot)):  # it may have been cut short
            return snapshot
        snapshot = Path(snapshot_download(model, allow_patterns=[SPEC], cache_dir=download_folder()))
        options = {"revision": snapshot.name, "allow_patterns": _needed(snapshot), "cache_dir": download_folder()}
        return Path(snapshot_download(model, **options))


def local_backbone_record(fingerprint: str) -> Path:
    """A model may not name a path. So the path of a local backbone is kept by the user who exported it."""
    return cache_folder("backbones") / hashlib.sha256(fingerprint.encode()).hexdigest()


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    backbone: str | None = None  # where the frozen backbone is, if not where the model says

    @staticmethod
    def open(model: StrPath | None = None, backbone: StrPath | None = None) -> "ModelFolder":
        """A shipped model, a folder, or a Hub id."""
        return ModelFolder(_find(model), None if backbone is None else os.fspath(backbone))

    def file(self, name: str) -> Path:
        file, folder = self.path / name, self.path.resolve()
        if not file.is_file():
            raise UserError(f"{self.path} is not a whole model folder: it has no {name}. Pickles are not read.")
        if self.path in SHIPPED.values():  # some installers link a package's files to their own store
            return file
        # The Hub's cache links a snapshot's files to its blobs.
        from_hub = folder.parent.name == "snapshots" and "blobs" in file.resolve().parts
        if file.resolve().parent != folder and not (from_hub and file.resolve().is_relative_to(folder.parents[2])):
            raise UserError(f"{file} is refused: it links to a path outside the model folder.")
        return file

    def spec(self) -> ModelSpec:
        return ModelSpec.parse(self.file(SPEC).read_bytes(), self.path / SPEC)

    def segmentor_config(self) -> dict:
        """The config to build, with the frozen backbone found."""
        spec = self.spec()
        config = spec.segmentor_config()
        if config["backbone"].get("type") not in FROZEN_TYPES:
            return config
        name, frozen = self.backbone or config["backbone"].get("name"), spec.backbone or {}
        if name is None:
            record = local_backbone_record(str(frozen.get("fingerprint")))
            if not record.is_file() or not os.path.exists(name := record.read_text(encoding="utf-8")):
                raise UserError(
                    f"{self.path} was trained on a local backbone, {frozen.get('name')!r}. "
                    "Say where it is, with --backbone PATH or backbone=PATH."
                )
        revision = None if self.backbone else frozen.get("revision")
        return config | {"backbone": config["backbone"] | {"name": name, "revision": revision}}

    def card(self) -> str | None:
        return self.file(CARD).read_text("utf-8-sig", "replace") if (self.path / CARD).exists() else None

    def identity(self) -> str:
        """Changes whenever the model's predictions may."""
        digest = hashlib.sha256(self.spec().to_json().encode())
        with self.file(WEIGHTS).open("rb") as file:
            return hashlib.file_digest(file, lambda: digest).hexdigest()
