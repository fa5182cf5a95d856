# Table 4, T1: dark regions. The paper prints no prompts, so these are ours.
_base_ = "table4_t0_shadow.py"
phrases = [
    "a scene with dark regions",
    "a black surface",
    "a dark object",
    "an area of low brightness",
    "a dark patch on the ground",
]
model = dict(decode_head=dict(consistency=dict(text=dict(phrases=phrases))))
