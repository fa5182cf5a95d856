_base_ = "steps.py"
views = dict(type="ShadowViews", views=6, distractors=0.25, negatives=0.08, lit_crops=0.1)
resize_both = dict(_base_.resize, mask_interpolation="bilinear")
train_pipeline = [*_base_.load, views, resize_both, _base_.pack_for_training]
