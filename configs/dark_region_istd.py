_base_ = "dark_region_sbu.py"
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(type="ISTDDataset"))
