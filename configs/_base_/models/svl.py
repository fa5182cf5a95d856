_base_ = "segmentor.py"
model = dict(
    # Block 2 is the skip.
    backbone=dict(type="DINOv3", name="facebook/dinov3-vitl16-pretrain-lvd1689m", out_indices=(2, 5, 11, 17, 23)),
    decode_head=dict(
        type="SVLHead",
        in_channels=[1024] * 5,
        consistency=dict(
            type="SVLConsistency",
            text=dict(
                type="TextReference", library="open_clip", name="ViT-L-14-336-quickgelu", pretrained="openai", width=768
            ),
        ),
        loss_decode=dict(type="WeightedBCELoss"),
        loss_ratio=dict(type="ShadowRatioLoss", kappa=0.5, delta=0.05, loss_weight=0.25),
        auxiliary_weight=dict(type="LinearDecay", start=1.0, final=0.0),
    ),
)
