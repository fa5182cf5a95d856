# Table 2, row 6: the whole model.
_base_ = "../../svl_sbu.py"
model = dict(test_cfg=dict(crf=True))
