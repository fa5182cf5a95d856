_base_ = "steps.py"
resize = dict(type="PillowResize", size=280, interpolation="bicubic")
views = dict(type="ShadowViews", views=2, negatives=0.08)  # more views pay only in a longer run
train_pipeline = [*_base_.load, views, dict(resize, mask_interpolation="bilinear"), _base_.pack_for_training]
test_pipeline = [*_base_.load, resize, _base_.pack]
tta_pipeline = [*_base_.load, resize, _base_.pack_both_flips]
