"""The papers' configs with random weights, for the benchmark and the machine check. They need no network."""

from pathlib import Path

import transformers
from mmengine.config import Config

from mmseg_svl.utils.configs import config_folder

_VIT_L = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
_SMALL_VIT = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}


def random_vit(folder: Path, small: bool = False) -> Path:
    if not (folder / "vit").exists():
        settings = transformers.DINOv3ViTConfig(
            num_register_tokens=4, num_hidden_layers=24, **_SMALL_VIT if small else _VIT_L
        )
        transformers.logging.disable_progress_bar()
        transformers.DINOv3ViTModel(settings).save_pretrained(folder / "vit")
    return folder / "vit"


def paper_config(name: str, folder: Path, small: bool = False) -> Config:
    """Of `"svl"` or `"dark_region"`. It trains and tests on the pairs in `folder`'s `images` and `masks`."""
    config = Config.fromfile(config_folder() / f"{name}_sbu.py")
    model = config.model
    if name == "svl":
        model.backbone.name = str(random_vit(folder, small))
        model.decode_head.consistency.text = {"type": "LearnedReference", "width": 768}
        model.decode_head.in_channels = [32] * 5 if small else model.decode_head.in_channels
    else:
        model.backbone.update(weights=None, **{"name": "resnet10t"} if small else {})
        model.decode_head.in_channels = [64, 64, 128, 256, 512] if small else model.decode_head.in_channels
    pairs = {"type": "ShadowDataset", "data_root": str(folder), "images": "images", "masks": "masks"}
    for loader in (config.train_dataloader, config.val_dataloader, config.test_dataloader):
        loader.dataset = pairs | {"pipeline": loader.dataset.pipeline}
        loader.num_workers = 0 if small else loader.num_workers
    if small:
        model.data_preprocessor.input_size = 64
    config.default_hooks.feature_cache.folder = str(folder / "features")
    return config
