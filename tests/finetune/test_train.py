import csv
import json
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import tiny
from mmengine.config import Config
from PIL import Image, ImageEnhance, ImageOps

from mmseg_svl import ShadowDetector
from mmseg_svl.finetune.recipe import TrainingJob, split_data
from mmseg_svl.imaging.images import write_image
from mmseg_svl.imaging.synthetic import write_scenes


def pairs(data):
    return ["--images", data / "shadows/train/images", "--masks", data / "shadows/train/masks"]


def test_a_killed_run_resumes_and_ends_with_a_model_a_card_and_a_report(weights, data, tmp_path, cli):
    recipe, out = (
        tiny.saved(tiny.config("svl_detail_bundled.py", weights, tmp_path), tmp_path / "recipe.py"),
        tmp_path / "out",
    )
    command = ["train", *pairs(data), "--out", out, "--config", recipe, "--steps", 30]
    process = tiny.start(tiny.COMMAND, *command)
    while not (out / "run/last_checkpoint").exists() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    tiny.finish(process, succeeds=False)

    command = [tmp_path / "moved" if word == out else word for word in command]
    out = out.rename(tmp_path / "moved")
    assert " 0/30" not in cli(*command)
    assert Config.fromfile(out / "config.py").train_cfg.max_iters == 30
    assert "14 pairs" in (out / "model/README.md").read_text() and (out / "report/index.html").exists()
    assert ShadowDetector.load(out / "model")(data / "shadows/val/images/synthetic_0000.png").mask.shape == (48, 64)
    sides = {Path(row["image"]).name: row["side"] for row in csv.DictReader((out / "split.csv").open())}
    assert len(sides) == 16 and list(sides.values()).count("val") == 2
    assert "already finished" in cli(*command)
    assert "other data or settings" in cli(*command[:-1], 31, status=1)


def test_training_from_a_model_starts_at_its_weights_and_size(model, data, tmp_path, cli):
    val = ["--val-images", data / "shadows/val/images", "--val-masks", data / "shadows/val/masks"]
    cli("train", *pairs(data), *val, "--out", tmp_path / "out", "--from", model, "--steps", 2)
    before, after = json.loads((tmp_path / "out/report/results.json").read_text())
    assert before["images"] == 7 and after["ber"] < 2 * before["ber"] < 30
    assert ShadowDetector.load(tmp_path / "out/model").spec.preprocessing.size == [tiny.SIZE] * 2


def test_a_recipe_that_cannot_be_exported_is_not_trained(weights, data, tmp_path, cli):
    config = tiny.config("svl_detail_open.py", weights, tmp_path)
    config.test_dataloader.dataset.pipeline.insert(2, {"type": "CLAHE"})
    command = ["train", *pairs(data), "--out", tmp_path / "out", "--config", tiny.saved(config, tmp_path / "x.py")]
    assert "A model folder can't" in cli(*command, status=1) and not (tmp_path / "out").exists()


def test_duplicates_stay_on_one_side_of_the_split(tmp_path):
    for copy in "ab":
        write_scenes(tmp_path / copy, 10, (32, 32))
        for kind in ("images", "masks"):
            (tmp_path / kind).mkdir(exist_ok=True)
            (tmp_path / copy / kind).rename(tmp_path / kind / copy)
    split = split_data(TrainingJob(tmp_path / "images", tmp_path / "masks", tmp_path / "out"))
    assert len(split.val) == 4 and not {pair.image.name for pair in split.val} & {
        pair.image.name for pair in split.train
    }


def test_flipped_cropped_and_brightened_copies_stay_on_one_side(tmp_path):
    random, scene_of = np.random.default_rng(0), {}
    for scene, file in enumerate(sorted((tiny.ROOT / "mmseg_svl/samples").glob("*.jpg"))):
        photo = Image.open(file).convert("RGB")
        width, height = photo.size
        left, right = (
            photo.crop((0, 0, 0.7 * width, 0.8 * height)),
            photo.crop((0.2 * width, 0.1 * height, width, height)),
        )
        for copy in (photo, ImageOps.flip(photo), left, ImageEnhance.Brightness(ImageOps.mirror(right)).enhance(1.3)):
            scene_of[name := f"{random.integers(10**9)}"] = scene
            write_image(tmp_path / f"images/{name}.jpg", np.asarray(copy))
            write_image(tmp_path / f"masks/{name}.png", np.asarray(copy.convert("L")) < 80)
    split = split_data(TrainingJob(tmp_path / "images", tmp_path / "masks", tmp_path / "out"))
    assert len(split.val) == 4 and len({scene_of[pair.name] for pair in split.val}) == 1


def test_fewer_steps_shorten_the_decay_of_lambda(weights, data, tmp_path, cli):
    config = tiny.config("svl_open.py", weights, tmp_path, steps=1000)
    config.model.decode_head.auxiliary_weight.update(begin=200, end=600)
    cli(
        "train",
        *pairs(data),
        "--out",
        tmp_path / "out",
        "--config",
        tiny.saved(config, tmp_path / "x.py"),
        "--steps",
        5,
    )
    decay = Config.fromfile(tmp_path / "out/config.py").model.decode_head.auxiliary_weight
    assert (decay.begin, decay.end) == (1, 3)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_terms_pass_to_every_descendant(newline, model, data, tmp_path, cli):
    parent = shutil.copytree(model, tmp_path / "0/model")
    (parent / "README.md").write_text((tiny.ROOT / "mmseg_svl/bundled/README.md").read_text(), newline=newline)
    for child in "12":
        cli("train", *pairs(data), "--out", tmp_path / child, "--from", parent, "--steps", 1)
        parent = tmp_path / child / "model"
    cli("export", tmp_path / "2/run/iter_1.pth", "--out", tmp_path / "exported")
    for folder in (parent, tmp_path / "exported"):
        card = (folder / "README.md").read_text()
        assert card.count("treat these weights as for research only") == card.count("whose terms also apply") == 1
