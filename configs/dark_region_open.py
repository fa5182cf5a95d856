# The dark-region model on openly licensed weights, small enough for a laptop.
_base_ = ["_base_/models/dark_region.py", "_base_/pipelines/dark_region.py", "_base_/runs/open.py"]
views = dict(type="ShadowViews", views=16)  # with flips alone, the backbone learns a small set by heart
train_pipeline = [*_base_.load, views, _base_.resize_both, _base_.pack_for_training]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
model = dict(
    data_preprocessor=dict(input_size=128),
    backbone=dict(name="resnet50.a1_in1k", norm_eval=True),
    # The released code's weights: equations 3 and 4 weigh the intersection's classes about equally, and miss shadow.
    decode_head=dict(loss_region=dict(type="ReleasedRegionBCELoss"), loss_decode=dict(shadow_weight=1.1)),
    test_cfg=dict(crf=False),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))
train_cfg = dict(max_iters=700, val_interval=350)
