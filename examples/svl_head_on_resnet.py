# SVLHead in a foreign project, on a stock backbone that has no CLS token.
_base_ = "foreign_project.py"
custom_imports = dict(imports=["mmseg_svl"])
model = dict(
    backbone=dict(type="ResNet", depth=18),
    decode_head=dict(
        type="SVLHead",
        in_channels=[64, 128, 256, 512],
        cls_source="mean",
        stages=[64, 32, 16],  # the second level has a stride of 8
        consistency=dict(
            projection=dict(type="PerLayerProjection"),
            text=dict(
                type="TextReference", library="transformers", name="sentence-transformers/all-MiniLM-L6-v2", width=384
            ),
        ),
    ),
)
