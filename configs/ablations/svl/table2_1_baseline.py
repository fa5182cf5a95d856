# Table 2, row 1: a learned linear score in place of the two maps.
_base_ = "table2_4_both.py"
model = dict(decode_head=dict(consistency=dict(_delete_=True, type="LinearScore")))
