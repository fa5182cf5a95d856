# The shipped models' second stage: on from svl_detail_bundled.py, with adapters, negatives and overhead rasters.
_base_ = "../svl_detail_bundled.py"
load_from = "work_dirs/svl_detail_bundled/iter_1500.pth"
model = dict(
    data_preprocessor=dict(input_size=196),
    backbone=dict(lora_rank=8),
    decode_head=dict(loss_decode=dict(shadow_share=0.2)),  # a small batch's own share is noisy
)

views_anew = dict(_base_.views, views=None, distractors=0.15, negatives=0.03, lit_crops=0.04)
finish = [_base_.resize_both, _base_.pack_for_training]
from_above = [
    dict(type="RandomRotFlip", rotate_prob=0.0, flip_prob=1.0),
    dict(type="RandomChoiceResize", scales=[(9999, side) for side in (140, 196, 280, 392)], keep_ratio=True),
    dict(type="RandomCrop", crop_size=(196, 196)),
    dict(type="PhotoMetricDistortion", brightness_delta=40, contrast_range=(0.7, 1.5), hue_delta=8),
]
pairs = dict(type="ShadowDataset", data_root="shadows", images="train/images", masks="train/masks")
negatives = dict(type="ShadowFreeDataset", images="no_shadow", share=0.06)
overhead = dict(type="ShadowDataset", data_root="overhead", images="images", masks="masks", ignore_value=128)
overhead.update(share=0.06, pipeline=[*_base_.load, *from_above, *finish])
mix = dict(type="MixedDataset", datasets=[pairs, negatives, overhead], pipeline=[*_base_.load, views_anew, *finish])
train_dataloader = dict(batch_size=4, dataset=dict(mix, _delete_=True))

optim_wrapper = dict(optimizer=dict(lr=1e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.5))))
train_cfg = dict(max_iters=1000, val_interval=1000)
