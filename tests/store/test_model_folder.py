import json
import shutil
import sys

import numpy as np
import pytest
import tiny
import torch
from mmengine.config import Config

from mmseg_svl import ShadowDetector, UserError
from mmseg_svl.export.description import spec_of
from mmseg_svl.models.building import check_parts
from mmseg_svl.store.spec import ModelSpec
from mmseg_svl.utils.configs import config_folder


@pytest.fixture
def folder(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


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
        ("model.decode_head.loss_decode", {"type": "CrossEntropyLoss", "class_weight": "x.pkl"}, "other weights"),
        ("model.backbone", {"type": "TIMMBackbone", "model_name": "resnet18"}, "not a part"),
        ("postprocessing.mode", "slide", "crop_size"),
        ("preprocessing.padding", [100_000], "up to 4096"),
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
    "broken", ["mmseg_svl.models.building.revert_sync_batchnorm", "transformers.AutoModel.from_pretrained"]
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


def test_the_schema_takes_every_shipped_config():
    files = [*config_folder().glob("[!_]*.py"), *config_folder().glob("ablations/*/*.py")]
    for file in files:
        spec = spec_of(Config.fromfile(file))
        read = ModelSpec.parse(spec.to_json().encode(), file)
        check_parts(read.model)
        assert read.to_json() == spec.to_json()
    assert len(files) > 40
