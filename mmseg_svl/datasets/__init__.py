"""Data sets, transforms and samplers. Importing this package registers them."""

from mmseg_svl.datasets import augmentation, datasets, mixing, samplers, shrinking, transforms
