"""What a Runner checkpoint becomes in a model folder."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mmengine.config import Config
from safetensors.torch import save

from mmseg_svl.engine.checkpoints import read_checkpoint
from mmseg_svl.export.description import spec_of
from mmseg_svl.models.backbones import FrozenViT
from mmseg_svl.models.building import build_segmentor, check_parts, foreign_parts
from mmseg_svl.models.segmentor import ShadowSegmentor
from mmseg_svl.store.card import model_card
from mmseg_svl.store.folder import CARD, SPEC, WEIGHTS, local_backbone_record
from mmseg_svl.store.spec import ModelSpec
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import StrPath, write_text


class LoadedModel(NamedTuple):
    spec: ModelSpec
    segmentor: ShadowSegmentor
    card: str


def load_checkpoint(path: StrPath, backbone: str | None = None, options: dict | None = None) -> LoadedModel:
    """A Runner checkpoint is a pickle, and its config is Python: read only those that you trust."""
    match read_checkpoint(path):
        case {"meta": {"cfg": text, "iter": steps} as meta, "state_dict": weights}:
            pass
        case _:
            raise UserError(f"{path} is not a Runner checkpoint. `mmseg-svl convert` takes the dark-region authors'.")
    try:
        config = Config.fromstring(text, ".py")
    except ImportError as error:
        raise UserError(f"{path} needs its custom_imports ({error.__context__}). Put them on PYTHONPATH.") from error
    config.merge_from_dict(options or {})
    if backbone:
        config.model.backbone.update(name=backbone, revision=None)
    spec = spec_of(config)
    described = spec.segmentor_config()
    described["decode_head"]["threshold"] = config.model.decode_head.get("threshold")  # or else the head's own
    segmentor = build_segmentor(described, weights)
    if config.model.type == "EncoderDecoder" and segmentor.out_channels == 2:  # it takes the likelier class
        segmentor.decode_head.threshold = 0.5
    spec = replace(spec, threshold=segmentor.threshold)
    training = f"Trained for {steps} steps on a `{config.train_dataloader.dataset.type}`."
    return LoadedModel(spec, segmentor, model_card(spec, training, meta.get("terms")))


def write_model(folder: Path, spec: ModelSpec, segmentor: ShadowSegmentor, card: str) -> None:
    if isinstance(backbone := segmentor.backbone, FrozenViT):
        fingerprint, is_local = bytes(backbone.fingerprint.tolist()).hex(), os.path.exists(backbone.name)
        if is_local:
            with suppress(OSError):  # with no cache, the model will ask for --backbone
                write_text(local_backbone_record(fingerprint), os.path.abspath(backbone.name))
        part = {key: value for key, value in spec.model["backbone"].items() if key != "revision"}
        name = Path(backbone.name).name if is_local else backbone.name
        spec = replace(
            spec,
            model=spec.model | {"backbone": part | {"name": None if is_local else name}},
            backbone={"name": name, "fingerprint": fingerprint, "revision": backbone.vit.revision},
        )
    written = ModelSpec.parse(spec.to_json().encode(), Path("The model"))  # never write what can't be opened
    if not foreign_parts(spec.model):
        check_parts(written.model)
    write_text(folder / SPEC, spec.to_json())
    write_text(folder / CARD, card)
    weights = {key: value.cpu().contiguous().clone() for key, value in segmentor.state_dict().items()}
    # Layers may share a tensor, hence the copies. save_file would make it readable to its owner alone.
    (folder / WEIGHTS).write_bytes(save(weights))
