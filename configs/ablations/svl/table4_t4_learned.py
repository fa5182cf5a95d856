# Table 4, T4: a learned token in place of the text.
_base_ = "table4_t0_shadow.py"
token = dict(_delete_=True, type="LearnedReference", width=_base_.model.decode_head.consistency.text.width)
model = dict(decode_head=dict(consistency=dict(text=token)))
