"""Training on two folders."""
