# Table 4: the global context network alone, with parallel fusion.
_base_ = "table3_context_only.py"
model = dict(decode_head=dict(context=dict(type="ParallelContext")))
