import json
import shutil
import sys

import numpy as np
import pytest
import tiny
import torch
from mmengine.config import Config

from mmseg_svl import ShadowDetector, UserError
from mmseg_svl.apis import onnx_export
from mmseg_svl.apis.model_folder import write_model
from mmseg_svl.apis.model_spec import ModelSpec
from mmseg_svl.storage import config_folder

VERSION_1 = tiny.ROOT / "tests/fixtures/version_1"


@pytest.fixture
def folder(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


@pytest.fixture
def photo(data):
    return data / "shadows/val/images/synthetic_0002.png"


def edit(folder, path, value):
    spec = part = json.loads((folder / "model.json").read_text())
    *parents, key = path.split(".")
    for parent in parents:
        part = part[parent]
    part[key] = value
    (folder / "model.json").write_text(json.dumps(spec))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("model.decode_head.type", "os.system", "not a part"),
        ("model.decode_head.loss_decode", {"type": "subprocess.Popen"}, "not a part"),
        ("custom_imports", {"imports": ["this"]}, "custom_imports"),
        ("model.decode_head._scope_", "mmdet", "_scope_"),
        ("model.backbone.init_cfg", {"checkpoint": "x.pth"}, "init_cfg"),
        ("model.backbone.name", "../outside", "may not name a path"),
        ("model.backbone.name", "/tmp/x.pth", "may not name a path"),
        ("model.backbone", {"type": "FiveLevelCNN", "name": "resnet18", "weights": "x.pth"}, "other weights"),
        ("model.decode_head.width", 8, "don't fit"),
        ("preprocessing.mean", ["n/a", 0, 0], "mean can't be"),
        ("preprocessing.std", [1, 0, 1], "positive"),
        ("preprocessing.size", [8192, 8192], "up to 4096"),
        ("postprocessing.crf", "false", "crf can't be 'false'"),
        ("postprocessing.colour", 1, "takes no 'colour'"),
        ("threshold", 1.5, "between 0 and 1"),
        ("runtime", "tpu", "runtime can't be"),
        ("model.neck", 3, "neck has no type"),
        ("model.decode_head.width", 4000, "don't fit"),
        ("model.decode_head.width", -1, "between 1 and"),
        ("model.decode_head.widht", 8, "takes no 'widht'"),
        ("model.decode_head.in_channels", "wide", "in_channels can't be"),
        ("model.decode_head", {"type": "SVLDetailHead"}, "lacks 'in_channels'"),
        ("format_version", 2, "Upgrade mmseg_svl"),
    ],
)
def test_a_strangers_folder_is_refused(folder, path, value, message):
    edit(folder, path, value)
    with pytest.raises(UserError, match=message):
        ShadowDetector.load(folder)


@pytest.mark.parametrize(
    "broken", ["mmseg_svl.apis.model_folder.revert_sync_batchnorm", "transformers.AutoModel.from_pretrained"]
)
def test_a_librarys_fault_is_not_blamed_on_the_model(broken, model, monkeypatch):
    monkeypatch.setattr(broken, lambda *args, **options: sys.find_loader)
    with pytest.raises(AttributeError, match="find_loader"):
        ShadowDetector.load(model)


def test_a_command_prints_only_its_own_output(model, photo, tmp_path):
    output = tiny.run(tiny.COMMAND, "predict", photo, "--model", model, "--out", tmp_path)
    assert output == f"1 predicted, 0 already done, 0 failed: {tmp_path}\n"


def test_pickles_and_links_out_of_the_folder_are_refused(folder, model):
    torch.save({}, folder / "model.safetensors")
    with pytest.raises(UserError, match="not a safetensors file"):
        ShadowDetector.load(folder)
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors").symlink_to(model / "model.safetensors")
    with pytest.raises(UserError, match="outside the model folder"):
        ShadowDetector.load(folder)


def test_a_hub_id_loads_from_the_hubs_cache(model, photo, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--owner--name", "a" * 40
    shutil.copytree(model, repository / "blobs")
    (repository / "snapshots" / commit).mkdir(parents=True)
    for file in model.iterdir():
        (repository / "snapshots" / commit / file.name).symlink_to(f"../../blobs/{file.name}")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert np.array_equal(ShadowDetector.load("owner/name")(photo).mask, ShadowDetector.load(model)(photo).mask)
    from huggingface_hub import ModelCard

    assert ModelCard.load(model / "README.md").data.pipeline_tag == "image-segmentation"


def test_a_missing_model_and_a_used_folder_are_named(folder, photo, tmp_path, cli):
    assert "absent" in cli("predict", photo, "--out", tmp_path / "out", "--model", tmp_path / "absent", status=1)
    assert "already exists" in cli("export", folder, "--out", folder, status=1)


@pytest.mark.parametrize("name", ["svl_open.py", "dark_region_open.py", "svl_detail_open.py"])
def test_onnx_runs_without_torch(name, weights, photo, tmp_path, cli):
    config = tiny.config(name, weights, tmp_path)
    if "out_indices" in config.model.backbone:
        config.model.backbone.out_indices = [index // 6 for index in config.model.backbone.out_indices]
    write_model(tmp_path / "model", ModelSpec.from_config(config), tiny.train(config).model, "card")
    assert "within" in cli("export", tmp_path / "model", "--out", tmp_path / "onnx", "--onnx")
    example = (tiny.ROOT / "examples/onnx_predict.py").read_text() + "assert 'torch' not in sys.modules"
    example = example.replace("BICUBIC", "BILINEAR") if "dark" in name else example
    tiny.run(sys.executable, "-c", example, tmp_path / "onnx/model.onnx", photo, tmp_path / "mask.png")
    assert (
        np.mean((tiny.pixels(tmp_path / "mask.png") > 0) == ShadowDetector.load(tmp_path / "model")(photo).mask) > 0.99
    )


def test_int8_is_used_and_each_check_can_refuse(photo, tmp_path, cli, monkeypatch):
    export = ["export", VERSION_1 / "model", "--backbone", VERSION_1 / "backbone", "--int8", "--samples", photo.parent]
    cli(*export, "--out", tmp_path / "int8")
    exact = ShadowDetector.load(VERSION_1 / "model", backbone=VERSION_1 / "backbone")
    (tmp_path / "int8/model.safetensors").write_bytes(b"")  # int8 doesn't read it
    assert np.mean(ShadowDetector.load(tmp_path / "int8")(photo).mask == exact(photo).mask) > 0.98

    run = onnx_export.OnnxRuntime.__call__
    for good_runs, message in ((1, "under 99%"), (0, "disagrees with torch")):
        factors = iter([1] * good_runs + [0])
        monkeypatch.setattr(
            onnx_export.OnnxRuntime, "__call__", lambda *a, f=factors: {"probability": run(*a)["probability"] * next(f)}
        )
        assert message in cli(*export, "--out", tmp_path / "refused", status=1)
        assert not (tmp_path / "refused").exists()


def test_the_schema_takes_every_shipped_config():
    files = [*config_folder().glob("[!_]*.py"), *config_folder().glob("ablations/*/*.py")]
    for file in files:
        spec = ModelSpec.from_config(Config.fromfile(file))
        assert ModelSpec.parse(spec.to_json().encode(), file).to_json() == spec.to_json()
    assert len(files) > 40
