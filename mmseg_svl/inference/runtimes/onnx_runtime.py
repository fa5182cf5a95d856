"""A network in ONNX Runtime, on the CPU."""

from pathlib import Path

import numpy as np
import onnxruntime

from mmseg_svl.inference.runtimes.protocol import Runtime
from mmseg_svl.utils.errors import first_line, refusing
from mmseg_svl.utils.parallel import MAX_WORKERS, usable_cores

INPUT, BATCH = "image", "batch"
_SMALL = 384


class OnnxRuntime(Runtime):
    def __init__(self, file: Path, matrices: dict[str, np.ndarray] | None = None) -> None:
        """`matrices` are those that a thin graph lacks."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised too
        options.add_free_dimension_override_by_name(BATCH, 1)  # with known shapes, more of the graph is folded
        options.intra_op_num_threads = usable_cores()
        # Spinning would take the cores from the threads that read, refine and write.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        with refusing(lambda error: f"{file} is refused: {first_line(error)}"):
            if matrices:
                values = [onnxruntime.OrtValue.ortvalue_from_numpy(matrix) for matrix in matrices.values()]
                options.add_external_initializers(list(matrices), values)
            self.session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        # A small image's layers are too short to share between cores. A large one's lose by running side by side.
        sides = self.session.get_inputs()[0].shape[1:3]
        self.lanes = min(usable_cores(), MAX_WORKERS) if all(isinstance(x, int) and x <= _SMALL for x in sides) else 1

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        names = [output.name for output in self.session.get_outputs()]
        # A CPU is no faster on a batch, and the graphs of release 0.1.0 take none.
        outputs = [self.session.run(names, {INPUT: image[None]}) for image in images]
        return {name: np.concatenate(values) for name, values in zip(names, zip(*outputs))}
