"""What runs a network. Each runtime's libraries are loaded only when it is chosen."""

from mmseg_svl.inference.runtimes.protocol import Runtime
from mmseg_svl.store.folder import INT8, ModelFolder


def open_runtime(folder: ModelFolder, device: str | None, compile: bool) -> Runtime:
    if folder.spec().runtime == "int8" and device in (None, "cpu"):
        from mmseg_svl.inference.runtimes.onnx_runtime import OnnxRuntime

        return OnnxRuntime(folder.file(INT8))
    from mmseg_svl.inference.runtimes.torch_runtime import TorchRuntime
    from mmseg_svl.models.building import load_segmentor

    return TorchRuntime(load_segmentor(folder), device, compile)
