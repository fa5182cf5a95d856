# Table 2, row 4: both maps, with no ratio loss.
_base_ = "table2_5_ratio.py"
model = dict(decode_head=dict(loss_ratio=None))
