"""From a Runner checkpoint or a model to a model folder, with ONNX files if they are wanted."""

from dataclasses import replace
from pathlib import Path

from mmseg_svl.export.checkpoint import LoadedModel, load_checkpoint, write_model
from mmseg_svl.models.building import foreign_parts, load_segmentor
from mmseg_svl.store.card import model_card
from mmseg_svl.store.folder import INT8, ONNX, SPEC, THIN, ModelFolder
from mmseg_svl.utils.errors import UserError, name_some
from mmseg_svl.utils.storage import StrPath, atomic_path, check_unused, sweep, write_text


def load_model(source: StrPath, backbone: str | None, options: dict | None = None) -> LoadedModel:
    if Path(source).is_file():
        return load_checkpoint(source, backbone, options)
    if options:
        raise UserError("--cfg-options changes a checkpoint's config, and a model folder has none.")
    folder = ModelFolder.open(source, backbone)
    spec = replace(folder.spec(), runtime="torch")
    return LoadedModel(spec, load_segmentor(folder), folder.card() or model_card(spec, "Not recorded."))


def add_graphs(
    folder: Path,
    model: LoadedModel,
    onnx: bool = False,
    int8: bool = False,
    samples: StrPath | None = None,
    thin: bool = False,
) -> list[str]:
    """A model with parts of the user's own always gets one: it is the only way to run them without their code."""
    int8 = int8 or thin
    if not ((foreign := foreign_parts(model.spec.model)) or onnx or int8):
        return []
    from mmseg_svl.export.onnx_file import OnnxExporter
    from mmseg_svl.export.thin import Thinner

    thinner = Thinner(model.segmentor) if thin else None
    exporter, findings = OnnxExporter(model.spec, model.segmentor, samples), []
    if onnx or not int8:
        try:
            findings.append(exporter.write(folder / ONNX))
        except UserError as error:
            if onnx:
                raise
            (folder / ONNX).unlink(missing_ok=True)
            return [f"{error} So only a program that imports {name_some(foreign)} can open this model."]
    if int8:
        findings.append(exporter.write_int8(folder / (THIN if thin else INT8), thinner))
    if int8 or foreign:
        spec = replace(ModelFolder(folder).spec(), runtime="thin" if thin else "int8" if int8 else "onnx")
        write_text(folder / SPEC, spec.to_json())
    return findings


def export_model(
    source: StrPath,
    out: StrPath,
    onnx: bool = False,
    int8: bool = False,
    samples: StrPath | None = None,
    backbone: str | None = None,
    thin: bool = False,
    options: dict | None = None,
) -> list[str]:
    """Write a model folder, and return what its checks found. `samples` is a folder of photographs to check on."""
    check_unused(Path(out))
    model = load_model(source, backbone, options)
    sweep(Path(out).resolve().parent)
    with atomic_path(Path(out).resolve()) as folder:
        write_model(folder, *model)
        return add_graphs(folder, model, onnx, int8, samples, thin)
