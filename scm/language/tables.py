"""Tables in text: lists and dicts under a subscript."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from scm import limits
from scm.equations.labels import States, position_of
from scm.errors import SCMError, error_at
from scm.language.syntax import Node

TRUTH_VALUES = {"true": True, "True": True, "false": False, "False": False}

Axis = tuple[str, States | None]  # the index's name, and its labels if the keys are to be matched with them


def parts(node: Node) -> tuple[Node, list[Node]]:
    """The table and the indices of `table[i, j]` or `table[i][j]`."""
    indices: list[Node] = []
    while node.kind == "subscript":
        node, *inner = node.children
        indices = inner + indices
    return node, indices


def split(node: Node) -> tuple[Node, list[Node]]:
    """The same, where it must be written out."""
    node, indices = parts(node)
    if node.kind not in ("list", "dict") or not indices:
        raise error_at(node.place, 'expected a table before the subscript, as in {"small": 0.9, "large": 0.7}[size]')
    return node, indices


def literal(node: Node) -> Any:
    if node.kind in ("label", "number"):
        return node.value
    if node.kind == "name" and node.value in TRUTH_VALUES:
        return TRUTH_VALUES[node.value]
    raise error_at(node.place, "expected a label in quotes or a number")


def cells(table: Node, axes: int) -> Iterator[tuple[tuple[Any, ...], Node]]:
    """Each entry under its keys."""
    if axes == 0:
        yield (), table
        return
    if table.kind not in ("list", "dict") or not table.children:
        raise error_at(table.place, f"expected a list or a dict of entries for {axes} more of the indices")
    for position, child in enumerate(table.children):
        keys: tuple[Any, ...] = (position,)
        if table.kind == "dict":
            key, child = child.children
            keys = tuple(map(literal, key.children if key.kind == "tuple" else [key]))
            if len(keys) > axes:
                raise error_at(key.place, f"this key has {len(keys)} parts, but {axes} were expected")
        for inner, entry in cells(child, axes - len(keys)):
            yield keys + inner, entry


def arrange(table: Node, axes: Sequence[Axis]) -> tuple[list[Node], list[range]]:
    """Every entry with the last axis fastest, and the integers that each axis runs over."""
    found: dict[tuple[int, ...], Node] = {}
    for keys, entry in cells(table, len(axes)):
        try:
            positions = tuple(_position(axis, key) for axis, key in zip(axes, keys))
        except SCMError as error:
            raise error_at(entry.place, str(error)) from None
        if found.setdefault(positions, entry) is not entry:
            raise error_at(entry.place, f"the table has two entries for {_row(axes, positions)}")
    spans = [
        range(len(states)) if states else range(min(used), max(used) + 1)
        for (_, states), used in zip(axes, zip(*found))
    ]
    if math.prod(map(len, spans)) > limits.TABLE_ENTRIES:
        raise error_at(table.place, f"a table may span {limits.TABLE_ENTRIES:,} entries. Split it, or use a formula")
    try:
        return [found[positions] for positions in itertools.product(*spans)], spans
    except KeyError as error:
        raise error_at(table.place, f"the table has no entry for {_row(axes, error.args[0])}") from None


def _position(axis: Axis, key: Any) -> int:
    name, states = axis
    if states:
        return position_of(name, states, key)
    if isinstance(key, str) or key % 1 != 0 or abs(key) > 2**31:
        raise SCMError(f"{name} has no labels, so a whole number was expected as its key, but got {key!r}")
    return int(key)


def _row(axes: Sequence[Axis], positions: Sequence[int]) -> str:
    return ", ".join(f"{name}={states[at] if states else at}" for (name, states), at in zip(axes, positions))
