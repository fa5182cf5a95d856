"""Model folders: finding, opening and writing them. Opening one runs no code from it."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmseg.registry import MODELS
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mmseg_svl.apis.model_spec import FROZEN_TYPES, HUB_ID, PARTS, ModelSpec
from mmseg_svl.errors import UserError, name_some
from mmseg_svl.models.backbones import FrozenViT
from mmseg_svl.models.hub import cached_snapshot, download_folder
from mmseg_svl.models.loading import fetching
from mmseg_svl.models.segmentors import ShadowSegmentor
from mmseg_svl.storage import StrPath, cache_folder, write_text

SPEC, WEIGHTS, CARD, ONNX, INT8 = "model.json", "model.safetensors", "README.md", "model.onnx", "model.int8.onnx"
BUNDLED = Path(__file__).parents[1] / "bundled"


def _is_whole(snapshot: Path) -> bool:
    """A download may have been cut short. Without the card, the model's terms would be lost."""
    has_files = all((snapshot / name).is_file() for name in (SPEC, CARD))
    return has_files and (ModelFolder(snapshot).spec().runtime != "int8" or (snapshot / INT8).is_file())


def _find(model: StrPath | None) -> Path:
    if model is None or (model == "bundled" and not Path(model, SPEC).exists()):
        return BUNDLED
    path = Path(model).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise UserError(f"{path} is not a model folder. Make one from a checkpoint with `mmseg-svl export`.")
    if not (isinstance(model, str) and HUB_ID.fullmatch(model)) or path.parent.is_dir():
        raise UserError(f"The model {model} does not exist.")
    from huggingface_hub import snapshot_download

    with fetching(model):
        snapshot = cached_snapshot(model)
        if snapshot and _is_whole(snapshot):
            return snapshot
        return Path(snapshot_download(model, allow_patterns=[SPEC, WEIGHTS, CARD, INT8], cache_dir=download_folder()))


def _local_backbone_record(fingerprint: str) -> Path:
    """A model may not name a path. So the path of a local backbone is kept by the user who exported it."""
    return cache_folder("backbones") / hashlib.sha256(fingerprint.encode()).hexdigest()


class _RatesOnCPU(TorchFunctionMode):
    """mmseg's transformers read their dropout rates from a `linspace`, which on the meta device holds no numbers."""

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), options: dict | None = None) -> Any:
        return function(*args, **(options or {}) | ({"device": "cpu"} if function is torch.linspace else {}))


def _refuse_misfits(own: dict[str, Tensor], weights: dict[str, Tensor]) -> None:
    shapes, stored = ({k: v.shape for k, v in x.items() if "num_batches_tracked" not in k} for x in (own, weights))
    if misfits := sorted(key for key in shapes if shapes[key] != stored.get(key)):
        raise UserError(f"The weights don't fit the model: they lack or reshape {name_some(misfits, 3)}.")


def _check_fit(config: dict, weights: dict[str, Tensor]) -> None:
    """Build the trained parts without memory, so that no size in `model.json` takes more than the weights do."""
    trained = [key for key in PARTS if key in config and config[key]["type"] not in FROZEN_TYPES]
    with DefaultScope.overwrite_default_scope("mmseg"), torch.device("meta"), _RatesOnCPU():
        parts = nn.ModuleDict({key: MODELS.build(ConfigDict(config[key])) for key in trained})
    _refuse_misfits(parts.state_dict(), weights)


