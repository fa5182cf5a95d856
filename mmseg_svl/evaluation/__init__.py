"""Counts, protocols, the mmseg metric and reports. Importing this package registers the metric."""

from mmseg_svl.evaluation.metric import BERMetric

__all__ = ["BERMetric"]
