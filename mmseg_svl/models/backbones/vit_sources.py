"""DINOv3 and DINOv2 from transformers, from timm, or from Meta's own file, behind one interface."""

import json
from collections.abc import Sequence
from pathlib import Path

import timm
import torch
from timm.models.eva import checkpoint_filter_fn
from torch import Tensor, nn

from mmseg_svl.models.features import IMAGENET_MEAN, IMAGENET_STD
from mmseg_svl.models.loading import quiet_transformers, read_tensors
from mmseg_svl.store.hub import fetching, hub_options
from mmseg_svl.utils.errors import UserError, first_line

_SATELLITE = (0.430, 0.411, 0.296), (0.213, 0.156, 0.143)
_META_SIZES = {384: "small", 768: "base", 1024: "large", 1280: "huge"}


class ViT(nn.Module):
    """A ViT without the blocks after the last one used. Calling it gives raw block outputs, B×tokens×D."""

    patch_size: int
    width: int
    mean: Sequence[float]
    std: Sequence[float]
    revision: str | None = None  # its commit on the Hub
    settings: str  # what shapes the output besides the weights

    def blocks(self) -> nn.ModuleList:
        raise NotImplementedError

    def parts(self) -> list[list[Tensor]]:
        """The weights that the output depends on: the embeddings', then each block's."""
        raise NotImplementedError


def _check_depth(depth: int, available: int, name: str) -> None:
    if depth > available:
        raise UserError(f"{name} has blocks 0 to {available - 1}, but out_indices asks for block {depth - 1}.")


class TransformersViT(ViT):
    def __init__(self, name: str, depth: int, source: dict) -> None:
        super().__init__()
        from transformers import AutoConfig, AutoModel
        from transformers.utils import cached_file

        with fetching(name), quiet_transformers():
            config = AutoConfig.from_pretrained(name, trust_remote_code=False, **source)
            if config.model_type not in ("dinov3_vit", "dinov2", "dinov2_with_registers"):
                raise UserError(f"{name} is a {config.model_type} model, not a DINOv3 or DINOv2 ViT.")
            _check_depth(depth, config.num_hidden_layers, name)
            # The name may come from a stranger: no pickle, no remote code, and no attention kernel from the Hub.
            safely = {"use_safetensors": True, "trust_remote_code": False, "attn_implementation": "sdpa"}
            # With peft installed, transformers looks for an adapter, in a cache and at a revision of its own.
            self.net, report = AutoModel.from_pretrained(
                name, dtype=torch.float32, output_loading_info=True, adapter_kwargs=dict(source), **safely, **source
            )
            if report["missing_keys"]:
                raise UserError(f"{name} lacks weights, such as {min(report['missing_keys'])}.")
            file = cached_file(name, "preprocessor_config.json", _raise_exceptions_for_missing_entries=False, **source)
            processor = json.loads(Path(file).read_bytes()) if file else {}
        if not processor and "sat493m" in name:
            raise UserError(f"{name} needs its preprocessor_config.json: satellite weights have their own mean.")
        self.mean, self.std = processor.get("image_mean", IMAGENET_MEAN), processor.get("image_std", IMAGENET_STD)
        self.patch_size, self.width, self.settings = config.patch_size, config.hidden_size, config.to_json_string()
        del self.blocks()[depth:]

    def blocks(self) -> nn.ModuleList:
        # By type, since the names of the modules change between releases.
        return next(module for module in self.net.modules() if isinstance(module, nn.ModuleList))

    def parts(self) -> list[list[Tensor]]:
        embeddings = [value for key, value in self.net.embeddings.named_parameters() if key != "mask_token"]
        return [embeddings, *(list(block.parameters()) for block in self.blocks())]

    def forward(self, pixels: Tensor, indices: Sequence[int]) -> list[Tensor]:
        # hidden_states[k + 1] is block k, before the final norm.
        states = self.net(pixel_values=pixels, output_hidden_states=True).hidden_states
        return [states[index + 1] for index in indices]


class TimmViT(ViT):
    def __init__(self, net: nn.Module, name: str, depth: int) -> None:
        super().__init__()
        _check_depth(depth, len(net.blocks), name)
        net.prune_intermediate_layers([depth - 1], prune_norm=True)
        self.net, self.patch_size, self.width = net, net.patch_embed.patch_size[0], net.embed_dim
        self.mean, self.std = net.pretrained_cfg["mean"], net.pretrained_cfg["std"]
        self.settings = f"{net.pretrained_cfg['architecture']} {net.blocks[0].attn.num_heads} {net}"

    def blocks(self) -> nn.ModuleList:
        return self.net.blocks

    def parts(self) -> list[list[Tensor]]:
        embeddings = [value for key, value in self.net.named_parameters() if not key.startswith("blocks.")]
        return [embeddings, *(list(block.parameters()) for block in self.net.blocks)]

    def forward(self, pixels: Tensor, indices: Sequence[int]) -> list[Tensor]:
        ordered = sorted(set(indices))
        outputs = self.net.forward_intermediates(
            pixels, ordered, return_prefix_tokens=True, output_fmt="NLC", intermediates_only=True
        )
        return [torch.cat(outputs[ordered.index(index)][::-1], dim=1) for index in indices]


def _from_timm(source: str, name: str, depth: int, cache_dir: str | None = None) -> ViT:
    with fetching(name):
        net = timm.create_model(source, pretrained=True, dynamic_img_size=True, cache_dir=cache_dir)
    return TimmViT(net, name, depth)


def _from_meta(path: str, depth: int) -> ViT:
    """Meta's file has no metadata, so the variant is told from its tensors."""
    state = read_tensors(path)
    if "storage_tokens" not in state or state["storage_tokens"].shape[-1] not in _META_SIZES:
        raise UserError(f"{path} is not one of Meta's DINOv3 ViT files.")
    size = _META_SIZES[state["storage_tokens"].shape[-1]] + ("_plus" if "blocks.0.mlp.w3.weight" in state else "")
    blocks = len({key.split(".")[1] for key in state if key.startswith("blocks.")})
    # Only the _qkvb variants keep the attention's biases.
    net = timm.create_model(f"vit_{size}_patch16_dinov3_qkvb", depth=blocks)
    try:
        net.load_state_dict(checkpoint_filter_fn(state, net))
    except RuntimeError as error:
        raise UserError(f"{path} doesn't fit DINOv3 ViT-{size}: {first_line(error)}") from error
    vit = TimmViT(net, path, depth)
    # Of these sizes, only the satellite model has a separate norm for local crops.
    vit.mean, vit.std = _SATELLITE if "local_cls_norm.weight" in state else (IMAGENET_MEAN, IMAGENET_STD)
    return vit


def load_vit(name: str, depth: int, revision: str | None = None) -> ViT:
    if name.endswith((".pth", ".pt")):
        return _from_meta(name, depth)
    config = Path(name, "config.json")
    with fetching(name):
        is_timm_folder = config.is_file() and "architecture" in json.loads(config.read_bytes())
        source = hub_options(name, revision)
    if is_timm_folder:
        return _from_timm(f"local-dir:{name}", name, depth)
    if name.startswith("timm/") and source:
        vit = _from_timm(f"hf-hub:{name}@{source['revision'] or 'main'}", name, depth, source["cache_dir"])
    else:
        vit = TransformersViT(name, depth, source)
    vit.revision = hub_options(name, revision).get("revision")
    return vit
