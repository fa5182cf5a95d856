import csv
import json
import shutil

import numpy as np
import pytest
import tiny

from mmseg_svl.imaging.images import read_image, resize, write_image


@pytest.fixture
def val(data):
    return data / "shadows/val"


def method(folder, val, change):
    for file in (val / "masks").iterdir():
        write_image(folder / file.name, change(tiny.pixels(file), read_image(val / "images" / file.name)))
    return folder


def evaluate(cli, val, *folders):
    file = folders[0].parent / "out.json"
    output = cli("evaluate", *folders, "--masks", val / "masks", "--json", file)
    return json.loads(file.read_text()), output


def test_intervals_are_seeded_and_paired(val, tmp_path, cli):
    dark = method(tmp_path / "dark", val, lambda mask, rgb: 255 - rgb.max(2))
    folders = dark, shutil.copytree(dark, tmp_path / "copy"), method(tmp_path / "exact", val, lambda mask, rgb: mask)
    results = evaluate(cli, val, *folders)[0]
    assert results == evaluate(cli, val, *folders)[0]
    low, high = results[0]["ber_interval"]
    assert low < results[0]["ber"] < high
    assert results[1]["differences"][0]["interval"] == [0, 0]
    assert results[2]["differences"][0]["interval"] == pytest.approx([-high, -low])


def test_only_a_whole_folder_of_0_and_1_is_labels(val, tmp_path, cli):
    labels = method(tmp_path / "labels", val, lambda mask, rgb: mask // 255)
    faint = method(tmp_path / "faint", val, lambda mask, rgb: mask // 255 * 2)
    assert [result["ber"] for result in evaluate(cli, val, labels, faint)[0]] == [0, 50]


def test_resizing_is_reported(val, tmp_path, cli):
    results, output = evaluate(cli, val, method(tmp_path / "big", val, lambda mask, rgb: resize(mask, (96, 96))))
    assert results[0]["resized"] == 7 and results[0]["ber"] < 1 and "resized" in output


@pytest.mark.parametrize("fault", ["missing", "extra", "twin", "unreadable"])
def test_no_figure_is_printed_over_a_smaller_set(fault, val, tmp_path, cli):
    file = method(tmp_path / "m", val, lambda mask, rgb: mask) / "synthetic_0003.png"
    {
        "missing": file.unlink,
        "extra": lambda: shutil.copy(file, file.with_name("synthetic_0003_.png")),
        "twin": lambda: shutil.copy(file, file.with_suffix(".jpg")),
        "unreadable": lambda: file.write_bytes(file.read_bytes()[:60]),
    }[fault]()
    output = cli("evaluate", file.parent, "--masks", val / "masks", status=1)
    assert "synthetic_0003" in output and "BER" not in output


def test_names_stay_text_in_every_format(val, tmp_path, cli):
    name = "=1+<img src=x>_50% & \\input{é}|"
    for kind in ("images", "masks"):
        write_image(tmp_path / kind / "<script>.png", tiny.pixels(val / kind / "synthetic_0000.png"))
    shutil.copytree(tmp_path / "masks", tmp_path / name)
    folders = [f"--{kind}={tmp_path / kind}" for kind in ("images", "masks")]
    cli("evaluate", tmp_path / name, tmp_path / "masks", *folders, "--report", tmp_path / "report")
    page, latex, markdown, table = (
        (tmp_path / "report" / file).read_text() for file in ("index.html", "results.tex", "results.md", "results.csv")
    )
    assert "&lt;script&gt;" in page and "<script" not in page and "<img src=x" not in page and "http" not in page[:3000]
    assert r"\_50\% \& \textbackslash{}input\{é\}" in latex and r"\<img src=x\>" in markdown
    assert list(csv.reader(table.splitlines()))[1][0] == "'" + name


def test_a_set_with_no_shadow_has_an_undefined_error(tmp_path, cli):
    write_image(tmp_path / "masks/x.png", np.zeros((4, 4), bool))
    assert "undefined" in cli("evaluate", tmp_path / "masks", "--masks", tmp_path / "masks", "--report", tmp_path / "r")


@pytest.mark.parametrize("verb", ["evaluate", "check-data"])
def test_commands_that_run_no_model_load_no_torch(verb, val, tmp_path):
    own = [val / "masks"] if verb == "evaluate" else ["--sheet", tmp_path / "sheet.jpg"]
    folders = ["--images", val / "images", "--masks", val / "masks"]
    imports = tiny.run(tiny.COMMAND, verb, *own, *folders, PYTHONPROFILEIMPORTTIME="1")
    assert " numpy\n" in imports and " torch\n" not in imports
