# Table 3: one branch of detectors, on all the dark regions.
_base_ = "../../dark_region_sbu.py"
model = dict(decode_head=dict(analysis=dict(type="SimpleDelving")))
