"""Terms of use, which pass from a model's card to the card of every model that is made from it."""

import re

_SECTION = re.compile(r"^#+ [^\n]*\b(?:terms|licen[cs]e)\b[^\n]*\n(.*?)(?=^#+ |\Z)", re.I | re.M | re.S)
_INTRODUCTION = "It was made from another model, whose terms also apply:"
GENERAL = (
    "The terms of the training data and of the backbone's weights apply to this model. An ONNX file in this folder "
    "holds\nthe backbone's weights too."
)
# Cards of release 0.1.0 say only this much.
_UNNAMED_PARENT = "from another model, whose terms also apply,"


def terms_in(card: str) -> str:
    """What a card says under its headings about terms or a licence, beyond what every card says."""
    card = card.replace("\r\n", "\n")
    licence = re.findall(r"^license(?:_name)?: .*", card, re.M)
    text = "\n\n".join([*licence, *_SECTION.findall(card)]).replace(GENERAL, "").replace(_INTRODUCTION, "")
    if _UNNAMED_PARENT in card:
        text += "\n\nIt descends from a model that its card doesn't name. The bundled one is for research only."
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"^> ?", "", text, flags=re.M)).strip()


def terms_section(inherited: str | None) -> str:
    if not inherited:
        return GENERAL
    quoted = "\n".join(f"> {line}".rstrip() for line in inherited.splitlines())
    return f"{GENERAL}\n\n{_INTRODUCTION}\n\n{quoted}"
