# A short run on your own pairs, for a laptop.
_base_ = ["../datasets/shadows.py", "../schedules/adamw.py", "../open_runtime.py"]
train_dataloader = dict(batch_size=8)
