"""What runs a network. Each runtime's libraries are loaded only when it is chosen."""

from mmseg_svl.inference.runtimes.protocol import Runtime
from mmseg_svl.store.folder import GRAPHS, ModelFolder


def open_runtime(folder: ModelFolder, device: str | None, compile: bool) -> Runtime:
    if (graph := GRAPHS.get(folder.spec().runtime)) and device in (None, "cpu"):
        from mmseg_svl.inference.runtimes.onnx_runtime import OnnxRuntime

        return OnnxRuntime(folder.file(graph))
    from mmseg_svl.inference.runtimes.torch_runtime import TorchRuntime
    from mmseg_svl.models.building import load_segmentor

    return TorchRuntime(load_segmentor(folder), device, compile)
