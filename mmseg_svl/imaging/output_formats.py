"""What `predict --save` can write. It lies here so that every reader of folders can pass over the side folders."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from mmseg_svl.imaging.images import encode_image
from mmseg_svl.imaging.result import ShadowResult


class OutputFormat(NamedTuple):
    about: str
    folder: str  # only masks have none, so that an output folder can be read as a folder of masks
    suffix: str
    content: Callable[..., Any]  # of a result and, if it has `head_maps`, of one map's name
    head_maps: str = ""  # a pattern for the head's own maps, each of which gets a file

    def for_each_map(self, names: Iterable[str]) -> list["OutputFormat"]:
        matching = (name for name in names if re.fullmatch(self.head_maps, name))
        return [
            OutputFormat(self.about, self.folder, self.suffix.format(x), partial(self.content, name=x))
            for x in matching
        ]

    def place(self, mask: str) -> str:
        """Its path in the output folder, from the mask's."""
        return f"{self.folder}/{mask.removesuffix('.png')}{self.suffix}".removeprefix("/")

    def write(self, result: ShadowResult) -> bytes:
        return encode_image(self.content(result), self.suffix[self.suffix.rindex(".") :])


OUTPUT_FORMATS = {
    "mask": OutputFormat("255 for shadow, otherwise 0", "", ".png", lambda result: result.mask),
    "prob": OutputFormat("the probability in 8 bits", "_probability", ".png", lambda result: result.levels),
    "overlay": OutputFormat("the photograph with its shadows tinted", "_overlay", ".jpg", ShadowResult.overlay),
    "dark": OutputFormat(
        "a dark-region model's regions", "_dark_regions", ".png", lambda result, name: result.dark_regions, "dark"
    ),
    "maps": OutputFormat("the head's own maps", "_maps", ".{}.png", ShadowResult.map_levels, r"\w+"),
}
