_base_ = "svl_detail_sbu.py"
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(type="ISTDDataset"))
