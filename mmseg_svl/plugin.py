"""Registers every part with mmseg. The package imports this as soon as mmseg is loaded."""

from importlib import import_module

from mmseg_svl import compat

compat.mend()
for name in ("datasets", "engine", "evaluation.metric", "models", "distillation"):
    import_module(f"mmseg_svl.{name}")
