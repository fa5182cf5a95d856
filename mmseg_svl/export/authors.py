"""The dark-region authors' published checkpoints as model folders."""

import re
from pathlib import Path

from mmseg_svl.engine.configs import read_config
from mmseg_svl.export.checkpoint import write_model
from mmseg_svl.export.description import spec_of
from mmseg_svl.models.building import build_segmentor
from mmseg_svl.models.loading import read_tensors
from mmseg_svl.store.card import model_card
from mmseg_svl.utils.configs import config_folder
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import StrPath, atomic_path, check_unused

_NAMES = {
    r"layer0\.0": "backbone.net.conv1",
    r"layer0\.1": "backbone.net.bn1",
    r"layer1\.1": "backbone.net.layer1",
    r"(layer[234])": r"backbone.net.\1",
    r"reduction(\d)": r"decode_head.context.reductions.\1",
    r"fusion(\d)\.block1": r"decode_head.context.fusions.\1.residual",
    r"fusion(\d)\.block2": r"decode_head.context.fusions.\1.reduce",
    r"pred(\d)\.conv_1x1": r"decode_head.context.scores.\1",
    r"DRR": "decode_head.recommender",
    r"fuseNonDark": "decode_head.analysis.merge.non_dark",
}
for _theirs, _ours in {"Intersection": "intersection", "Divergence": "difference"}.items():
    _NAMES[f"fuse{_theirs}"] = f"decode_head.analysis.merge.{_ours}"
    for _their_layer, _our_layer in {"block": "context", r"conv\.0": "pixel", "pred": "score"}.items():
        _NAMES[rf"LSDFor{_theirs}Branch(\d)\.{_their_layer}"] = (
            rf"decode_head.analysis.detectors.{_ours}.\1.{_our_layer}"
        )

_TRAINING = (
    'Converted from a checkpoint published by the authors of "Delving into Dark Regions for Robust Shadow Detection" '
    "(https://github.com/guanhuankang/ShadowDetection2021). The weights are theirs, unchanged."
)


def _our_name(key: str) -> str:
    for pattern, name in _NAMES.items():
        if match := re.match(rf"(?:module\.)?{pattern}(?=\.)", key):
            return match.expand(name) + key[match.end() :]
    raise UserError(f"It has a tensor named {key!r}.")


def convert_checkpoint(path: StrPath, out: StrPath) -> None:
    check_unused(Path(out))
    theirs = read_tensors(path)
    spec = spec_of(read_config(config_folder() / "dark_region_sbu_released.py"))
    try:
        segmentor = build_segmentor(spec.segmentor_config(), {_our_name(str(k)): value for k, value in theirs.items()})
    except UserError as error:
        cause = str(error).partition(" Use the config")[0]
        raise UserError(f"{path} is not the dark-region authors' SBU_5000u.pt or ISTD_5000u.pt. {cause}") from error
    with atomic_path(Path(out).resolve()) as folder:
        write_model(folder, spec, segmentor, model_card(spec, _TRAINING))
