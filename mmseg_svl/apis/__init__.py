"""Predicting, training, saving and exporting without a config."""

from mmseg_svl import components  # noqa: F401
