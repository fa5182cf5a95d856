"""Model folders: finding, opening and writing them. Opening one runs no code from it."""

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path

from mmengine.config import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmseg.registry import MODELS
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from mmseg_svl.apis.model_spec import FROZEN_TYPES, HUB_ID, ModelSpec
from mmseg_svl.errors import UserError, first_line
from mmseg_svl.models.backbones import FrozenViT
from mmseg_svl.models.loading import fetching
from mmseg_svl.models.segmentors import ShadowSegmentor
from mmseg_svl.storage import StrPath, cache_folder, write_text

SPEC, WEIGHTS, CARD, ONNX, INT8 = "model.json", "model.safetensors", "README.md", "model.onnx", "model.int8.onnx"
BUNDLED = Path(__file__).parents[1] / "bundled"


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
        return Path(snapshot_download(model, allow_patterns=[SPEC, WEIGHTS, CARD, INT8]))


def _local_backbone_record(fingerprint: str) -> Path:
    """A model may not name a path. So the path of a local backbone is kept by the user who exported it."""
    return cache_folder("backbones") / hashlib.sha256(fingerprint.encode()).hexdigest()


def build_segmentor(config: dict, weights: dict[str, Tensor]) -> ShadowSegmentor:
    with DefaultScope.overwrite_default_scope("mmseg"):
        segmentor = revert_sync_batchnorm(MODELS.build(ConfigDict(config)))
    try:
        segmentor.load_state_dict({key: value for key, value in weights.items() if "auxiliary_head." not in key})
    except RuntimeError as error:
        raise UserError(f"The weights don't fit the model: {' '.join(str(error).split())[:300]}") from error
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
        return config | {"backbone": config["backbone"] | {"name": name}}

    def segmentor(self) -> ShadowSegmentor:
        try:
            return build_segmentor(self.segmentor_config(), self.weights())
        except (TypeError, KeyError, AttributeError, AssertionError) as error:
            raise UserError(f"{self.path / SPEC} doesn't describe a model that builds: {first_line(error)}") from error

    def identity(self) -> str:
        """Changes whenever the model's predictions may."""
        digest = hashlib.sha256(self.spec().to_json().encode())
        with self.file(WEIGHTS).open("rb") as file:
            return hashlib.file_digest(file, lambda: digest).hexdigest()


def write_model(folder: Path, spec: ModelSpec, segmentor: ShadowSegmentor, card: str) -> None:
    if isinstance(backbone := segmentor.backbone, FrozenViT):
        fingerprint, is_local = bytes(backbone.fingerprint.tolist()).hex(), os.path.exists(backbone.name)
        if is_local:
            write_text(_local_backbone_record(fingerprint), os.path.abspath(backbone.name))
        spec = replace(
            spec,
            model=spec.model | {"backbone": spec.model["backbone"] | {"name": None if is_local else backbone.name}},
            backbone={"name": Path(backbone.name).name if is_local else backbone.name, "fingerprint": fingerprint},
        )
    ModelSpec.parse(spec.to_json().encode(), Path("The model"))  # never write what could not be opened
    write_text(folder / SPEC, spec.to_json())
    write_text(folder / CARD, card)
    weights = {key: value.cpu().contiguous() for key, value in segmentor.state_dict().items()}
    # save_file would make it readable to its owner alone.
    (folder / WEIGHTS).write_bytes(save(weights))
