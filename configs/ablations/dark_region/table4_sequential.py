# Table 4: the global context network alone, with sequential fusion.
_base_ = "table3_context_only.py"
