# Another input size. mmengine copies a pipeline to where it is used, so a child restates it in each place.
_base_ = "../configs/svl_open.py"
resize = dict(_base_.resize, size=392)
train_pipeline = [*_base_.load, dict(resize, mask_interpolation="nearest"), _base_.flip, _base_.pack_for_training]
test_pipeline = [*_base_.load, resize, _base_.pack]
tta_pipeline = [*_base_.load, resize, _base_.pack_both_flips]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
