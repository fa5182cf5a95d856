# The bundled model, and the default recipe of `mmseg-svl train`. Its last checkpoint is the one that is bundled.
_base_ = "svl_detail_open.py"
model = dict(
    backbone=dict(name="facebook/dinov2-base"),
    decode_head=dict(in_channels=[768] * 4),
    test_cfg=dict(crf=True),
)
train_cfg = dict(max_iters=1500, val_interval=1500)
