# SVL on SBU, as the paper specifies it.
_base_ = ["_base_/models/svl.py", "_base_/pipelines/svl.py", "_base_/runs/sbu.py"]
model = dict(data_preprocessor=dict(input_size=512))
train_dataloader = dict(batch_size=16, dataset=dict(pipeline=_base_.train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
