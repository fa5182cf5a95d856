# The default recipe of `mmseg-svl train`, and the shipped models' first stage.
_base_ = ["_base_/models/svl_detail.py", "_base_/pipelines/detail.py", "_base_/runs/open.py"]
train_dataloader = dict(dataset=dict(pipeline=_base_.train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
model = dict(
    data_preprocessor=dict(input_size=224),
    backbone=dict(type="FrozenViT", name="facebook/dinov2-base", out_indices=(1, 3, 5, 8)),
    decode_head=dict(in_channels=[768] * 4),
)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
train_cfg = dict(max_iters=1500, val_interval=1500)
