"""Refusing a URL where any command takes a path, so that its password never becomes a file's name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import typer


def refuse_urls_as_paths(command: Any) -> None:
    """Add the check to every `Path` parameter of a Click command and of its subcommands."""
    for parameter in command.params:
        if parameter.type.name in ("path", "file", "directory"):
            parameter.type.convert = _checked(parameter.type.convert)
    for subcommand in getattr(command, "commands", {}).values():
        refuse_urls_as_paths(subcommand)


def _checked(convert: Callable[[Any, Any, Any], Any]) -> Callable[[Any, Any, Any], Any]:
    def checked(value: Any, param: Any, ctx: Any) -> Any:
        from retrolog.urls import is_misplaced_url

        if is_misplaced_url(value):
            raise typer.BadParameter("give a file or a folder, not a URL", ctx, param)
        return convert(value, param, ctx)

    return checked
