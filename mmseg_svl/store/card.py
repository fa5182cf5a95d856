"""A model's card, as the Hugging Face Hub shows it. Its terms pass to every model that is made from that one."""

import re

from mmseg_svl.store.spec import FROZEN_TYPES, ModelSpec

_SECTION = re.compile(r"^#+ [^\n]*\b(?:terms|licen[cs]e)\b[^\n]*\n(.*?)(?=^#+ |\Z)", re.I | re.M | re.S)
_INTRODUCTION = "It was made from another model, whose terms also apply:"
_GENERAL = (
    "The terms of the training data and of the backbone's weights apply to this model. An ONNX file in this folder "
    "holds\nthe backbone's weights too."
)
# Cards of release 0.1.0 say only this much.
_UNNAMED_PARENT = "from another model, whose terms also apply,"
_CARD = """\
---
library_name: mmseg_svl
pipeline_tag: image-segmentation
tags:
- shadow-detection
---

# Shadow detector

`{head}` on {backbone}, at {limit}{width}×{height} pixels, {crf} the CRF.

    mmseg-svl predict photo.jpg --out masks --model PATH_OR_HUB_ID

## Training

{training}

## Terms

{terms}
"""


def terms_in(card: str) -> str:
    """What a card says under its headings about terms or a licence, beyond what every card says."""
    card = card.replace("\r\n", "\n")
    licence = re.findall(r"^license(?:_name)?: .*", card, re.M)
    text = "\n\n".join([*licence, *_SECTION.findall(card)]).replace(_GENERAL, "").replace(_INTRODUCTION, "")
    if _UNNAMED_PARENT in card:
        text += "\n\nIt descends from a model that its card doesn't name. The bundled one is for research only."
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"^> ?", "", text, flags=re.M)).strip()


def _terms_section(inherited: str | None) -> str:
    if not inherited:
        return _GENERAL
    quoted = "\n".join(f"> {line}".rstrip() for line in inherited.splitlines())
    return f"{_GENERAL}\n\n{_INTRODUCTION}\n\n{quoted}"


def model_card(spec: ModelSpec, training: str, inherited_terms: str | None = None) -> str:
    frozen = spec.model["backbone"]["type"] in FROZEN_TYPES
    return _CARD.format(
        head=spec.model["decode_head"]["type"],
        backbone="the frozen ViT that `model.json` names" if frozen else "a trained backbone",
        limit="" if spec.preprocessing.fit == "stretch" else "up to ",
        height=spec.preprocessing.size[0],
        width=spec.preprocessing.size[1],
        crf="with" if spec.postprocessing.crf else "without",
        training=training,
        terms=_terms_section(inherited_terms),
    )
