# Table 4, P2: definitions. The paper prints no prompts, so these are ours.
_base_ = "table4_t0_shadow.py"
phrases = [
    "a region that light can't reach because an object blocks it",
    "the dark shape that a body casts when it stands in the light",
    "an area that gets less light than its surroundings because of an occluder",
    "the outline of an object projected onto a surface by a light source",
    "a part of a surface that is hidden from the light source",
]
model = dict(decode_head=dict(consistency=dict(text=dict(phrases=phrases))))
