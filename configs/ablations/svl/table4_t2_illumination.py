# Table 4, T2: illumination, with no shadow. The paper prints no prompts, so these are ours.
_base_ = "table4_t0_shadow.py"
phrases = [
    "a scene in even light",
    "a surface lit by the sun",
    "a bright, well-lit place",
    "light falling on the ground",
    "a scene with changing illumination",
]
model = dict(decode_head=dict(consistency=dict(text=dict(phrases=phrases))))
