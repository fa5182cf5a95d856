"""The detector, its runtimes, and the job that predicts a folder."""
