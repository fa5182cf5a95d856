"""The faulty and odd files of the test data."""

import json

import pytest
import tiny


def test_each_image_gets_the_mask_of_the_clean_one(real, real_hub, tmp_path, cli):
    if not (real / "data/cases").is_dir():
        pytest.skip("the test data has no cases")
    cli("predict", real / "data/cases/images", "--out", tmp_path)
    clean, masks = tiny.pixels(tmp_path / "clean.png") > 0, list(tmp_path.rglob("*.png"))
    # The file of three pages shows other scenes after its first.
    for file in set(masks) - {tmp_path / f"three_pages/00000{page}.png" for page in (1, 2)}:
        mask = tiny.pixels(file) > 0
        if file.stem == "nodata_margin":
            mask = mask[:, tiny.pixels(real / "data/cases/images/nodata_margin.tif").any(axis=(0, 2))]
        assert (mask & clean).sum() / (mask | clean).sum() >= 0.9, file
    assert len(masks) == 13


def test_each_set_of_masks_means_the_truth_or_is_refused(real, tmp_path, cli):
    if not (sets := sorted(real.glob("data/cases/masks/*"))):
        pytest.skip("the test data has no cases")
    causes = {"two_classes": "more than one class", "photographs": "look like photographs"}
    for folder in sets:
        command = ["evaluate", folder.parent / "truth", "--masks", folder, "--json", tmp_path / "out.json"]
        if folder.name in causes:
            assert causes[folder.name] in cli(*command, status=1)
        else:
            cli(*command)
            assert json.loads((tmp_path / "out.json").read_text())[0]["ber"] <= 2 * (folder.name == "jpeg_0_1"), folder
