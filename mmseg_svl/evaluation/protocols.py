"""The field's definitions of BER."""

from typing import NamedTuple

from mmseg_svl.utils.errors import UserError


class Protocol(NamedTuple):
    name: str
    mask_cut: int  # a mask's pixel is shadow above this
    prediction_cut: int
    per_image: bool = False  # the mean of the images' rates, in place of the rates of pooled counts

    def describe(self) -> str:
        pooling = "mean over images" if self.per_image else "counts pooled"
        return f"{self.name} (mask > {self.mask_cut}, prediction > {self.prediction_cut}, {pooling})"


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("default", 127, 127),
        Protocol("sbu", 125, 125),
        Protocol("mtmt", 128, 128),
        Protocol("unveiling", 0, 127),
        Protocol("per-image", 127, 127, per_image=True),
    )
}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise UserError(f"The protocol is one of {', '.join(PROTOCOLS)}, not {name!r}.")
    return PROTOCOLS[name]
