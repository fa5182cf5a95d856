model = dict(
    type="ShadowSegmentor",
    data_preprocessor=dict(
        type="ShadowDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size_divisor=1,
    ),
    test_cfg=dict(mode="whole", crf=True),
)
