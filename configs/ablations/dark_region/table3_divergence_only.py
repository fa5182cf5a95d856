# Table 3: only the difference branch.
_base_ = "../../dark_region_sbu.py"
model = dict(decode_head=dict(analysis=dict(type="DivergenceOnly")))
