"""The model card of an exported model, in the form that the Hugging Face Hub shows."""

from mmseg_svl.apis.model_spec import FROZEN_TYPES, ModelSpec
from mmseg_svl.store.terms import terms_section

_CARD = """\
---
library_name: mmseg_svl
pipeline_tag: image-segmentation
tags:
- shadow-detection
---

# Shadow detector

`{head}` on {backbone}, at {width}×{height} pixels, {crf} the CRF.

    mmseg-svl predict photo.jpg --out masks --model PATH_OR_HUB_ID

## Training

{training}

## Terms

{terms}
"""


def model_card(spec: ModelSpec, training: str, inherited_terms: str | None = None) -> str:
    frozen = spec.model["backbone"]["type"] in FROZEN_TYPES
    return _CARD.format(
        head=spec.model["decode_head"]["type"],
        backbone="the frozen ViT that `model.json` names" if frozen else "a trained backbone",
        height=spec.preprocessing.size[0],
        width=spec.preprocessing.size[1],
        crf="with" if spec.postprocessing.crf else "without",
        training=training,
        terms=terms_section(inherited_terms),
    )
