# Table 2, row 3: the patch–text map alone.
_base_ = "table2_4_both.py"
model = dict(decode_head=dict(consistency=dict(maps=["local"])))
