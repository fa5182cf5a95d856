# Table 3: no DASA and no DRR.
_base_ = "../../dark_region_sbu.py"
model = dict(decode_head=dict(recommender=None, analysis=dict(type="ContextOnly")))
