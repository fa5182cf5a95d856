"""Each model against stored outputs, which need no data from outside the repository.

The release that matched the authors' programs made them. After a deliberate change, run this file as a program,
with `tests` on the path.
"""

import zlib

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import init_default_scope
from PIL import Image

import mmseg_svl  # noqa: F401

# isort: split
import tiny
from mmseg.registry import MODELS

FOLDER = tiny.ROOT / "tests/fixtures"
NAMES = ["svl_sbu", "svl_sbu_released", "dark_region_sbu", "dark_region_sbu_released", "svl_detail_sbu"]


def by_rule(name, like):
    """NumPy's legacy generator never changes. torch's initialisers may."""
    noise = torch.tensor(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(like.shape))
    if like.ndim > 1:
        return noise * (2 / like[0].numel()) ** 0.5
    return 0.1 * noise + name.endswith(("weight", "running_var", "_score", "_map"))


def outputs(name, device="cpu", halved=False):
    model = Config.fromfile(tiny.ROOT / f"configs/{name}.py").model
    if "dark" in name:
        model.backbone.update(name="resnet10t", weights=None)
        model.decode_head.in_channels = [64, 64, 128, 256, 512]
    else:
        levels = len(model.backbone.out_indices)
        model.backbone.update(name=str(FOLDER / "version_1/backbone"), out_indices=[0, 1, 0, 1, 1][:levels])
        model.backbone.precision = "bfloat16" if halved else "float32"
        model.decode_head.in_channels = [
            Config.fromfile(FOLDER / "version_1/backbone/config.json").hidden_size
        ] * levels
    if "consistency" in model.decode_head:
        model.decode_head.consistency.text = {"type": "LearnedReference", "width": 16}
    segmentor = MODELS.build(model).eval().requires_grad_(False)
    for key, value in segmentor.state_dict().items():
        if value.is_floating_point():
            value.copy_(by_rule(key, value))
    rgb = np.array(Image.open(FOLDER / "version_1/photo.png").convert("RGB"))[:48, :64]
    image = torch.tensor(rgb).permute(2, 0, 1)[None] / 64 - 2
    for module in segmentor.train().modules():  # with the image's own statistics, no map is flat and no region empty
        if isinstance(module, torch.nn.Dropout2d):
            module.eval()
    segmentor, image = segmentor.to(device), image.to(device)
    with torch.autocast(device, torch.bfloat16, enabled=halved):
        output = segmentor.decode_head.run(segmentor.backbone(image))
        losses = segmentor.decode_head.losses(output, (image[:, :1] < image[:, :1].median()).long())
    maps = {
        key: x[..., :: max(1, x.shape[2] // 16), :: max(1, x.shape[3] // 16)]
        for key, x in ({"logits": output.logits} | output.maps).items()
    }
    return {f"{name}.{key}": value.float().cpu().numpy() for key, value in (maps | losses).items()}


@pytest.mark.parametrize("name", NAMES)
def test_maps_and_losses_are_the_stored_ones(name, arithmetic):
    stored, ours = np.load(FOLDER / "models.npz"), outputs(name, *arithmetic)
    assert set(ours) == {key for key in stored if key.startswith(f"{name}.")}
    for key, value in ours.items():
        scale = stored[key].std() or abs(stored[key])
        if arithmetic[1]:  # three digits, through dozens of random layers. Unrelated maps would be 1 apart
            assert np.median(np.abs(value - stored[key])) < 0.2 * scale, key
        else:
            np.testing.assert_allclose(value, stored[key], atol=1e-3 * scale, err_msg=key)


if __name__ == "__main__":
    init_default_scope("mmseg")
    np.savez_compressed(FOLDER / "models.npz", **{key: x for name in NAMES for key, x in outputs(name).items()})
