"""From a checkpoint to a model folder, and on to ONNX and int8."""
