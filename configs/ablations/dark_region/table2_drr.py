# Table 2: the whole model.
_base_ = "../../dark_region_sbu.py"
