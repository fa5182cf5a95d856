"""The project's own model: a frozen ViT's tokens say what is shadow, and the pixels say where it ends."""

from mmseg_svl.models.detail import head
