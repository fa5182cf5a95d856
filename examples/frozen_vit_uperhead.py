# FrozenViT under mmseg's UPerHead, for 19 classes.
_base_ = "foreign_project.py"
custom_imports = dict(imports=["mmseg_svl"])
model = dict(
    backbone=dict(type="FrozenViT", name="facebook/dinov2-small", out_indices=(2, 5, 8, 11)),
    decode_head=dict(
        type="UPerHead",
        in_channels=[384] * 4,
        in_index=[0, 1, 2, 3],
        channels=64,
        num_classes=19,
        norm_cfg=dict(type="BN"),
    ),
)
