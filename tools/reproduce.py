"""Train and test the rows of a paper's table over several seeds. Run it again to go on where it stopped."""

import argparse
import hashlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from filelock import FileLock
from mmengine.config import Config, DictAction
from paper_tables import TABLES, Column, PaperTable, on_open_data

from mmseg_svl.datasets.datasets import data_folder
from mmseg_svl.engine.configs import read_config
from mmseg_svl.evaluation.tables import figure
from mmseg_svl.utils.configs import config_folder
from mmseg_svl.utils.storage import write_text
from mmseg_svl.utils.tables import Table

Results = dict[str, dict[str, Any]]  # a summary for each data set


def row_config(family: str, row: str, base: str, options: dict | None) -> Config:
    """A row's config as it would be if it inherited from `family_base.py`. The rows themselves name SBU's."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(config_folder() / "ablations", Path(folder, "ablations"))
        Path(folder, f"{family}_sbu.py").write_text(f"_base_ = {ascii(str(config_folder() / f'{family}_{base}.py'))}\n")
        return read_config(Path(folder, "ablations", family, f"{row}.py"), options)


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def _launch(job: str, config: Config, folder: Path, processes: int, *arguments: object) -> None:
    write_text(folder / f"{job}.py", config.pretty_text)
    tools = Path(__file__).parent
    start = [sys.executable, tools / f"{job}.py"]
    if processes > 1:
        start = ["env", f"PYTHON={sys.executable}", "bash", tools / "launch.sh", str(processes), f"{job}.py"]
    command = [*start, folder / f"{job}.py", *arguments, "--work-dir", folder]
    with (folder / f"{job}.log").open("a") as log:
        if subprocess.run(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT).returncode:
            last_lines = "\n".join(Path(log.name).read_text(errors="replace").splitlines()[-3:])
            sys.exit(f"error: the run failed. {log.name} ends:\n{last_lines}")


def run(config: Config, work: Path, processes: int) -> Results:
    """Test the last checkpoint. Rows that differ only in how they are tested share their training."""
    training = Config(config.to_dict() | {"val_cfg": None, "val_dataloader": None, "val_evaluator": None})
    training.default_hooks.checkpoint.update(save_best=None, max_keep_ckpts=1)
    recipe = {key: value for key, value in training.to_dict().items() if not key.startswith(("test_", "default_hooks"))}
    recipe["model"].pop("test_cfg")
    folder = work / _digest(recipe, processes, str(data_folder().resolve()))
    test_folder = folder / f"test_{_digest(config.model.test_cfg, config.test_dataloader, config.test_evaluator)}"
    checkpoint = folder / f"iter_{config.train_cfg.max_iters}.pth"
    with FileLock(folder / "lock"):
        if not checkpoint.exists():
            _launch("train", training, folder, processes, "--resume")
        if not any(test_folder.glob("*/results.json")):
            _launch("test", config, test_folder, processes, checkpoint)
    rows = json.loads(max(test_folder.glob("*/results.json")).read_bytes())
    return {row["name"]: row for row in rows} | {"": rows[-1]}


def _cell(runs: list[Results], column: Column) -> str:
    summaries = [results[column.tested_on] for results in runs]
    values = [summary["hard"][column.hard] if column.hard else summary["ber"] for summary in summaries]
    if None in values:
        return figure(None)
    return figure(statistics.mean(values), 2) + (f" ± {statistics.stdev(values):.2f}" if len(values) > 1 else "")


def _seeded_runs(table: PaperTable, row: str, base: str, given: argparse.Namespace) -> list[Results]:
    config = row_config(table.family, table.rows[row][0], base, given.cfg_options)
    if base == "sbu" and any("UCF" in column.tested_on for column in table.columns):
        ucf = read_config(config_folder() / f"{table.family}_ucf.py", given.cfg_options)
        both = [each.test_dataloader.dataset for each in (config, ucf)]
        config.test_dataloader.dataset = {"type": "ConcatDataset", "datasets": both}
    runs = []
    for seed in range(given.seeds):
        config.randomness.seed = seed
        runs.append(run(config, given.work_dir.resolve(), given.processes))
        print(f"{row}, {base}, seed {seed}: BER {figure(runs[-1]['']['ber'], 2)}", file=sys.stderr, flush=True)
    return runs


def reproduce(table: PaperTable, given: argparse.Namespace) -> Table:
    lines, tested = [], set()
    for row in given.rows or table.rows:
        runs = {base: _seeded_runs(table, row, base, given) for base in {c.trained_on: 0 for c in table.columns}}
        lines.append([row])
        for column, published in zip(table.columns, table.rows[row][1]):
            lines[-1] += [_cell(runs[column.trained_on], column), figure(published, 2)]
            tested.add(
                "{name}: {images} images, protocol {protocol}".format(**runs[column.trained_on][0][column.tested_on])
            )
    header = ["Row", *(title for column in table.columns for title in (column.title, f"{column.title}, paper"))]
    notes = [f"Mean ± standard deviation over {given.seeds} seed(s). {'; '.join(sorted(tested))}."]
    if given.open:
        notes.append("The paper's figures are for other weights and data. Compare the differences between rows.")
    return Table(header, lines, notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--rows", nargs="+", metavar="ROW", help="only these rows")
    parser.add_argument("--open", action="store_true", help="use the open weights, and the pairs in data/shadows")
    parser.add_argument("--processes", type=int, default=1, metavar="N", help="for each run")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/reproduce"))
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, metavar="KEY=VALUE", help="for every row")
    given = parser.parse_args()
    table = on_open_data(TABLES[given.table]) if given.open else TABLES[given.table]
    if given.seeds < 1 or not set(given.rows or ()) <= set(table.rows):
        parser.error(f"--seeds is at least 1, and the rows of this table are {', '.join(table.rows)}")
    result = reproduce(table, given)
    for suffix, text in {"md": result.markdown(), "tex": result.latex()}.items():
        write_text(given.work_dir / f"{given.table}{'-open' * given.open}.{suffix}", text)
        print(text)


if __name__ == "__main__":
    main()
