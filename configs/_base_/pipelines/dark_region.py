_base_ = "steps.py"
resize = dict(_base_.resize, interpolation="bilinear")
resize_both = dict(resize, mask_interpolation="bilinear")
train_pipeline = [*_base_.load, resize_both, _base_.flip, _base_.pack_for_training]
test_pipeline = [*_base_.load, resize, _base_.pack]
tta_pipeline = [*_base_.load, resize, _base_.pack_both_flips]
