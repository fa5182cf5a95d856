# Table 2, row 2: the patch–CLS map alone.
_base_ = "table2_4_both.py"
model = dict(decode_head=dict(consistency=dict(maps=["global"])))
