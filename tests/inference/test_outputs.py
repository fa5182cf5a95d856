"""No command destroys what it can't make again."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

from mmseg_svl import ShadowDetector, UserError
from mmseg_svl.imaging.images import write_image
from mmseg_svl.imaging.synthetic import shadow_scene
from mmseg_svl.inference.job import predict_files
from mmseg_svl.store.folder import ModelFolder


def shoot(file, seed):
    write_image(file, shadow_scene(np.random.default_rng(seed), (24, 32))[0])


def contents(folder):
    return {x.relative_to(folder).as_posix(): x.read_bytes() for x in folder.rglob("[!.]*") if x.is_file()}


def correct(mask):
    write_image(mask, 255 - tiny.pixels(mask))
    return mask.read_bytes()


@pytest.fixture
def predict(cli, model, tmp_path, monkeypatch):
    """A function that predicts into `out`, where `in/a.bmp` and `in/b.bmp` have been predicted once."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        shoot(f"in/{name}.bmp", seed)

    def run(*arguments, **status):
        return cli("predict", "--out", "out", "--model", model, *arguments, **status)

    run("in", "--save", "mask,prob")
    return run


def test_a_correction_stays_and_is_named(predict):
    corrected, before = correct(Path("out/a.png")), contents(Path("out"))
    os.utime("in/a.bmp", (1, 1))
    assert "0 predicted, 2 already done" in predict("in")
    output = predict("in", "--crf", "--save", "mask,prob")
    assert "a.png" in output and "b.png" not in output and Path("out/a.png").read_bytes() == corrected
    assert Path("out/_probability/a.png").read_bytes() != before["_probability/a.png"]
    predict("in", "--overwrite")
    assert Path("out/a.png").read_bytes() != corrected


def test_another_photograph_at_the_same_path_replaces_nothing(predict):
    before, date = contents(Path("out")), os.stat("in/a.bmp")
    shoot("in/a.bmp", 7)
    os.utime("in/a.bmp", ns=(date.st_atime_ns, date.st_mtime_ns))  # and it has the same size
    shoot("in/c.bmp", 8)
    output = predict("in", status=1)
    assert "Nothing was written" in output and "other photographs" in output and contents(Path("out")) == before
    assert "2 predicted, 1 already done" in predict("in", "--overwrite")


def test_masks_outlive_their_photographs_and_other_formats(predict):
    before = contents(Path("out"))
    shutil.move("in/a.bmp", "a.bmp")
    predict("in", "--crf", "--save", "overlay")
    assert all(contents(Path("out"))[name] == before[name] for name in before if name.endswith(".png"))
    assert "0 predicted, 1 already done" in predict("a.bmp")
    assert str(Path("a.bmp").absolute()) in Path("out/shadow_ratios.csv").read_text()


@pytest.mark.parametrize("flags", [[], ["--tile", "64"]])
def test_a_request_that_cannot_be_met_touches_nothing(flags, predict):
    before = contents(Path("out"))
    assert "dark-region model" in predict("in", "--crf", "--save", "mask,dark", *flags, status=1)
    assert contents(Path("out")) == before


def test_each_input_folder_gets_its_own(predict):
    for seed, name in enumerate(["a/images/x.jpg", "b/images/x.jpg", "b/images/y.jpg", "c/images/z.jpg"]):
        shoot(name, seed)
    predict("a/images", "b/images", "c/images")
    assert {"a/images/x.png", "b/images/x.png", "b/images/y.png", "c/images/z.png"} < contents(Path("out")).keys()


def test_a_mask_keeps_its_name_beside_a_new_neighbour(predict):
    before = contents(Path("out"))
    shoot("in/a.jpg", 5)
    shoot("other/b.bmp", 6)
    assert "1 predicted" in predict("in") and "1 predicted" in predict("other")
    assert contents(Path("out")).keys() - before.keys() == {"a.jpg.png", "b.bmp.png"}


def test_an_earlier_output_folder_among_the_inputs_is_passed_over(predict):
    shutil.move("out", "in/last_week")
    assert "2 predicted" in predict("in")


def test_a_folder_of_the_first_release_is_taken_over(predict):
    lines = []
    for name in "ab":
        source, ratio = Path(f"in/{name}.bmp").absolute(), np.mean(tiny.pixels(f"out/{name}.png") > 0)
        stamp = [source.stat().st_size, source.stat().st_mtime_ns]
        entry = {"name": f"{name}.png", "source": str(source), "stamp": stamp, "settings": "0123456789ab"}
        lines.append(json.dumps(entry | {"kinds": ["mask", "prob"], "shadow_ratio": ratio}) + "\n")
    Path("out/.mmseg-svl.jsonl").write_text("".join(lines))
    corrected = correct(Path("out/a.png"))
    output = predict("in", "--save", "mask,prob")
    assert "1 predicted" in output and "a.png" in output and Path("out/a.png").read_bytes() == corrected


