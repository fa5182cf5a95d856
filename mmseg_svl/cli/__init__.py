"""The `mmseg-svl` command: argument parsing and printing."""
