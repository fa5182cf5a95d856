import sys

import pytest
import reproduce
import tiny
from paper_tables import TABLES

from mmseg_svl.utils.configs import config_folder


def test_the_tables_cover_every_ablation():
    named = {f"{table.family}/{config}" for table in TABLES.values() for config, _ in table.rows.values()}
    assert named == {f"{file.parent.name}/{file.stem}" for file in config_folder().glob("ablations/*/*.py")}
    assert all(len(row[1]) == len(table.columns) for table in TABLES.values() for row in table.rows.values())


def test_a_row_keeps_its_change_on_another_base():
    two_streams = reproduce.row_config("dark_region", "table5_intensity_50", "open", None).model.decode_head
    assert (two_streams.backbone.name, two_streams.recommender.threshold) == ("resnet50.a1_in1k", 50)
    assert reproduce.row_config("svl", "table2_3_local", "istd", None).test_dataloader.dataset.type == "ISTDDataset"


def test_a_table_is_printed_and_a_rerun_trains_nothing(weights, tmp_path, monkeypatch, capsys):
    jobs, launch = [], reproduce._launch
    file = tiny.saved(tiny.config("svl_sbu.py", weights, tmp_path), tmp_path / "config.py")
    monkeypatch.setattr(reproduce, "row_config", lambda *given: tiny.Config.fromfile(file))
    monkeypatch.setattr(reproduce, "_launch", lambda job, *rest: jobs.append(job) or launch(job, *rest))
    monkeypatch.setattr(sys, "argv", f"reproduce.py svl-4 --rows T0 --seeds 1 --work-dir {tmp_path}".split())
    reproduce.main()
    reproduce.main()
    assert jobs == ["train", "test"]
    output = capsys.readouterr().out
    assert "| 5.69 |" in output and r"\begin{tabular}" in output and "SBU + UCF: 14 images" in output


@pytest.mark.parametrize(("values", "cell"), [([1, 2, 3], "2.00 ± 1.00"), ([1], "1.00"), ([1, None], "undefined")])
def test_a_cell_is_the_mean_and_deviation(values, cell):
    assert reproduce._cell([{"SBU": {"ber": value}} for value in values], TABLES["dark-2"].columns[0]) == cell
