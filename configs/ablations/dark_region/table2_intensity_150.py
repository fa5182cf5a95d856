# Table 2: the dark regions are the pixels of intensity under 150.
_base_ = "../../dark_region_sbu.py"
model = dict(decode_head=dict(recommender=dict(type="IntensityThreshold", threshold=150)))
