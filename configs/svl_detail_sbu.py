# The project's own head on SVL's backbone. Its settings were chosen on DINOv2.
_base_ = [
    "_base_/models/svl_detail.py",
    "_base_/pipelines/detail.py",
    "_base_/datasets/sbu.py",
    "_base_/schedules/adamw.py",
    "_base_/default_runtime.py",
]
model = dict(data_preprocessor=dict(input_size=512))
train_dataloader = dict(batch_size=16, dataset=dict(pipeline=_base_.train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
train_cfg = dict(max_iters=10000, val_interval=2500)
