"""Configs as files and as plain data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any


def config_folder() -> Path:
    """Inside the package once it is installed, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def edit_parts(node: Any, edit: Callable[[dict], dict]) -> Any:
    """A plain copy of a config in which `edit` has seen every dictionary."""
    if isinstance(node, dict):
        return edit({key: edit_parts(value, edit) for key, value in node.items()})
    if isinstance(node, tuple):
        return tuple(edit_parts(item, edit) for item in node)
    return [edit_parts(item, edit) for item in node] if isinstance(node, list) else node


def config(name: str) -> str:
    """The path of an installed config. For `_base_`, whose line mmengine runs alone, before any import."""
    return str(config_folder() / name)
