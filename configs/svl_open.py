# SVL on openly licensed weights, small enough for a laptop.
_base_ = [
    "_base_/models/svl.py",
    "_base_/pipelines/svl_280.py",
    "_base_/datasets/shadows.py",
    "_base_/schedules/adamw.py",
    "_base_/open_runtime.py",
]
train_dataloader = dict(batch_size=8, dataset=dict(pipeline=_base_.train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
model = dict(
    backbone=dict(type="FrozenViT", name="facebook/dinov2-small", out_indices=(1, 2, 5, 8, 11)),
    decode_head=dict(
        in_channels=[384] * 5,
        consistency=dict(
            text=dict(library="transformers", name="sentence-transformers/all-MiniLM-L6-v2", pretrained=None, width=384)
        ),
    ),
    test_cfg=dict(crf=False),
)
