"""Importing this module registers every component with mmseg."""

from mmseg_svl import tuning

# isort: split
from mmseg_svl import compat

# isort: split
from mmseg_svl import datasets, engine, models
from mmseg_svl.evaluation import metric

__all__ = ["compat", "datasets", "engine", "metric", "models", "tuning"]
