# Table 5: one context network for DRR's regions, and another for the rest.
_base_ = "../../dark_region_sbu.py"
model = dict(
    backbone=dict(_delete_=True, type="WithPixels"),
    decode_head=dict(
        _delete_=True,
        type="TwoStreamHead",
        backbone=_base_.model.backbone,
        stream_channels=_base_.model.decode_head.in_channels,
        recommender=dict(type="DRR"),
    ),
)
