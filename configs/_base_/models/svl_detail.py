_base_ = "segmentor.py"
model = dict(
    # The last quarter of the blocks adds time and no accuracy (measured on DINOv2).
    backbone=dict(type="DINOv3", name="facebook/dinov3-vitl16-pretrain-lvd1689m", out_indices=(3, 7, 11, 17)),
    decode_head=dict(type="SVLDetailHead", in_channels=[1024] * 4, loss_decode=dict(type="WeightedBCELoss")),
)
