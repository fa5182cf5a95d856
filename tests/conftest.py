import atexit
import gc
import os
import shutil
from pathlib import Path

import pytest

import mmseg_svl  # noqa: F401

# isort: split
import tiny
import torch
from huggingface_hub import hf_hub_download
from hypothesis import settings
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import init_default_scope
from yapf.yapflib import yapf_api

from mmseg_svl.cli.main import main
from mmseg_svl.export.job import export_model
from mmseg_svl.imaging.synthetic import write_scenes
from mmseg_svl.store.folder import ModelFolder
from mmseg_svl.store.hub import fetching, hub_options
from mmseg_svl.utils.errors import UserError

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
# A Runner formats one and the same config six times, which is a third of a short test.
format_code, formatted = yapf_api.FormatCode, {}
yapf_api.FormatCode = lambda text, **style: (
    formatted.get(text) or formatted.setdefault(text, format_code(text, **style))
)
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def data(tmp_path_factory):
    """Synthetic pairs in each data set's layout. Also keeps the tests out of the user's data and cache."""
    gc.freeze()  # mmengine collects whenever it builds a data set, which among the libraries' objects is slow
    atexit.register(gc.unfreeze)
    root = tmp_path_factory.mktemp("data")
    write_scenes(root / "shadows/train", 16, (48, 64))
    write_scenes(root / "shadows/val", 7, (48, 64), seed=1)
    for images, masks, split in tiny.LAYOUTS:
        shutil.copytree(root / "shadows" / split / "images", root / images)
        shutil.copytree(root / "shadows" / split / "masks", root / masks)
    os.environ.update(MMSEG_SVL_DATA=str(root), MMSEG_SVL_CACHE=str(tmp_path_factory.mktemp("cache")))
    return root


@pytest.fixture(autouse=True)
def fresh_state(request):
    init_default_scope("mmseg")
    MessageHub.get_instance(request.node.nodeid)  # or an earlier test's Runner would supply the step
    MMLogger.get_instance(request.node.nodeid)  # and an earlier logger writes to a closed stream
    torch.manual_seed(0)


@pytest.fixture
def on_cpu(monkeypatch):
    """For tests of exact equality. A GPU's sums come in no fixed order."""
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "cpu")


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    return tiny.save_weights(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="session")
def trained(weights, tmp_path_factory):
    """The runner of a small SVLDetailHead that has learned the synthetic shadows."""
    config = tiny.config("svl_detail_open.py", weights, tmp_path_factory.mktemp("trained"), steps=60)
    return tiny.train(config)


@pytest.fixture(scope="session")
def checkpoint(trained):
    return Path(trained.work_dir, "iter_60.pth")


@pytest.fixture(scope="session")
def model(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "model"
    export_model(checkpoint, folder)
    return folder


@pytest.fixture
def photo(data):
    return data / "shadows/val/images/synthetic_0002.png"


@pytest.fixture(scope="session")
def real():
    """The folder with the parity vectors and SBU-mini, which may not be redistributed."""
    folder = Path(os.environ.get("MMSEG_SVL_TEST_DATA", "absent"))
    if not (folder / "parity").is_dir():
        pytest.skip("MMSEG_SVL_TEST_DATA is not set")
    return folder


@pytest.fixture
def cli(capsys):
    """Run a command, check its exit status, and return what it printed."""

    def run(*arguments, status=0):
        capsys.readouterr()
        returned = main(list(map(str, arguments)))
        output = "".join(capsys.readouterr())
        assert returned == status, output
        return output

    return run


@pytest.fixture(scope="session")
def real_hub():
    """For the shipped models, whose backbone comes from there."""
    name = ModelFolder.open().spec().backbone["name"]
    try:
        with fetching(name):
            hf_hub_download(name, "config.json", **hub_options(name))
    except UserError:
        pytest.skip("the Hub is out of reach")


@pytest.fixture(params=["cpu-float32", "cpu-bfloat16", "cuda-float32", "cuda-bfloat16"])
def arithmetic(request, monkeypatch):
    """A device, and whether to compute in bfloat16 on it. Float32 is the real one, not a GPU's TF32."""
    device, precision = request.param.split("-")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return device, precision == "bfloat16"
