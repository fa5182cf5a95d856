# Table 4, P1: keywords. The paper prints no prompts, so these are ours.
_base_ = "table4_t0_shadow.py"
phrases = [
    "shadow",
    "shade",
    "cast shadow",
    "umbra",
    "penumbra",
]
model = dict(decode_head=dict(consistency=dict(text=dict(phrases=phrases))))
