# Table 4, T3: irrelevant text. The paper prints no prompts, so these are ours.
_base_ = "table4_t0_shadow.py"
phrases = [
    "a bowl of noodles",
    "a violin",
    "a tropical fish",
    "a tax form",
    "a birthday party",
]
model = dict(decode_head=dict(consistency=dict(text=dict(phrases=phrases))))
