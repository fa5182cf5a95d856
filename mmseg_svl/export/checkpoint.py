"""What a Runner checkpoint becomes in a model folder."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mmengine.config import Config
from mmseg.registry import MODELS
from safetensors.torch import save

from mmseg_svl.engine.checkpoints import read_checkpoint
from mmseg_svl.engine.configs import sized_loaders
from mmseg_svl.imaging.input_size import as_shape
from mmseg_svl.imaging.postprocess import PostProcessing
from mmseg_svl.models.backbones import FrozenViT
from mmseg_svl.models.building import build_segmentor, check_parts
from mmseg_svl.models.head import ShadowHead
from mmseg_svl.models.segmentor import ShadowSegmentor
from mmseg_svl.store.card import model_card
from mmseg_svl.store.folder import CARD, SPEC, WEIGHTS, local_backbone_record
from mmseg_svl.store.spec import PARTS, ModelSpec, Preprocessing, for_prediction
from mmseg_svl.utils.configs import edit_parts
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import StrPath, write_text

_MMSEG_THRESHOLD = 0.3


class LoadedModel(NamedTuple):
    spec: ModelSpec
    segmentor: ShadowSegmentor
    card: str


def _default_threshold(head: str) -> float:
    return 0.5 if issubclass(MODELS.get(head) or object, ShadowHead) else _MMSEG_THRESHOLD


def spec_of(config: Config) -> ModelSpec:
    model, dataset = config.model, sized_loaders(config).test_dataloader.dataset
    pipeline = dataset.get("datasets", [dataset])[0].pipeline
    steps = [step for step in pipeline if step.type not in ("LoadShadowMask", "PackShadowInputs")][1:]
    normalise = model.get("data_preprocessor", {})
    if model.type != "ShadowSegmentor" or [s.type for s in steps] != ["PillowResize"] or not normalise.bgr_to_rgb:
        raise UserError("A model folder needs a ShadowSegmentor on RGB, whose test pipeline only has PillowResize.")
    parts = {key: model[key] for key in PARTS if model.get(key)}
    parts = edit_parts(parts, for_prediction)
    size, interpolation = list(as_shape(steps[0].size)), steps[0].get("interpolation", "bicubic")
    return ModelSpec(
        model=parts,
        preprocessing=Preprocessing(size, interpolation, list(normalise.mean), list(normalise.std)),
        postprocessing=PostProcessing.of(model.get("test_cfg")),
        threshold=parts["decode_head"].pop("threshold", None) or _default_threshold(model.decode_head.type),
    )


def load_checkpoint(path: StrPath, backbone: str | None = None) -> LoadedModel:
    """A Runner checkpoint is a pickle, and its config is Python: read only those that you trust."""
    match read_checkpoint(path):
        case {"meta": {"cfg": text, "iter": steps} as meta, "state_dict": weights}:
            pass
        case _:
            raise UserError(f"{path} is not a Runner checkpoint. `mmseg-svl convert` takes the dark-region authors'.")
    config = Config.fromstring(text, ".py")
    if backbone:
        config.model.backbone.update(name=backbone, revision=None)
    spec = spec_of(config)
    training = f"Trained for {steps} steps on a `{config.train_dataloader.dataset.type}`."
    card = model_card(spec, training, meta.get("terms"))
    return LoadedModel(spec, build_segmentor(spec.segmentor_config(), weights), card)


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
    check_parts(ModelSpec.parse(spec.to_json().encode(), Path("The model")).model)  # never write what can't be opened
    write_text(folder / SPEC, spec.to_json())
    write_text(folder / CARD, card)
    weights = {key: value.cpu().contiguous() for key, value in segmentor.state_dict().items()}
    # save_file would make it readable to its owner alone.
    (folder / WEIGHTS).write_bytes(save(weights))
