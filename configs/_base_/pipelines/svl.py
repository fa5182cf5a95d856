_base_ = "steps.py"
resize_both = dict(_base_.resize, mask_interpolation="nearest")
train_pipeline = [*_base_.load, resize_both, _base_.flip, _base_.pack_for_training]
