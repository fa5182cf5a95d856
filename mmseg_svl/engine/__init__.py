"""What the Runner needs besides models and data. Importing this package registers it."""

from mmseg_svl.engine.cache_hook import FeatureCacheHook
from mmseg_svl.engine.checkpoints import AtomicCheckpointHook
from mmseg_svl.engine.loops import ShadowTrainLoop, ShadowValLoop
from mmseg_svl.engine.precision import Bfloat16OptimWrapper
from mmseg_svl.engine.runner import ShadowRunner
from mmseg_svl.engine.visualization import ShadowVisualizationHook

__all__ = [
    "AtomicCheckpointHook",
    "Bfloat16OptimWrapper",
    "FeatureCacheHook",
    "ShadowRunner",
    "ShadowTrainLoop",
    "ShadowValLoop",
    "ShadowVisualizationHook",
]
