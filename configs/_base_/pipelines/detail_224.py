_base_ = "steps.py"
resize = dict(type="PillowResize", size=224, interpolation="bicubic")
views = dict(type="ShadowViews", views=6, distractors=0.25, negatives=0.08, lit_crops=0.1)
train_pipeline = [*_base_.load, views, dict(resize, mask_interpolation="bilinear"), _base_.pack_for_training]
test_pipeline = [*_base_.load, resize, _base_.pack]
tta_pipeline = [*_base_.load, resize, _base_.pack_both_flips]
