"""The configs, installed with the package. `mmseg-svl configs` prints this folder."""
