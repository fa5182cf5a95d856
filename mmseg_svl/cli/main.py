"""The arguments of each command."""

import argparse
import gc
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmseg_svl.cli import commands
from mmseg_svl.evaluation.protocols import PROTOCOLS
from mmseg_svl.evaluation.report import FORMATS
from mmseg_svl.imaging.output_formats import OUTPUT_FORMATS
from mmseg_svl.utils.errors import UserError, explain, needing_full_install
from mmseg_svl.version import __version__

_MODEL = "a model folder, a Hub id, 'accurate' or 'bundled'"
_MASKS = "a folder of masks, of LabelMe files or of YOLO files, or a COCO file; paired with the images by stem"


def _add_predict(add: Any) -> None:
    add("inputs", nargs="+", metavar="INPUT", help="images, videos and folder trees")
    add("--out", required=True, metavar="DIR", help="the mask of INPUT/a/x.jpg goes to DIR/a/x.png")
    add("--model", help=f"{_MODEL} (the default)")
    formats = "; ".join(f"{name}: {kind.about}" for name, kind in OUTPUT_FORMATS.items())
    add("--save", help=f"any of these, with commas between (default: mask, and a video's overlay). {formats}")
    add("--threshold", type=float, metavar="P", help="a lower one marks more as shadow (default: the model's own)")
    add("--video", action="store_true", help="also read the videos in folders")
    add("--crf", action=argparse.BooleanOptionalAction, help="refine the edges (default: as the model says)")
    add("--tile", type=int, metavar="N", help="predict in overlapping N×N tiles; a georeferenced raster needs no flag")
    add("--device", help="such as cpu or cuda:1 (default: the CPU for an ONNX model, else a GPU if there is one)")
    add("--batch-size", type=int, metavar="N", help="default: 8 on a GPU, 1 on a CPU")
    add("--backbone", metavar="PATH", help="a local copy of the model's frozen backbone")
    add("--compile", action="store_true", help="use torch.compile, which pays on long GPU jobs")
    add("--overwrite", action="store_true", help="also replace what can't be made again; never an input")
    _add_bands(add)


def _add_bands(add: Any) -> None:
    add("--bands", metavar="R,G,B", help="which of a raster's bands are the colours, counted from 1")


def _add_readers(add: Any) -> None:
    _add_bands(add)
    value = {"action": "append", "metavar": "VALUE"}
    add("--shadow-value", **value, help="in ambiguous masks: a number, a palette's index or R,G,B; may be repeated")
    add("--ignore-value", **value, help="the masks' value that counts in no loss and no score")
    add("--label", action="append", metavar="NAME", help="the class that is shadow in label files; may be repeated")


def _add_pairs(add: Any) -> None:
    add("--images", required=True, type=Path, metavar="DIR", help="the photographs")
    add("--masks", required=True, type=Path, metavar="PATH", help=_MASKS)
    _add_readers(add)


def _add_train(add: Any) -> None:
    _add_pairs(add)
    add("--out", required=True, type=Path, metavar="DIR", help="gets model/ and report/; a stopped run resumes")
    add("--val-images", type=Path, metavar="DIR", help="default: 15%% of the pairs")
    add("--val-masks", type=Path, metavar="PATH", help="the masks of those")
    add("--config", type=Path, help="the recipe (default: svl_detail_bundled.py)")
    add("--from", dest="start", metavar="MODEL", help=f"start from {_MODEL}")
    add("--backbone", metavar="PATH", help="a local copy of that model's frozen backbone")
    add("--steps", type=int, metavar="N", help="default: 30 passes over the data")


def _add_evaluate(add: Any) -> None:
    add("predictions", nargs="+", metavar="PRED_DIR", help="a folder of probability maps or masks for each method")
    add("--masks", required=True, metavar="PATH", help=_MASKS)
    add("--images", metavar="DIR", help="the photographs, for the hard cases and the BER by intensity")
    add("--regions", metavar="DIR", help="masks of recommended dark regions, as `predict --save dark` writes them")
    _add_readers(add)
    add("--protocol", default="default", choices=PROTOCOLS, help="how pixels are cut and counted")
    add("--seed", type=int, default=0, help="of the bootstrap")
    for kind in FORMATS:
        add(f"--{kind}", type=Path, metavar="FILE", help="write the results in this format")
    add("--report", type=Path, metavar="DIR", help="write a page with plots and the worst images")


def _add_check_data(add: Any) -> None:
    _add_pairs(add)
    add("--sheet", type=Path, metavar="FILE", help="the contact sheet (default: a temporary file)")


def _add_export(add: Any) -> None:
    add("source", metavar="CHECKPOINT_OR_MODEL", help=f"a Runner checkpoint that you trust, or {_MODEL}")
    add("--out", required=True, metavar="DIR", help="a new or empty folder for the model")
    add("--onnx", action="store_true", help="add model.onnx")
    add("--int8", action="store_true", help="add model.int8.onnx, which `predict` then uses")
    add("--thin", action="store_true", help="as --int8, but without the frozen backbone, which is fetched on first use")
    add("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE", help="override a checkpoint's config")
    add("--samples", metavar="DIR", help="photographs to check those files on (default: the package's own)")
    add("--backbone", metavar="PATH", help="a local copy of the frozen backbone")


def _add_profile(add: Any) -> None:
    add("source", metavar="CONFIG_OR_MODEL", help=f"a config or a Runner checkpoint that you trust, or {_MODEL}")
    add("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE", help="override a config")
    add("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--backbone", metavar="PATH", help="a local copy of a model's frozen backbone")


def _add_convert(add: Any) -> None:
    add("checkpoint", metavar="AUTHORS_CHECKPOINT", help="SBU_5000u.pt or ISTD_5000u.pt")
    add("--out", required=True, metavar="DIR", help="a new or empty folder for the model")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mmseg-svl", description="Find the shadows in photographs.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command, add_arguments in {
        commands.predict: _add_predict,
        commands.train: _add_train,
        commands.evaluate: _add_evaluate,
        commands.check_data: _add_check_data,
        commands.export: _add_export,
        commands.profile: _add_profile,
        commands.convert: _add_convert,
        commands.configs: lambda add: None,
    }.items():
        name = command.__name__.replace("_", "-")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        add_arguments(subparser.add_argument)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal has a ×, or a file's name
        sys.stdout.reconfigure(errors="backslashreplace")
    parsed = _parser().parse_args(arguments)
    try:
        with needing_full_install():
            return parsed.command(parsed)
    except (UserError, OSError) as error:
        commands.complain("error", explain(error))
        return 1
    except KeyboardInterrupt:
        print("Stopped. What was finished is kept.", file=sys.stderr)
        return 130
    finally:
        if "torch" not in sys.modules:  # a short command would spend a tenth of its time on a last collection
            gc.freeze()
