"""The project's own prompts, in the shape of SVL's: five phrases, each set in 34 templates."""

SHADOW_PHRASES = (
    "a scene with shadows",
    "a shadow cast on the ground",
    "a surface in the shade of an object",
    "an area where the light is blocked",
    "a sunlit place crossed by a shadow",
)

_PHOTOS = (
    *("a photo", "a good photo", "a poor photo", "a close-up photo", "a cropped photo", "a blurry photo"),
    *("a sharp photo", "a low-resolution photo", "a high-resolution photo", "a wide-angle photo", "an aerial photo"),
    *("an outdoor photo", "an indoor photo", "a street photo", "a phone snapshot", "a black and white photo"),
    *("a bright photo", "a dim photo", "a high-contrast photo", "a low-contrast photo"),
    *("an overexposed photo", "an underexposed photo"),
)
_LIGHTING = (
    *("in direct sunlight", "at noon", "in the morning light", "in the late afternoon", "at sunset"),
    *("under a clear sky", "under a hazy sky", "under a lamp", "in hard light", "in soft light"),
    *("lit from the side", "lit from behind"),
)
TEMPLATES = (*(f"{photo} of {{}}." for photo in _PHOTOS), *(f"a photo of {{}}, {light}." for light in _LIGHTING))
