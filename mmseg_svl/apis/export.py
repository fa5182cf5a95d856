"""From a Runner checkpoint or a model to a model folder, with ONNX files if they are wanted."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mmengine.config import Config

from mmseg_svl.apis.model_card import model_card
from mmseg_svl.apis.model_folder import INT8, ONNX, SPEC, ModelFolder, build_segmentor, write_model
from mmseg_svl.apis.model_spec import ModelSpec
from mmseg_svl.engine.checkpoints import read_checkpoint
from mmseg_svl.errors import UserError
from mmseg_svl.models.segmentors import ShadowSegmentor
from mmseg_svl.storage import StrPath, atomic_path, check_unused, sweep, write_text


class LoadedModel(NamedTuple):
    spec: ModelSpec
    segmentor: ShadowSegmentor
    card: str


def load_checkpoint(path: StrPath, backbone: str | None = None) -> LoadedModel:
    """A Runner checkpoint is a pickle, and its config is Python: read only those that you trust."""
    match read_checkpoint(path):
        case {"meta": {"cfg": text, "iter": steps} as meta, "state_dict": weights}:
            pass
        case _:
            raise UserError(
                f"{path} is not a Runner checkpoint. For the dark-region authors' files, use `mmseg-svl convert`."
            )
    config = Config.fromstring(text, ".py")
    if backbone:
        config.model.backbone.update(name=backbone, revision=None)
    spec = ModelSpec.from_config(config)
    training = f"Trained for {steps} steps on a `{config.train_dataloader.dataset.type}`."
    return LoadedModel(
        spec, build_segmentor(spec.segmentor_config(), weights), model_card(spec, training, meta.get("terms"))
    )


def _load(source: StrPath, backbone: str | None) -> LoadedModel:
    if Path(source).is_file():
        return load_checkpoint(source, backbone)
    folder = ModelFolder.open(source, backbone)
    spec = replace(folder.spec(), runtime="torch")
    return LoadedModel(spec, folder.segmentor(), folder.card() or model_card(spec, "Not recorded."))


def export_model(
    source: StrPath,
    out: StrPath,
    onnx: bool = False,
    int8: bool = False,
    samples: StrPath | None = None,
    backbone: str | None = None,
) -> list[str]:
    """Write a model folder, and return what its checks found. `samples` is a folder of photographs to check on."""
    check_unused(Path(out))
    model, findings = _load(source, backbone), []
    sweep(Path(out).resolve().parent)
    with atomic_path(Path(out).resolve()) as folder:
        write_model(folder, *model)
        if onnx or int8:
            from mmseg_svl.apis.onnx_export import OnnxExporter

            exporter = OnnxExporter(model.spec, model.segmentor, samples)
            if onnx:
                findings.append(exporter.write(folder / ONNX))
            if int8:
                findings.append(exporter.write_int8(folder / INT8))
                write_text(folder / SPEC, replace(ModelFolder(folder).spec(), runtime="int8").to_json())
    return findings
