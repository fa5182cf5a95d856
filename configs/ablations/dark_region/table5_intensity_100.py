# Table 5: two streams, split at an intensity of 100.
_base_ = "table5_drr.py"
model = dict(decode_head=dict(recommender=dict(type="IntensityThreshold", threshold=100)))
