import runpy
import shutil
import sys
from pathlib import Path

import mmseg
import numpy as np
import pytest
import tiny

import mmseg_svl
from mmseg_svl.imaging.images import write_image

EXAMPLES = tiny.ROOT / "examples"
FCN = {"_delete_": True, "type": "FCNHead", "in_channels": tiny.WIDTH, "channels": 8, "num_classes": 19}


@pytest.mark.parametrize("name", ["variant.py", "other_concept.py"])
def test_inheriting_configs(name, weights, data, tmp_path):
    shutil.copytree(data / "shadows", data / "water", dirs_exist_ok=True)
    consistency = tiny.train(tiny.config(EXAMPLES / name, weights, tmp_path)).model.decode_head.consistency
    assert tiny.results(tmp_path)["images"] == 7
    assert consistency.maps == ("local",) if name == "variant.py" else "water" in consistency.text.prompts[0]


def test_a_config_in_any_folder_inherits_from_the_package(tmp_path):
    shutil.copy(EXAMPLES / "from_the_package.py", tmp_path)
    program = "from mmengine import Config; print(Config.fromfile('from_the_package.py').model.backbone.name)"
    assert tiny.run(sys.executable, "-c", program, cwd=tmp_path) == "facebook/dinov2-small\n"


def test_the_command_predicts_with_an_own_head_and_never_imports_it(weights, photo, tmp_path, monkeypatch, cli):
    monkeypatch.syspath_prepend(EXAMPLES)
    config = tiny.config("svl_detail_open.py", weights, tmp_path, steps=40)
    config.custom_imports.imports.append("own_head")
    config.model.backbone.out_indices, config.model.decode_head = [0], {"type": "OwnHead", "in_channels": tiny.WIDTH}
    config.model.decode_head.loss_decode = {"type": "CrossEntropyLoss", "class_weight": [1, 5]}
    config.optim_wrapper.optimizer.lr, config.param_scheduler = 0.02, None
    config.test_evaluator.output_dir = str(tmp_path / "tested")
    tiny.train(tiny.Config.fromfile(tiny.saved(config, tmp_path / "x.py"))).test()
    assert "ONNX" in cli("export", tmp_path / "iter_40.pth", "--out", tmp_path / "model")
    tiny.run(tiny.COMMAND, "predict", photo.parent, "--model", tmp_path / "model", "--out", tmp_path / "out")
    tested, predicted = (np.array([*map(tiny.pixels, sorted(tmp_path.glob(f"{x}/*.png")))]) for x in ("tested", "out"))
    assert 0 < tested.mean() < 255 and np.mean(tested == predicted) > 0.999


@pytest.mark.parametrize(
    ("name", "head", "classes"),
    [
        ("svl_head_on_resnet.py", {}, 2),
        ("dark_region_head_on_resnet.py", {}, 2),
        ("frozen_vit_uperhead.py", {"in_channels": [tiny.WIDTH] * 4}, 19),
        ("frozen_vit_uperhead.py", FCN, 19),
    ],
)
def test_foreign_projects(name, head, classes, weights, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in shutil.copytree(data / "shadows/val/images", tmp_path / "data/mine/images").iterdir():
        labels = np.random.default_rng(0).integers(classes, size=(48, 64), dtype=np.uint8)
        write_image(tmp_path / "data/mine/labels" / file.name, labels)
    config = tiny.config(EXAMPLES / name, weights, tmp_path)
    config.merge_from_dict({"model.decode_head": head, "model.data_preprocessor.size": (64, 64)})  # so masks are padded
    config.test_pipeline = [{"type": "LoadImageFromFile"}, {"type": "PackSegInputs"}]
    saved = str(tiny.saved(config, tmp_path / "mine.py"))
    if head is FCN:  # in a process that knows only the config's custom_imports
        tiny.run(sys.executable, Path(mmseg.__file__).parent / ".mim/tools/train.py", saved, cwd=tmp_path)
    else:
        tiny.train(config)
    segmentor = mmseg_svl.init_model(saved, str(tmp_path / "iter_2.pth"), device="cpu")
    result = mmseg_svl.inference_model(segmentor, str(file))
    assert result.pred_sem_seg.shape == (48, 64) and len(result.seg_logits.data) == (classes if classes > 2 else 1)


def test_an_own_data_set_trains(weights, data, tmp_path, monkeypatch):
    for file in (data / "shadows/val/images").iterdir():
        write_image(tmp_path / "scenes" / file.stem / "photo.jpg", tiny.pixels(file))
        shutil.copy(data / "shadows/val/masks" / file.name, tmp_path / "scenes" / file.stem / "shadow.png")
    monkeypatch.syspath_prepend(EXAMPLES)
    config = tiny.config("svl_detail_open.py", weights, tmp_path)
    config.custom_imports.imports.append("own_dataset")
    for loader in (config.train_dataloader, config.val_dataloader):
        loader.dataset = {
            "type": "SceneDataset",
            "scenes": str(tmp_path / "scenes"),
            "pipeline": loader.dataset.pipeline,
        }
    tiny.train(tiny.Config.fromfile(tiny.saved(config, tmp_path / "x.py")))
    assert tiny.results(tmp_path)["images"] == 7


def test_an_own_format_is_saved(model, photo, tmp_path, monkeypatch):
    monkeypatch.setitem(mmseg_svl.OUTPUT_FORMATS, "boxes", None)  # so that it is taken out again
    monkeypatch.setattr(
        sys, "argv", ["", "predict", str(photo), f"--model={model}", f"--out={tmp_path}", "--save=mask,boxes"]
    )
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(EXAMPLES / "own_format.py")
    boxes = np.loadtxt(tmp_path / f"_boxes/{photo.stem}.csv", delimiter=",", skiprows=1, ndmin=2)
    assert boxes[:, 4].sum() == np.count_nonzero(tiny.pixels(tmp_path / photo.name)) > 0
