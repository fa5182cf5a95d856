# The dark-region model on openly licensed weights, small enough for a laptop.
_base_ = [
    "_base_/models/dark_region.py",
    "_base_/pipelines/dark_region_192.py",
    "_base_/datasets/shadows.py",
    "_base_/schedules/adamw.py",
    "_base_/open_runtime.py",
]
train_dataloader = dict(batch_size=6, dataset=dict(pipeline=_base_.train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
model = dict(
    backbone=dict(name="resnet18.a1_in1k"),
    decode_head=dict(in_channels=[64, 64, 128, 256, 512]),
    test_cfg=dict(crf=False),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.25))))
