_base_ = "segmentor.py"
model = dict(
    backbone=dict(type="FiveLevelCNN", name="resnext101_32x8d.tv_in1k"),
    decode_head=dict(
        type="DarkRegionHead",
        in_channels=[64, 256, 512, 1024, 2048],
        context=dict(type="SequentialContext"),
        recommender=dict(type="DRR"),
        analysis=dict(type="DASA"),
        loss_region=dict(type="RegionBCELoss"),
        loss_decode=dict(type="WeightedBCELoss"),
    ),
)
