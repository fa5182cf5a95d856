# Table 2: a DRR of 16 layers.
_base_ = "../../dark_region_sbu.py"
model = dict(decode_head=dict(recommender=dict(layers=16)))
