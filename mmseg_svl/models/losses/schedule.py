"""The weight λ of the auxiliary losses (SVL, equation 10)."""

from mmengine.logging import MessageHub
from mmseg.registry import MODELS
from torch import nn


@MODELS.register_module()
class LinearDecay(nn.Module):
    """`start` until step `begin`, then linearly to `final` at step `end`, which defaults to the last one.

    The step is the Runner's, so it is right after a resume. Outside a Runner the weight is `start`.

    Args:
        start: The weight at first.
        final: The weight at last.
        begin: The step at which it starts to fall.
        end: The step at which it is `final`.
    """

    def __init__(self, start: float = 1.0, final: float = 0.0, begin: int = 0, end: int | None = None) -> None:
        super().__init__()
        self.start, self.final, self.begin, self.end = start, final, begin, end

    def forward(self) -> float:
        hub = MessageHub.get_current_instance()
        step, end = hub.get_info("iter"), hub.get_info("max_iters") if self.end is None else self.end
        if step is None or end is None:
            return self.start
        progress = min(max((step - self.begin) / max(end - self.begin, 1), 0), 1)
        return self.start + (self.final - self.start) * progress
