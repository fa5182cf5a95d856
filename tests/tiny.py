"""Small random weights in the real formats, and configs shrunk to fit them."""

import json
import os
import shutil
import socket
import string
import subprocess
import sys
import sysconfig
import uuid
from pathlib import Path

import numpy as np
import open_clip
import timm
import torch
import transformers
from mmengine.config import Config
from mmseg.registry import MODELS, RUNNERS
from PIL import Image
from safetensors.torch import save_file

from mmseg_svl.utils.configs import config_folder, edit_parts

ROOT = Path(__file__).parents[1]
VERSION_1 = ROOT / "tests/fixtures/version_1"
COMMAND = shutil.which("mmseg-svl", path=sysconfig.get_path("scripts")) or "mmseg-svl"
WIDTH, SIZE = 32, 64
LAYOUTS = [
    ("SBU/SBUTrain4KRecoveredSmall/ShadowImages", "SBU/SBUTrain4KRecoveredSmall/ShadowMasks", "train"),
    ("SBU/SBU-Test/ShadowImages", "SBU/SBU-Test/ShadowMasks", "val"),
    ("SBU-Refine/SBUTestNew/ShadowImages", "SBU-Refine/SBUTestNew/ShadowMasks", "val"),
    ("ISTD/train/train_A", "ISTD/train/train_B", "train"),
    ("ISTD/test/test_A", "ISTD/test/test_B", "val"),
    ("UCF/InputImages", "UCF/GroundTruth", "val"),
]


def save_dinov3(folder, seed=0):
    torch.manual_seed(seed)
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 24, "num_attention_heads": 2}
    settings = transformers.DINOv3ViTConfig(num_register_tokens=4, pos_embed_rescale=2.0, **sizes)
    transformers.DINOv3ViTModel(settings).save_pretrained(folder)
    return str(folder)


def save_weights(folder):
    save_dinov3(folder / "dinov3")
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": 3, "num_attention_heads": 2}
    transformers.Dinov2Model(transformers.Dinov2Config(mlp_ratio=1, **sizes)).save_pretrained(folder / "dinov2")

    letters = [prefix + letter for letter in string.ascii_lowercase for prefix in ("", "##")]
    vocabulary = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters])}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder / "bert")
    settings = transformers.BertConfig(vocab_size=len(vocabulary), intermediate_size=WIDTH, **sizes)
    transformers.BertModel(settings).save_pretrained(folder / "bert")

    vision = {"image_size": 32, "layers": 1, "width": 64, "patch_size": 16}
    clip = {"embed_dim": WIDTH, "vision_cfg": vision, "text_cfg": {"width": 16, "heads": 2, "layers": 1}}
    clip["quick_gelu"] = True
    (folder / "clip").mkdir()
    (folder / "clip/open_clip_config.json").write_text(json.dumps({"model_cfg": clip}))
    save_file(open_clip.CLIP(**clip).state_dict(), folder / "clip/open_clip_model.safetensors")
    save_file(timm.create_model("resnet10t").state_dict(), folder / "resnet.safetensors")
    return folder


def config(name, weights, work_dir, steps=2):
    """A config with its own structure, on small local weights and small images."""

    def shrink(part):
        kind = part.get("type")
        if kind in ("FrozenViT", "DINOv3"):
            part["name"] = str(weights / "dinov3")
        elif kind == "FiveLevelCNN":
            part.update(name="resnet10t", weights=str(weights / "resnet.safetensors"))
        elif kind in ("SVLHead", "SVLDetailHead") and len(set(part["in_channels"])) == 1:
            part["in_channels"] = [WIDTH] * len(part["in_channels"])
        elif kind == "DarkRegionHead" and len(part["in_channels"]) == 5:
            part["in_channels"] = [64, 64, 128, 256, 512]
        elif kind == "TwoStreamHead":
            part["stream_channels"] = [64, 64, 128, 256, 512]
        elif kind == "TextReference":
            name = f"local-dir:{weights / 'clip'}" if part["library"] == "open_clip" else str(weights / "bert")
            part.update(name=name, width=WIDTH)
        elif kind == "ShadowFreeDataset":
            part["images"] = "shadows/val/images"
        elif kind == "ModelLabelledDataset":
            part.update(images="shadows/val/images", teacher=f"{VERSION_1}/model", backbone=f"{VERSION_1}/backbone")
        elif part.get("data_root") == "overhead":
            part["data_root"] = "shadows/train"
        elif kind == "ShadowDataPreProcessor":
            part["input_size"] = SIZE
        return part | ({"num_workers": 0} if "num_workers" in part else {})

    small = Config(edit_parts(Config.fromfile(config_folder() / name).to_dict(), shrink))
    small.work_dir, small.train_cfg.max_iters, small.train_dataloader.batch_size = str(work_dir), steps, 4
    small.experiment_name = uuid.uuid4().hex  # or Runners that start in the same second share a logger
    return small


def saved(small, file):
    Path(file).write_text(small.pretty_text, encoding="utf-8")
    return file


def train(small):
    runner = RUNNERS.build(small)
    runner.train()
    return runner


def for_testing(runner, checkpoint, work_dir):
    changes = {"load_from": str(checkpoint), "work_dir": str(work_dir), "experiment_name": uuid.uuid4().hex}
    return Config(runner.cfg.to_dict() | changes)


def write_raster(file, values, **options):
    import rasterio

    bands = np.atleast_3d(values).transpose(2, 0, 1)
    file.parent.mkdir(parents=True, exist_ok=True)
    sizes = dict(zip(("count", "height", "width"), bands.shape))
    with rasterio.open(file, "w", dtype=bands.dtype, **sizes, **options) as raster:
        raster.write(bands)
    return file


def build(name, weights):
    segmentor = MODELS.build(config(name, weights, "unused").model)
    segmentor.init_weights()
    return segmentor


def pixels(file):
    return np.asarray(Image.open(file))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def start(*command, cwd=ROOT, **environment):
    """Start a tool on the CPU, as a user would."""
    environment = os.environ | {"PYTHON": sys.executable, "PORT": free_port(), "CUDA_VISIBLE_DEVICES": ""} | environment
    environment = {name: value for name, value in environment.items() if value is not None}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    return subprocess.Popen(list(map(str, command)), cwd=cwd, env=environment, **options)


def finish(process, succeeds=True, timeout=500):
    output = process.communicate(timeout=timeout)[0]
    assert (process.returncode == 0) == succeeds, output[-6000:]
    return output


def run(*command, **options):
    return finish(start(*command, **options))


def results(work_dir):
    return json.loads(max(Path(work_dir).glob("*/results.json")).read_text())[-1]
