# Distillation: all of a DINOv2-small learns from the pairs, and from a teacher's masks for data/unlabelled.
_base_ = "svl_detail_negatives.py"
model = dict(
    data_preprocessor=dict(input_size=196),
    backbone=dict(name="facebook/dinov2-small", tuned_blocks=9),
    decode_head=dict(in_channels=[384] * 4),
)
taught = dict(type="ModelLabelledDataset", images="unlabelled", teacher="accurate", share=0.3)
views = dict(_base_.views, views=None, distractors=0.15, negatives=0.03, lit_crops=0.04)
train_pipeline = [*_base_.load, views, _base_.resize_both, _base_.pack_for_training]
train_dataloader = dict(dataset=dict(datasets=[_base_.pairs, _base_.negatives, taught], pipeline=train_pipeline))
rates = {f"backbone.tuned.{block}.": dict(lr_mult=0.02 * 0.8 ** (8 - block)) for block in range(9)}
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=rates))
train_cfg = dict(max_iters=800, val_interval=800)
