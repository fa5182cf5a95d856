"""Registered model parts. Importing this package registers them in mmseg's `MODELS`."""

from mmseg_svl.models import backbones, heads, losses, segmentors, text

__all__ = ["backbones", "heads", "losses", "segmentors", "text"]
