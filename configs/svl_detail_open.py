# The project's own head, on the backbone and at the size of svl_open.py.
_base_ = ["_base_/models/svl_detail.py", "_base_/pipelines/detail.py", "_base_/runs/open.py"]
views = dict(_base_.views, views=2, distractors=0.0, lit_crops=0.0)  # more views pay only in a longer run
train_pipeline = [*_base_.load, views, _base_.resize_both, _base_.pack_for_training]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
model = dict(
    data_preprocessor=dict(input_size=280),
    backbone=dict(type="FrozenViT", name="facebook/dinov2-small", out_indices=(1, 3, 5, 8)),
    decode_head=dict(in_channels=[384] * 4),
    test_cfg=dict(crf=False),
)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
