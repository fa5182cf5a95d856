"""What each command calls and prints. Each returns its exit status, and imports a model's code only if it runs one."""

import sys
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

from mmseg_svl.cli import keep_freed_memory, loading
from mmseg_svl.evaluation.folders import compare_folders
from mmseg_svl.evaluation.report import FORMATS, format_results, write_report
from mmseg_svl.evaluation.tables import results_table
from mmseg_svl.imaging import check_data as checking
from mmseg_svl.imaging.folders import SUFFIXES
from mmseg_svl.imaging.images import parse_bands
from mmseg_svl.imaging.mask_sets import MaskOptions
from mmseg_svl.utils.configs import config_folder
from mmseg_svl.utils.errors import name_some
from mmseg_svl.utils.storage import check_outputs, write_text
from mmseg_svl.utils.tables import printable


def complain(kind: str, message: object) -> None:
    print(f"{kind}:", "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)


def _mask_options(given: Namespace) -> MaskOptions:
    return MaskOptions.of(given.shadow_value, given.ignore_value, given.label)


def _config_options(given: Namespace) -> dict:
    from mmengine.config import DictAction

    parsed = Namespace(options=None)
    DictAction([], "options")(None, parsed, given.cfg_options)
    return parsed.options


def predict(given: Namespace) -> int:
    """Write a shadow mask for each image, and for each frame of a video."""
    from mmseg_svl.inference.detector import ShadowDetector
    from mmseg_svl.inference.job import predict_files
    from mmseg_svl.store.folder import ModelFolder

    load = partial(ShadowDetector.load, device=given.device, batch_size=given.batch_size, compile=given.compile)
    outcome = predict_files(
        given.inputs,
        given.out,
        ModelFolder.open(given.model, given.backbone),
        save=None if given.save is None else [kind.strip() for kind in given.save.split(",")],
        crf=given.crf,
        tile=given.tile,
        bands=parse_bands(given.bands),
        overwrite=given.overwrite,
        load=loading()(load),
        threshold=given.threshold,
        videos=given.video,
    )
    for error in outcome.errors:
        complain("error", error)
    if outcome.corrected:
        complain("warning", f"These were changed by someone, and are kept: {name_some(outcome.corrected, 50)}.")
    if outcome.outdated:
        complain("warning", f"{given.out} also holds {outcome.outdated} file(s) that were made with other settings.")
    print(f"{outcome.predicted} predicted, {outcome.skipped} already done, {len(outcome.errors)} failed: {given.out}")
    return 1 if outcome.errors else 0


def train(given: Namespace) -> int:
    """Train a model on a folder of images and a folder of masks."""
    with loading():
        from mmseg_svl.finetune.recipe import TrainingJob
        from mmseg_svl.finetune.run import train_model
        from mmseg_svl.store.folder import ModelFolder

    keep_freed_memory()
    start = given.start and ModelFolder.open(given.start, given.backbone)
    pairs = given.images, given.masks, given.out, given.val_images, given.val_masks
    readers = given.shadow_value, given.ignore_value, parse_bands(given.bands), given.label
    results = train_model(TrainingJob(*pairs, given.config, start, given.steps, *readers))
    print(results_table(results, 2).terminal() if results else "This run is already finished.")
    print(f"Model: {given.out / 'model'}\nReport: {given.out / 'report' / 'index.html'}")
    return 0


def evaluate(given: Namespace) -> int:
    """Score and compare folders of predictions."""
    folders = given.masks, given.images, given.regions
    check_outputs([given.report, *(getattr(given, kind) for kind in FORMATS)], [*given.predictions, *folders], SUFFIXES)
    comparison = compare_folders(
        given.predictions, *folders, given.protocol, _mask_options(given), parse_bands(given.bands)
    )
    results = comparison.results(abs(given.seed))
    print(format_results(results, "terminal"))
    for kind in FORMATS:
        if file := getattr(given, kind):
            write_text(file, format_results(results, kind))
    if given.report:
        print(f"Report: {write_report(comparison, results, given.report)}")
    return 0


def check_data(given: Namespace) -> int:
    """Find what is wrong with a labelled set."""
    check_outputs([given.sheet], [given.images, given.masks], SUFFIXES)
    report = checking.check_data(given.images, given.masks, _mask_options(given), parse_bands(given.bands))
    for kind, messages in {"error": report.errors, "warning": report.warnings()}.items():
        for message in messages:
            complain(kind, message)
    print(report.summary())
    if report.pairs:
        sheet = given.sheet or Path(tempfile.mkdtemp(prefix="mmseg-svl-"), "contact_sheet.jpg")
        checking.write_contact_sheet(report, sheet)
        print(f"Contact sheet: {sheet}")
    return 1 if report.errors else 0


def export(given: Namespace) -> int:
    """Make a model folder, with ONNX files if they are wanted."""
    with loading():
        from mmseg_svl.export.job import export_model

    choices = given.onnx, given.int8, given.samples, given.backbone, given.thin
    findings = export_model(given.source, given.out, *choices, _config_options(given))
    print(*findings, f"Model: {given.out}", sep="\n")
    return 0


def profile(given: Namespace) -> int:
    """Print a model's parameters, FLOPs and latency."""
    with loading():
        from mmseg_svl.export.cost import measure

    cost = measure(given.source, _config_options(given), given.device, given.backbone)
    print(f"Input: {cost.shape[1]}×{cost.shape[0]}")
    print(f"Trained parameters: {cost.trained:,}\nFrozen parameters: {cost.frozen:,}")
    print(f"FLOPs: {cost.flops / 1e9:.4g} G ({cost.flops / 2e9:.4g} G multiply-adds)")
    print(f"Latency: {1000 * cost.seconds:.1f} ms ({cost.device}; one image, without resizing or the CRF)")
    return 0


def convert(given: Namespace) -> int:
    """Make a model folder from a checkpoint that the dark-region authors published."""
    with loading():
        from mmseg_svl.export.authors import convert_checkpoint

    convert_checkpoint(given.checkpoint, given.out)
    print(f"Model: {given.out}")
    return 0


def configs(given: Namespace) -> int:
    """Print the folder of the installed configs."""
    print(config_folder())
    return 0
