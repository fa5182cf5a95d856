_base_ = "loaders.py"
train_dataloader = dict(dataset=dict(type="SBUDataset", split="train"))
val_dataloader = test_dataloader = dict(dataset=dict(type="SBUDataset", split="test"))
