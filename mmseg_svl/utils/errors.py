"""The one error that users can cause."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

# These come from a mistake in a program, ours or a library's, or from the machine.
_NOT_OF_THE_INPUT = (AssertionError, AttributeError, ImportError, MemoryError, NameError, TypeError)
_NOT_IN_THE_LIGHT_INSTALL = ("torch", "mmseg", "mmengine", "mmcv", "jinja2", "matplotlib", "scipy")


class UserError(ValueError):
    """A mistake in a file, name or setting. The message names it and the fix, and needs no traceback."""


@contextmanager
def refusing(describe: Callable[[Exception], str]) -> Iterator[None]:
    """For a library call that reads the user's input, and whose errors about it share no base class."""
    try:
        yield
    except (UserError, *_NOT_OF_THE_INPUT):
        raise
    except Exception as error:
        raise UserError(describe(error)) from error


@contextmanager
def needing_full_install() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _NOT_IN_THE_LIGHT_INSTALL:
            raise
        raise UserError(
            f"This needs {error.name}, and so the full install: run `pip install .` in a checkout."
        ) from error


def name_some(items: Sequence[object], limit: int = 10, separator: str = ", ") -> str:
    """List the first few items, so that a message about thousands of files stays short."""
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return separator.join(map(str, items[:limit])) + rest


def attempt[Result](work: Callable[..., Result], *arguments: object) -> Result | UserError:
    try:
        return work(*arguments)
    except UserError as error:
        return error


def raise_first(outcomes: Iterable[UserError | None]) -> None:
    if error := next(filter(None, outcomes), None):
        raise error


def refuse_all[Result](outcomes: Iterable[Result | UserError]) -> list[Result]:
    """The results of work on many files, or one error that names every file that failed."""
    gathered = list(outcomes)
    if errors := [f"\n{outcome}" for outcome in gathered if isinstance(outcome, UserError)]:
        raise UserError(f"{len(errors)} file(s) are unusable:{name_some(errors, 20, '')}")
    return [outcome for outcome in gathered if not isinstance(outcome, UserError)]


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def explain(error: BaseException) -> str:
    """The message alone. A data loader's worker wraps it in its whole traceback."""
    return str(error).rpartition(f"{UserError.__name__}: ")[2].strip()
