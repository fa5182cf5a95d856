"""Reading a config, and handing its model's input size to its pipelines."""

import os
import re

from mmengine.config import Config, ConfigDict

from mmseg_svl.imaging.input_size import NO_SIZE, as_shape
from mmseg_svl.utils.configs import edit_parts
from mmseg_svl.utils.errors import UserError
from mmseg_svl.utils.storage import StrPath

_LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
_AT_ANY_SIZE = ("ShadowViews", "RandomFlip", "PhotoMetricDistortion")
_SET_SIZE = "model = dict(data_preprocessor=dict(input_size={}))"


def read_config(path: StrPath, options: dict | None = None) -> Config:
    try:
        config = Config.fromfile(os.fspath(path))
    except FileNotFoundError as error:  # it may be one that the config inherits
        sized = re.search(r"pipelines/(svl|dark_region|detail)_(\d+)\.py$", missing := str(error.filename or path))
        fix = sized and f"Inherit pipelines/{sized[1]}.py, and set {_SET_SIZE.format(sized[2])}."
        fix = fix or "`mmseg-svl configs` prints where ours are."
        raise UserError(f"The config {missing} does not exist. {fix}") from error
    config.merge_from_dict(options or {})
    return config


def with_small_copies(part: dict) -> dict:
    """If a data set's pipeline takes the whole picture, or a share of it, and then shrinks it, a small copy serves."""
    match part.get("pipeline"):
        case [
            {"type": "LoadImageFromFile", "_scope_": "mmseg_svl"} as image,
            {"type": "LoadShadowMask"} as mask,
            *rest,
        ]:
            steps = [step for step in rest if not isinstance(step, dict) or step.get("type") not in _AT_ANY_SIZE]
            match steps:
                case [{"type": "PillowResize", "size": size}, *_, {"type": "PackShadowInputs", "originals": False}]:
                    copy = {"type": "LoadShrunk", "loaders": [image, mask], "side": 2 * max(as_shape(size))}
                    return part | {"pipeline": [copy, *rest]}
    return part


def sized_loaders(config: Config) -> ConfigDict:
    """The data loaders, with `input_size` in each `PillowResize` that names no size of its own."""
    model, sizes = config.model.get("module", config.model), []
    preprocessor = model.get("data_preprocessor") or {}
    if (input_size := preprocessor.get("input_size")) and preprocessor.get("type") == "SegDataPreProcessor":
        raise UserError("SegDataPreProcessor takes no input_size. Set its type to 'ShadowDataPreProcessor'.")

    def with_size(step: dict) -> dict:
        if step.get("type") != "PillowResize":
            return step
        if (size := step.get("size") or input_size) is None:
            raise UserError(NO_SIZE)
        sizes.append(size)
        return step | {"size": size}

    loaders = edit_parts({key: config.get(key) for key in _LOADERS}, with_size)
    shapes = set(map(as_shape, sizes))
    if input_size and shapes and as_shape(input_size) not in shapes:
        fix = f"Set {_SET_SIZE.format(sizes[-1])}, or remove PillowResize's size."
        raise UserError(f"The pipelines resize to {sizes[-1]}, but input_size is {input_size}. {fix}")
    # mmengine copies `resize` into the pipelines as it reads their file, before a child config can change it.
    if input_size and (size := config.get("resize", {}).get("size")) and as_shape(size) not in shapes:
        raise UserError(f"The size in `resize` reaches no pipeline. In its place, set {_SET_SIZE.format(size)}.")
    return ConfigDict(loaders)
