_base_ = "steps.py"
resize = dict(type="PillowResize", size=280, interpolation="bicubic")
train_pipeline = [*_base_.load, dict(resize, mask_interpolation="nearest"), _base_.flip, _base_.pack_for_training]
test_pipeline = [*_base_.load, resize, _base_.pack]
tta_pipeline = [*_base_.load, resize, _base_.pack_both_flips]
