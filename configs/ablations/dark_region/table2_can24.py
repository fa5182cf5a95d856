# Table 2: a context aggregation network recommends the regions.
_base_ = "../../dark_region_sbu.py"
model = dict(decode_head=dict(recommender=dict(type="CAN24")))
