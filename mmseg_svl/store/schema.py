"""The schema of `model.json`: the annotated signature of each class that it describes, and ranges for sizes."""

import inspect
import math
import re
from typing import Any

import msgspec

from mmseg_svl.utils.errors import UserError

_SIZE_NAMES = re.compile(r"(^|_)(width|channels|stages|layers)$")
_MAX_SIZE = 2**14


def _parameters(kind: type) -> dict[str, inspect.Parameter]:
    """A constructor's named parameters, with those of the bases to which it hands `**options`."""
    found: dict[str, inspect.Parameter] = {}
    for base in kind.__mro__[:-1]:
        if "__init__" in vars(base):
            own = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            named = {p.name: p for p in own if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
            # A subclass may fill in what its base requires.
            found = {name: p.replace(default=None) for name, p in named.items()} | found if found else named
            if all(p.kind != p.VAR_KEYWORD for p in own):
                break
    return found


def _check_value(name: str, value: Any, annotation: Any) -> None:
    is_size = bool(_SIZE_NAMES.search(name))
    try:
        # Configs say 1 for True and 5e3 for a step. Text never passes for either.
        msgspec.convert(value, annotation, strict=is_size or not isinstance(value, int | float))
    except msgspec.ValidationError as error:
        raise UserError(f"{name} can't be {value!r:.60} ({error})") from error
    for number in value if isinstance(value, list | tuple) else [value]:
        if isinstance(number, float) and not math.isfinite(number):
            raise UserError(f"{name} can't be {number}")
        if is_size and isinstance(number, int) and not 0 < number <= _MAX_SIZE:
            raise UserError(f"{name} lies between 1 and {_MAX_SIZE}, and can't be {number}")


def check_arguments(kind: type, given: Any, complete: bool = True) -> None:
    """Refuse what `kind(**given)` doesn't take. So a fault while it is built is not one of the file.

    Args:
        complete: Whether every required argument must be there. An inner part gets some from its owner.
    """
    if not isinstance(given, dict):
        raise UserError(f"{kind.__name__} is described by an object, not by {given!r:.60}")
    parameters = _parameters(kind)
    if unknown := sorted(given.keys() - parameters.keys()):
        raise UserError(f"{kind.__name__} takes no {unknown[0]!r}")
    for name, parameter in parameters.items():
        if name in given:
            # Other packages' annotations are often narrower than what they accept.
            is_ours = kind.__module__.startswith("mmseg_svl.")
            _check_value(name, given[name], parameter.annotation if is_ours else Any)
        elif complete and parameter.default is parameter.empty:
            raise UserError(f"{kind.__name__} lacks {name!r}")
