"""Write docs/reference.md from the parsers and the docstrings. A test fails while that page is out of date."""

import argparse
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mmseg_svl  # noqa: F401

# isort: split
from mmseg import registry

from mmseg_svl.cli import launch
from mmseg_svl.cli.main import _parser
from mmseg_svl.imaging.postprocess import PostProcessing
from mmseg_svl.store.schema import _parameters

PAGE = Path(__file__).parents[1] / "docs/reference.md"
_KINDS = {
    "Models and losses": [registry.MODELS],
    "Data sets": [registry.DATASETS],
    "Transforms": [registry.TRANSFORMS],
    "Evaluation and training": [
        *(registry.METRICS, registry.RUNNERS, registry.LOOPS, registry.HOOKS),
        *(registry.DATA_SAMPLERS, registry.OPTIM_WRAPPERS),
    ],
}
_TOP = """\
# Reference

`tools/write_reference.py` writes this page from the code. It lists every command's flags, and then the keys that each
of our parts takes in a config. The keys that a part inherits from mmseg or mmengine are in their manuals.
"""


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def _flags(name: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    yield f"\n### `{name}`\n\n{parser.description}"
    for index, action in enumerate(parser._actions[1:]):
        yield from () if index else ("\n| Argument | Meaning |", "|---|---|")
        value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
        spelling = " ".join([", ".join(action.option_strings), "" if action.nargs == 0 else str(value)]).strip()
        is_required = action.required and action.option_strings
        yield _row(f"`{spelling}`", (action.help or "").replace("%%", "%") + (" (required)" if is_required else ""))


def _meanings(kind: type) -> dict[str, str]:
    """From the `Args` of its docstring and of its bases'."""
    sections = ((inspect.cleandoc(base.__doc__ or "")).partition("Args:")[2] for base in _our_bases(kind)[::-1])
    return {name: text for x in sections for name, text in re.findall(r"(?m)^    (\w+): (.*(?:\n        .*)*)", x)}


def _our_bases(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if base.__module__.startswith("mmseg_svl.")]


def _default(value: Any) -> str:
    return "Required" if value is inspect.Parameter.empty else f"`{value!r}`" if len(repr(value)) < 40 else "Ours"


def _keys(name: str, kind: type) -> Iterator[str]:
    yield f"\n### {name}\n\n{inspect.cleandoc(kind.__doc__ or '').partition('Args:')[0].strip()}"
    constructors = (vars(base)["__init__"] for base in _our_bases(kind)[::-1] if "__init__" in vars(base))
    ours = {key: x for function in constructors for key, x in inspect.signature(function).parameters.items()}
    taken = [key for key in _parameters(kind) if key in ours]
    yield from ("\n| Key | Default | Meaning |", "|---|---|---|") if taken else ()
    for key in taken:
        yield _row(f"`{key}`", _default(ours[key].default), _meanings(kind).get(key, ""))


def _lines() -> Iterator[str]:
    yield _TOP + "\n## Commands"
    (commands,) = (action for action in _parser()._actions if isinstance(action, argparse._SubParsersAction))
    parsers = {f"mmseg-svl {name}": parser for name, parser in commands.choices.items()}
    for name, parser in (
        parsers | {"tools/train.py": launch.train_parser(), "tools/test.py": launch.test_parser()}
    ).items():
        yield from _flags(name, parser)
    for title, registries in _KINDS.items():
        yield f"\n## {title}"
        parts = {name: kind for own in registries for name, kind in own.module_dict.items() if kind in _our_bases(kind)}
        for kind in sorted(set(parts.values()), key=lambda kind: (kind.__module__, kind.__name__)):
            yield from _keys(", ".join(f"`{name}`" for name in parts if parts[name] is kind), kind)
    yield "\n## Post-processing"
    yield from _keys("`model.test_cfg`", PostProcessing)


def reference() -> str:
    return "\n".join(_lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
