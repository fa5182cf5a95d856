"""What runs a network. Each runtime's libraries are loaded only when it is chosen."""

from mmseg_svl.inference.runtimes.protocol import Runtime
from mmseg_svl.store.folder import GRAPHS, ModelFolder
from mmseg_svl.store.thin import cached_matrices
from mmseg_svl.utils.errors import needing_full_install


def open_runtime(folder: ModelFolder, device: str | None, compile: bool) -> Runtime:
    kind = folder.spec().runtime
    if kind in GRAPHS and device in (None, "cpu") and not (compile and kind == "thin"):
        from mmseg_svl.inference.runtimes.onnx_runtime import OnnxRuntime

        return OnnxRuntime(folder.file(GRAPHS[kind][0]), cached_matrices(folder) if kind == "thin" else None)
    with needing_full_install():
        from mmseg_svl.inference.runtimes.torch_runtime import TorchRuntime
        from mmseg_svl.models.building import load_segmentor

    return TorchRuntime(load_segmentor(folder), device, compile)
