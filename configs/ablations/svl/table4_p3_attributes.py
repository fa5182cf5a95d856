# Table 4, P3: attributes. The paper prints no prompts, so these are ours.
_base_ = "table4_t0_shadow.py"
phrases = [
    "a darker region with the same texture as its surroundings",
    "a dim, bluish patch with soft edges",
    "a flat dark shape attached to an object",
    "a low-contrast area of reduced brightness",
    "an elongated dark outline on the ground",
]
model = dict(decode_head=dict(consistency=dict(text=dict(phrases=phrases))))
