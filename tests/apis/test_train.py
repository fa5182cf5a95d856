import json
import signal
import time

import tiny
from mmengine.config import Config

from mmseg_svl import ShadowDetector
from mmseg_svl.apis.finetune_config import TrainingJob, split_data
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

    assert " 0/30" not in cli(*command)
    assert Config.fromfile(out / "config.py").train_cfg.max_iters == 30
    assert "14 pairs" in (out / "model/README.md").read_text() and (out / "report/index.html").exists()
    assert ShadowDetector.load(out / "model")(data / "shadows/val/images/synthetic_0000.png").mask.shape == (48, 64)
    assert "already finished" in cli(*command)
    assert "other data or settings" in cli(*command[:-1], 31, status=1)


def test_training_from_a_model_starts_at_its_weights_and_size(model, data, tmp_path, cli):
    val = ["--val-images", data / "shadows/val/images", "--val-masks", data / "shadows/val/masks"]
    cli("train", *pairs(data), *val, "--out", tmp_path / "out", "--from", model, "--steps", 2)
    before, after = json.loads((tmp_path / "out/report/results.json").read_text())
    assert before["images"] == 7 and after["ber"] < 2 * before["ber"] < 30
    assert ShadowDetector.load(tmp_path / "out/model").spec.preprocessing.size == [tiny.SIZE] * 2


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
