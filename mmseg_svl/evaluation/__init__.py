"""Counts, protocols, the mmseg metric and reports. Only `metric` imports mmseg."""
