"""Showing a command's result."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import click

Result = TypeVar("Result", bound=Mapping[str, Any])


def show(result: Result, as_json: bool, describe: Callable[[Result], Iterable[str]]) -> None:
    """Print one JSON object, or the lines that `describe` makes of it."""
    click.echo(json.dumps(result, default=str, allow_nan=False) if as_json else "\n".join(describe(result)))


def aligned(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """A plain table: the first column to the left, the others to the right."""
    cells = [[f"{c:,}" if isinstance(c, int) else str(c) for c in row] for row in [header, *rows]]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in cells]