def build_segmentor(config: dict, weights: dict[str, Tensor]) -> ShadowSegmentor:
    with DefaultScope.overwrite_default_scope("mmseg"):
        segmentor = revert_sync_batchnorm(MODELS.build(ConfigDict(config)))
    weights, own = (
        {key: value for key, value in weights.items() if "auxiliary_head." not in key},
        segmentor.state_dict(),
    )
    _refuse_misfits(own, weights)
    if extra := sorted(weights.keys() - own.keys()):
        raise UserError(f"The weights don't fit the model, which has no {name_some(extra, 3)}.")
    segmentor.load_state_dict(weights)
    return segmentor.eval()


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    backbone: str | None = None  # where the frozen backbone is, if not where the model says

    @staticmethod
    def open(model: StrPath | None = None, backbone: StrPath | None = None) -> "ModelFolder":
        """The bundled model, a folder, or a Hub id."""
        return ModelFolder(_find(model), None if backbone is None else os.fspath(backbone))

    def file(self, name: str) -> Path:
        file, folder = self.path / name, self.path.resolve()
        if not file.is_file():
            raise UserError(f"{self.path} is not a whole model folder: it has no {name}. Pickles are not read.")
        if self.path == BUNDLED:  # some installers link a package's files to their own store
            return file
        # The Hub's cache links a snapshot's files to its blobs.
        from_hub = folder.parent.name == "snapshots" and "blobs" in file.resolve().parts
        if file.resolve().parent != folder and not (from_hub and file.resolve().is_relative_to(folder.parents[2])):
            raise UserError(f"{file} is refused: it links to a path outside the model folder.")
        return file

    def spec(self) -> ModelSpec:
        return ModelSpec.parse(self.file(SPEC).read_bytes(), self.path / SPEC)

    def weights(self) -> dict[str, Tensor]:
        try:
            return load_file(self.file(WEIGHTS))
        except SafetensorError as error:
            raise UserError(f"{self.path / WEIGHTS} is damaged, or not a safetensors file ({error}).") from error

    def segmentor_config(self) -> dict:
        """The config to build, with the frozen backbone found."""
        spec = self.spec()
        config = spec.segmentor_config()
        if config["backbone"].get("type") not in FROZEN_TYPES:
            return config
        name, frozen = self.backbone or config["backbone"].get("name"), spec.backbone or {}
        if name is None:
            record = _local_backbone_record(str(frozen.get("fingerprint")))
            if not record.is_file() or not os.path.exists(name := record.read_text(encoding="utf-8")):
                raise UserError(
                    f"{self.path} was trained on a local backbone, {frozen.get('name')!r}. "
                    "Say where it is, with --backbone PATH or backbone=PATH."
                )
        revision = None if self.backbone else frozen.get("revision")
        return config | {"backbone": config["backbone"] | {"name": name, "revision": revision}}

    def card(self) -> str | None:
        return self.file(CARD).read_text("utf-8-sig", "replace") if (self.path / CARD).exists() else None

    def segmentor(self) -> ShadowSegmentor:
        config = self.segmentor_config()
        _check_fit(config, weights := self.weights())
        return build_segmentor(config, weights)

    def identity(self) -> str:
        """Changes whenever the model's predictions may."""
        digest = hashlib.sha256(self.spec().to_json().encode())
        with self.file(WEIGHTS).open("rb") as file:
            return hashlib.file_digest(file, lambda: digest).hexdigest()


def write_model(folder: Path, spec: ModelSpec, segmentor: ShadowSegmentor, card: str) -> None:
    if isinstance(backbone := segmentor.backbone, FrozenViT):
        fingerprint, is_local = bytes(backbone.fingerprint.tolist()).hex(), os.path.exists(backbone.name)
        if is_local:
            with suppress(OSError):  # with no cache, the model will ask for --backbone
                write_text(_local_backbone_record(fingerprint), os.path.abspath(backbone.name))
        part = {key: value for key, value in spec.model["backbone"].items() if key != "revision"}
        name = Path(backbone.name).name if is_local else backbone.name
        spec = replace(
            spec,
            model=spec.model | {"backbone": part | {"name": None if is_local else name}},
            backbone={"name": name, "fingerprint": fingerprint, "revision": backbone.vit.revision},
        )
    ModelSpec.parse(spec.to_json().encode(), Path("The model"))  # never write what could not be opened
    write_text(folder / SPEC, spec.to_json())
    write_text(folder / CARD, card)
    weights = {key: value.cpu().contiguous() for key, value in segmentor.state_dict().items()}
    # save_file would make it readable to its owner alone.
    (folder / WEIGHTS).write_bytes(save(weights))
