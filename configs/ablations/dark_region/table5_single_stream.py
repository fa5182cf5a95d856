# Table 5: one global context network, on the whole image.
_base_ = "table3_context_only.py"
