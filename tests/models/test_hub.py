"""The papers' weights under their real names, from a stand-in for the Hub on this machine."""

import hashlib
import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import timm
import tiny
from timm.models import save_for_hf

GATED, TOKEN = "facebook/dinov3-vitl16-pretrain-lvd1689m", "hf_accepted"
LOAD_ALL = """
import os, mmseg_svl, open_clip, pytest
from mmengine import Config
from mmseg.registry import MODELS
from mmseg_svl.models.backbones import FrozenViT

svl, dark = (Config.fromfile(f"configs/{name}_sbu.py").model for name in ("svl", "dark_region"))
with pytest.raises(mmseg_svl.UserError, match="(?s)gated repo.*hf auth login"):
    MODELS.build(svl.backbone)
os.environ["HF_TOKEN"] = "%s"
assert MODELS.build(svl.backbone).vit.mean == [0.1, 0.2, 0.3]
assert FrozenViT("timm/vit_small_patch16_dinov3.lvd1689m", (0,)).vit.width == 384

cnn = MODELS.build(dark.backbone)
cnn.init_weights()
assert cnn.net.conv1.weight.eq(0.5).all()

text = svl.decode_head.consistency.text
open_clip.factory._MODEL_CONFIGS[text.name] = %s  # the real one is too large for a test
reference = MODELS.build(text | {"width": %d})
reference.init_weights()
assert abs(reference().norm() - 1) < 1e-5
"""


PINNED = """
import pathlib, socket, sys, mmseg_svl
from huggingface_hub import constants
from mmengine import Config
from mmseg.registry import MODELS
from mmseg_svl.store.spec import ModelSpec
from mmseg_svl.export.description import spec_of
from mmseg_svl.export.checkpoint import write_model

root, config = pathlib.Path(sys.argv[1]), Config.fromfile("configs/svl_detail_open.py")
config.merge_from_dict({"model.backbone.name": "owner/vit", "model.backbone.out_indices": [0]})
config.model.decode_head.in_channels, config.model._scope_ = [32], "mmseg"
write_model(root / "model", spec_of(config), MODELS.build(config.model), "")

cache, constants.HF_HUB_CACHE = constants.HF_HUB_CACHE, str(root / "file/cache")  # which can't be written
mmseg_svl.ShadowDetector.load(root / "model")

constants.HF_HUB_CACHE = cache
pathlib.Path(cache, "models--owner--vit/refs/main").write_text("b" * 40)  # as after a change upstream
socket.socket.send = lambda *given: sys.exit("The Hub was asked.")
mmseg_svl.ShadowDetector.load(root / "model")
"""


def serve(root):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            repository, _, path = self.path[1:].partition("/resolve/")
            file, status, headers = root / repository / path.partition("/")[2], 200, {"X-Repo-Commit": "a" * 40}
            if repository == GATED and self.headers.get("Authorization") != f"Bearer {TOKEN}":
                status, headers = 401, {"X-Error-Code": "GatedRepo"}
            elif not file.is_file():
                status, headers = 404, headers | {"X-Error-Code": "EntryNotFound"}
            body = file.read_bytes() if status == 200 else b""
            self.send_response(status)
            for key, value in (headers | {"ETag": hashlib.sha1(body).hexdigest(), "Content-Length": len(body)}).items():
                self.send_header(key, str(value))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


@pytest.fixture
def hub(weights, tmp_path):
    root = tmp_path / "hub"
    shutil.copytree(weights / "dinov3", root / GATED)
    (root / GATED / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.1, 0.2, 0.3]}))
    shutil.copytree(weights / "clip", root / "timm/vit_large_patch14_clip_336.openai")
    resnext = timm.create_model("resnext101_32x8d.tv_in1k").half()
    resnext.conv1.weight.data.fill_(0.5)
    vit = timm.create_model("vit_small_patch16_dinov3.lvd1689m")
    for name, net in {"resnext101_32x8d.tv_in1k": resnext, "vit_small_patch16_dinov3.lvd1689m": vit}.items():
        save_for_hf(net, root / "timm" / name, safe_serialization=True)
    server = serve(root)
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


def test_the_real_names_load_and_a_gate_gives_the_steps_to_take(hub, weights, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    clip = json.loads((weights / "clip/open_clip_config.json").read_text())["model_cfg"]
    folders = {"HF_HOME": str(tmp_path / "home"), "MMSEG_SVL_CACHE": str(tmp_path / "cache")}
    settings = {"HF_ENDPOINT": hub, "HF_HUB_ETAG_TIMEOUT": str(10**9)}
    tiny.run(sys.executable, "-c", LOAD_ALL % (TOKEN, clip, tiny.WIDTH), **settings, **folders)
    assert len(list((tmp_path / "home/hub").glob("models--*"))) == 4


def test_a_model_keeps_its_revision_and_needs_no_hub_once_cached(weights, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    shutil.copytree(weights / "dinov2", tmp_path / "hub/owner/vit")
    server = serve(tmp_path / "hub")
    (tmp_path / "file").touch()
    try:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "home")}
        tiny.run(sys.executable, "-c", PINNED, tmp_path, **hub)
    finally:
        server.shutdown()
