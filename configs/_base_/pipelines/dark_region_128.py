_base_ = "steps.py"
resize = dict(type="PillowResize", size=128, interpolation="bilinear")
views = dict(type="ShadowViews", views=16)  # with flips alone, the backbone learns a small set by heart
train_pipeline = [*_base_.load, views, dict(resize, mask_interpolation="bilinear"), _base_.pack_for_training]
test_pipeline = [*_base_.load, resize, _base_.pack]
tta_pipeline = [*_base_.load, resize, _base_.pack_both_flips]