def test_no_report_is_written_over_an_input(predict, cli):
    before = contents(Path())
    folders = ["--images", "in", "--masks", "out"]
    for flags in (["--json", "out/a.png"], ["--csv", "in/../in/a.bmp"], ["--report", "in"]):
        assert "among the inputs" in cli("evaluate", "out", *folders, *flags, status=1)
    assert "among the inputs" in cli("check-data", *folders, "--sheet", "in/b.bmp", status=1)
    assert contents(Path()) == before


def test_a_kill_leaves_a_whole_report_and_the_next_run_no_temporary_file(predict, cli):
    evaluate = ["evaluate", "out/_probability", "--masks", "out", "--report", "report"]
    cli(*evaluate)
    before = contents(Path("report"))
    killer = """
import os, pathlib, sys
from mmseg_svl.cli.main import main
write, writes = pathlib.Path.write_bytes, iter(range(3))
pathlib.Path.write_bytes = lambda *given: write(*given) if next(writes, None) is not None else os._exit(9)
main(sys.argv[1:])
"""
    Path("mmseg-svl").write_text(killer)
    assert subprocess.run([sys.executable, "mmseg-svl", *evaluate, "--protocol", "sbu"]).returncode == 9
    assert contents(Path("report")) == before and list(Path("report").glob(".partial*"))
    Path("out/_probability/.partial-1-1.png").touch()
    cli(*evaluate)
    predict("in")
    assert not list(Path().rglob(".partial*"))


def test_the_test_loop_keeps_names_apart_and_corrections_whole(trained, checkpoint, tmp_path):
    for seed, folder in enumerate("ab"):
        shoot(tmp_path / f"in/{folder}/x.jpg", seed)

    def test():
        config = tiny.for_testing(trained, checkpoint, tmp_path / "run")
        pipeline = [{"type": "LoadImageFromFile"}, {"type": "Resize", "scale": (64, 64)}, {"type": "PackSegInputs"}]
        folders = {"img_path": str(tmp_path / "in")}
        config.test_dataloader.dataset = {"type": "BaseSegDataset", "data_prefix": folders, "pipeline": pipeline}
        config.test_evaluator.output_dir = str(tmp_path / "out")
        tiny.RUNNERS.build(config).test()
        return contents(tmp_path / "out")

    assert test().keys() == {"a/x.png", "b/x.png"}
    corrected = correct(tmp_path / "out/a/x.png")
    assert test()["a/x.png"] == corrected
    shoot(tmp_path / "in/b/x.jpg", 9)
    with pytest.raises(UserError, match="--overwrite"):
        test()


class Killed(BaseException):
    pass


NAMES = st.sampled_from(["x.bmp", "x.jpg", "y.bmp", "sub/x.bmp"])
RUN = st.tuples(
    st.just("run"), st.sampled_from([["mask"], ["prob"], ["mask", "overlay"]]), st.booleans(), st.integers(0, 12)
)
EVENTS = st.one_of(
    RUN,
    RUN.map(tuple),
    st.tuples(st.just("shoot"), NAMES, st.integers(0, 3)),
    st.tuples(st.just("move"), NAMES, NAMES | st.just("../away.bmp")),
    st.tuples(st.just("edit"), st.integers(0, 20)),
)


@pytest.fixture(scope="module")
def detectors(model):
    return {crf: ShadowDetector.load(model, crf=crf) for crf in (False, True)}


@settings(max_examples=60)
@given(st.lists(EVENTS, min_size=6, max_size=16))
def test_no_sequence_of_runs_edits_moves_and_kills_loses_a_file(model, detectors, events):
    def run(kinds, crf, renames_until_the_kill):
        left, rename = iter(range(renames_until_the_kill)), os.replace

        def rename_or_die(*paths):
            if next(left, None) is None:
                raise Killed
            rename(*paths)

        with suppress(UserError, Killed), mock.patch("os.replace", rename_or_die):
            predict_files([photos], out, ModelFolder(model), kinds, crf, load=lambda crf, **_: detectors[crf])

    with tempfile.TemporaryDirectory() as root:
        photos, out, edited = Path(root, "in"), Path(root, "out"), {}
        (photos / "sub").mkdir(parents=True)
        shoot(photos / "x.bmp", 0)
        for number, (event, *given_) in enumerate([("run", ["mask"], False, 9), *events]):
            before = contents(out)
            if event == "run":
                run(*given_)
            elif event == "shoot":
                shoot(photos / given_[0], given_[1])
            elif event == "move" and (photos / given_[0]).exists():
                (photos / given_[0]).replace(photos / given_[1])
            elif event == "edit":
                name = sorted(before)[given_[0] % len(before)]
                (out / name).write_bytes(content := before[name] + bytes([number]))
                edited[name] = content
            after = contents(out)
            assert before.keys() <= after.keys() and edited.items() <= after.items()
