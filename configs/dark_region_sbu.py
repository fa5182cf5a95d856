# The dark-region model on SBU, as the paper specifies it.
_base_ = ["_base_/models/dark_region.py", "_base_/pipelines/dark_region.py", "_base_/runs/sbu.py"]
model = dict(data_preprocessor=dict(input_size=320))
train_dataloader = dict(batch_size=6, dataset=dict(pipeline=_base_.train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
train_cfg = dict(max_iters=5000)
