# Table 4, T0: the shadow prompts, which are the default.
_base_ = "table2_6_crf.py"
