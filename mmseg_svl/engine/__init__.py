"""What the Runner needs besides models and data. Importing this package registers it."""

from mmseg_svl.engine import cache_hook, checkpoints, loops, precision, runner, visualization
