# Any pairs, in data/shadows/{train,val}/{images,masks}.
_base_ = "loaders.py"
train_dataloader = dict(
    num_workers=1,
    pin_memory=False,
    dataset=dict(type="ShadowDataset", data_root="shadows", images="train/images", masks="train/masks"),
)
val_dataloader = test_dataloader = dict(
    num_workers=0, dataset=dict(type="ShadowDataset", data_root="shadows", images="val/images", masks="val/masks")
)
