"""Tables for people, JSON for programs, and progress."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Sequence
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def coordinates(data: Any) -> dict[str, Any]:
    return {"coords": {dim: data[dim].values.tolist() for dim in data.dims}}


def progress(what: str) -> Any:
    console = Console(stderr=True)
    return console.status(what) if console.is_terminal else contextlib.nullcontext()


def print_json(content: Any) -> None:
    try:
        typer.echo(json.dumps(content, allow_nan=False))
    except ValueError:  # JSON has no NaN, so it becomes null.
        typer.echo(json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None)))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for heading in rows[0]:
        table.add_column(Text(heading), overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)
