# SVL on openly licensed weights, small enough for a laptop.
_base_ = ["_base_/models/svl.py", "_base_/pipelines/svl.py", "_base_/runs/open.py"]
train_dataloader = dict(dataset=dict(pipeline=_base_.train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
model = dict(
    data_preprocessor=dict(input_size=280),
    backbone=dict(type="FrozenViT", name="facebook/dinov2-small", out_indices=(1, 2, 5, 8, 11)),
    decode_head=dict(
        in_channels=[384] * 5,
        consistency=dict(
            text=dict(library="transformers", name="sentence-transformers/all-MiniLM-L6-v2", pretrained=None, width=384)
        ),
    ),
    test_cfg=dict(crf=False),
)
