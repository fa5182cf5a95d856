"""From a Runner checkpoint or a model to a model folder, with ONNX files if they are wanted."""

from dataclasses import replace
from pathlib import Path

from mmseg_svl.export.checkpoint import LoadedModel, load_checkpoint, write_model
from mmseg_svl.models.building import load_segmentor
from mmseg_svl.store.card import model_card
from mmseg_svl.store.folder import INT8, ONNX, SPEC, ModelFolder
from mmseg_svl.utils.storage import StrPath, atomic_path, check_unused, sweep, write_text


def _load(source: StrPath, backbone: str | None) -> LoadedModel:
    if Path(source).is_file():
        return load_checkpoint(source, backbone)
    folder = ModelFolder.open(source, backbone)
    spec = replace(folder.spec(), runtime="torch")
    return LoadedModel(spec, load_segmentor(folder), folder.card() or model_card(spec, "Not recorded."))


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
            from mmseg_svl.export.onnx_file import OnnxExporter

            exporter = OnnxExporter(model.spec, model.segmentor, samples)
            if onnx:
                findings.append(exporter.write(folder / ONNX))
            if int8:
                findings.append(exporter.write_int8(folder / INT8))
                write_text(folder / SPEC, replace(ModelFolder(folder).spec(), runtime="int8").to_json())
    return findings
