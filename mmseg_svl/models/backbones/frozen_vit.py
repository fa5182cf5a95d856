"""The frozen image encoder (SVL, equation 1)."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NoReturn

import torch
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_svl.models.backbones.tuning import merge_adapters, tune_blocks
from mmseg_svl.models.backbones.vit_sources import ViT, load_vit
from mmseg_svl.models.fast_layers import faster, replace_layers
from mmseg_svl.models.features import IMAGENET_MEAN, IMAGENET_STD, Features, per_channel, unnormalise
from mmseg_svl.models.layers import resize_to
from mmseg_svl.utils.errors import UserError

_MAX_RANK = 256
Encoder = Callable[[Tensor], list[Tensor]]


def _fingerprint(vit: ViT) -> Tensor:
    """A hash that is the same for the same weights in any of the three formats.

    The formats split and order a block's tensors differently, so each block is reduced to the sum of its bits.
    """
    sums = [sum(int(weight.numpy().view("int32").sum(dtype="int64")) for weight in part) for part in vit.parts()]
    return torch.tensor(list(hashlib.sha256(repr(sums).encode()).digest()), dtype=torch.uint8)


@MODELS.register_module(name=["FrozenViT", "DINOv3"])
class FrozenViT(BaseModule):
    """A DINOv3 or DINOv2, frozen but for the blocks that you tune.

    It returns raw block outputs as maps, with their CLS tokens and without registers.
    The input has ImageNet normalisation, and is converted if the weights were trained with another.

    Args:
        name: A transformers Hub id or folder, a `timm/…` id or folder, or Meta's DINOv3 `.pth`.
        out_indices: Blocks to return, counted from 0. Later blocks are dropped.
        precision: `"float32"`, `"bfloat16"`, or `"auto"`: bfloat16 on a GPU that has it, and under `--amp`.
        compile: Compile the ViT with `torch.compile`, which pays on long GPU jobs.
        allow_partial: Accept a checkpoint that was trained on another backbone.
        revision: A commit on the Hub. The default is the one that is cached, or else the latest.
        tuned_blocks: How many of the last blocks learn. The default is all with `lora_rank`, and otherwise none.
        lora_rank: They learn through adapters of this rank on each linear layer, in place of in full.
        frozen: Load what those blocks have learned, and train them no further. The feature cache then serves them.
    """

    fingerprint: Tensor
    vit: ViT

    def __init__(
        self,
        name: str,
        out_indices: Sequence[int],
        precision: str = "auto",
        compile: bool = False,
        allow_partial: bool = False,
        revision: str | None = None,
        tuned_blocks: int | None = None,
        lora_rank: int | None = None,
        frozen: bool = False,
    ) -> None:
        super().__init__()
        if precision not in ("auto", "float32", "bfloat16"):
            raise UserError(f"precision is 'auto', 'float32' or 'bfloat16', not {precision!r}. float16 overflows.")
        if min(out_indices, default=-1) < 0:
            raise UserError(f"out_indices counts blocks from 0, so {list(out_indices)} is not valid.")
        self.name, self.out_indices, self.precision = os.path.expanduser(name), tuple(out_indices), precision
        self.allow_partial = allow_partial
        depth = max(out_indices) + 1
        count = (depth if lora_rank else 0) if tuned_blocks is None else tuned_blocks
        if not (bool(lora_rank) <= count <= depth and 0 <= (lora_rank or 0) <= _MAX_RANK):
            raise UserError(f"tuned_blocks is 1 to the {depth} blocks in use, and lora_rank at most {_MAX_RANK}.")
        vit = load_vit(self.name, depth, revision).eval().requires_grad_(False)
        replace_layers(vit, faster)
        # Outside _modules, it stays out of state_dict(), train(), init_weights() and the optimiser.
        object.__setattr__(self, "vit", vit)
        self.register_buffer("fingerprint", _fingerprint(vit))
        self.tuned = tune_blocks(vit.blocks(), count, lora_rank or 0).requires_grad_(not frozen)
        self.learns = bool(count) and not frozen
        if compile:
            vit.compile()
        self.cache: Callable[[Tensor, Encoder, torch.dtype], list[Tensor]] | None = None

    def refuse_tuning(self, fix: str = "") -> NoReturn:
        raise UserError(f"FrozenViT can't be unfrozen that way. Set its lora_rank or tuned_blocks. {fix}".strip())

    def requires_grad_(self, requires_grad: bool = True) -> "FrozenViT":
        return self.refuse_tuning() if requires_grad and not self.learns else super().requires_grad_(requires_grad)

    def settle(self) -> None:
        """Make what was learned part of the ViT. It can then only predict."""
        merge_adapters(self.vit)
        self.tuned, self.learns = nn.ModuleDict(), False
        self.vit.requires_grad_(False)

    def _apply(self, function: Callable, recurse: bool = True) -> "FrozenViT":
        self.vit._apply(function)
        return super()._apply(function, recurse)

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        saved = state_dict.get(prefix + "fingerprint")
        if not self.allow_partial and (saved is None or not torch.equal(saved.cpu(), self.fingerprint.cpu())):
            raise UserError(
                f"These weights were trained on another backbone than {self.name} up to block "
                f"{max(self.out_indices)}. Name the backbone that they were trained on."
            )
        # With none stored, tuning starts at the pretrained weights, which are what the head was trained on.
        own = {key: x.shape for key, x in self.tuned.state_dict(prefix=prefix + "tuned.").items()}
        stored = {key: x.shape for key, x in state_dict.items() if key.startswith(prefix + "tuned.")}
        if stored and stored != own and not self.allow_partial:
            raise UserError(
                "These weights have a tuned backbone. Use their lora_rank and tuned_blocks, and its format."
            )

    def identity(self) -> str:
        """A hash of everything that the tokens depend on, but for the input and the precision."""
        digest = hashlib.sha256(repr((self.vit.settings, self.vit.mean, self.vit.std, self.out_indices)).encode())
        for weight in self.vit.parameters():
            digest.update(weight.float().cpu().contiguous().numpy())
        return digest.hexdigest()

    def _dtype(self, pixels: Tensor) -> torch.dtype:
        if self.precision != "auto":
            return getattr(torch, self.precision)
        if pixels.is_cuda:
            return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
        return torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32

    def _encode(self, pixels: Tensor) -> list[Tensor]:
        """For each block, B×(1 + patches)×D, with the CLS token first."""
        patches = pixels.shape[2] * pixels.shape[3] // self.vit.patch_size**2
        if (tuple(self.vit.mean), tuple(self.vit.std)) != (IMAGENET_MEAN, IMAGENET_STD):
            pixels = (unnormalise(pixels) - per_channel(self.vit.mean, pixels)) / per_channel(self.vit.std, pixels)
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self._dtype(pixels) == torch.bfloat16):
            blocks = self.vit(pixels, self.out_indices)
        return [torch.cat([tokens[:, :1], tokens[:, -patches:]], dim=1).float() for tokens in blocks]

    def forward(self, pixels: Tensor) -> Features:
        if self.training and {x for x in self.vit.parameters() if x.requires_grad} - {*self.tuned.parameters()}:
            self.refuse_tuning()
        patch = self.vit.patch_size
        grid = [max(1, round(side / patch)) for side in pixels.shape[2:]]
        with nullcontext() if self.learns else torch.no_grad():
            # The ViT would cut off a remainder, which shifts the map against the mask.
            whole_patches = resize_to(pixels, [side * patch for side in grid])
            if self.cache is not None and self.training:
                blocks = self.cache(whole_patches, self._encode, self._dtype(pixels))
            else:
                blocks = self._encode(whole_patches)
        maps = (tokens[:, 1:].unflatten(1, grid).permute(0, 3, 1, 2) for tokens in blocks)
        return Features.of(maps, pixels, cls=(tokens[:, 0] for tokens in blocks))
