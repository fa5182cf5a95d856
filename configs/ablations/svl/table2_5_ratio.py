# Table 2, row 5: both maps and the ratio loss, with no CRF.
_base_ = "../../svl_sbu.py"
model = dict(test_cfg=dict(crf=False))
