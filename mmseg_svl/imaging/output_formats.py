"""What `predict --save` can write. It lies here so that every reader of folders can pass over the side folders."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mmseg_svl.imaging.images import encode_image
from mmseg_svl.imaging.result import ShadowResult


class OutputFormat(NamedTuple):
    about: str
    folder: str  # only masks have none, so that an output folder can be read as a folder of masks
    suffix: str
    content: Callable[[ShadowResult], Any]
    head_map: str | None = None  # the one of the head's own maps that it needs

    def place(self, mask: str) -> str:
        """Its path in the output folder, from the mask's."""
        return f"{self.folder}/{mask.removesuffix('.png')}{self.suffix}".removeprefix("/")

    def write(self, result: ShadowResult) -> bytes:
        return encode_image(self.content(result), self.suffix)


OUTPUT_FORMATS = {
    "mask": OutputFormat("255 for shadow, otherwise 0", "", ".png", lambda result: result.mask),
    "prob": OutputFormat("the probability in 8 bits", "_probability", ".png", lambda result: result.levels),
    "overlay": OutputFormat("the photograph with its shadows tinted", "_overlay", ".jpg", ShadowResult.overlay),
    "dark": OutputFormat("a dark-region model's regions", "_dark_regions", ".png", lambda x: x.dark_regions, "dark"),
}
