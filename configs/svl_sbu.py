# SVL on SBU, as the paper specifies it.
_base_ = [
    "_base_/models/svl.py",
    "_base_/pipelines/svl_512.py",
    "_base_/datasets/sbu.py",
    "_base_/schedules/sgd.py",
    "_base_/default_runtime.py",
]
train_dataloader = dict(batch_size=16, dataset=dict(pipeline=_base_.train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
