"""Data sets, transforms and samplers. Importing this package registers them."""

from mmseg_svl.datasets.augmentation import ShadowViews
from mmseg_svl.datasets.datasets import (
    CUHKShadowDataset,
    ISTDDataset,
    SBUDataset,
    SBURefineDataset,
    ShadowDataset,
    UCFDataset,
)
from mmseg_svl.datasets.samplers import TotalBatchSampler
from mmseg_svl.datasets.transforms import LoadPhoto, LoadShadowMask, PackShadowInputs, PillowResize

__all__ = [
    "CUHKShadowDataset",
    "ISTDDataset",
    "LoadPhoto",
    "LoadShadowMask",
    "PackShadowInputs",
    "PillowResize",
    "SBUDataset",
    "SBURefineDataset",
    "ShadowDataset",
    "ShadowViews",
    "TotalBatchSampler",
    "UCFDataset",
]
