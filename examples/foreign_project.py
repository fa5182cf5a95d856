# Stands for your own mmseg project: stock parts only, and class numbers in data/mine/{images,labels}.
default_scope = "mmseg"
pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="RandomCrop", crop_size=(224, 224)),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(
    batch_size=2,
    sampler=dict(type="InfiniteSampler"),
    dataset=dict(
        type="BaseSegDataset",
        data_root="data/mine",
        data_prefix=dict(img_path="images", seg_map_path="labels"),
        img_suffix=".png",
        pipeline=pipeline,
    ),
)
model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=(224, 224),
    ),
    test_cfg=dict(mode="whole"),
)
train_cfg = dict(type="IterBasedTrainLoop", max_iters=1000)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-3))
default_hooks = dict(checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=1000))
log_processor = dict(by_epoch=False)
