"""Predicting, training, saving and exporting without a config."""
