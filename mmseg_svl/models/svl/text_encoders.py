"""Frozen text encoders. Each is loaded for one call, and gives one row for each prompt."""

import torch
from torch import Tensor

from mmseg_svl.models.loading import quiet_transformers
from mmseg_svl.store.hub import download_folder, fetching, hub_options
from mmseg_svl.utils.errors import UserError


def _open_clip(name: str, pretrained: str | None, prompts: list[str]) -> Tensor:
    import open_clip

    # open_clip only warns, and gives other embeddings.
    if open_clip.get_pretrained_cfg(name, pretrained or "").get("quick_gelu") and not name.endswith("-quickgelu"):
        raise UserError(f"The {pretrained} weights need QuickGELU. Name the text encoder '{name}-quickgelu'.")
    with fetching(f"{name} {pretrained or ''}".strip()):
        model = open_clip.create_model(name, pretrained, require_pretrained=True, cache_dir=download_folder()).eval()
        tokenizer = open_clip.get_tokenizer(name)
    return model.encode_text(tokenizer(prompts))


def _transformers(name: str, prompts: list[str]) -> Tensor:
    from transformers import AutoModel, AutoTokenizer

    with fetching(name), quiet_transformers():
        source = hub_options(name)
        model, report = AutoModel.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, adapter_kwargs=dict(source), **source
        )
        tokenizer = AutoTokenizer.from_pretrained(name, **source)
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        raise UserError(f"{name} lacks weights, such as {min(missing)}.")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(prompts, padding=True, return_tensors="pt")
    if hasattr(model, "get_text_features"):  # CLIP and its kin have a pooling and a projection of their own
        return model.get_text_features(**batch).pooler_output
    states = (model.get_encoder() if model.config.is_encoder_decoder else model)(**batch).last_hidden_state
    present = batch["attention_mask"].unsqueeze(-1)
    return (states * present).sum(1) / present.sum(1)


def encode_prompts(library: str, name: str, pretrained: str | None, prompts: list[str]) -> Tensor:
    # Building a model draws random numbers. A run must not depend on whether its vector was cached.
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        if library == "open_clip":
            return _open_clip(name, pretrained, prompts)
        if library == "transformers":
            return _transformers(name, prompts)
    raise UserError(f"The text library is 'open_clip' or 'transformers', not {library!r}.")
