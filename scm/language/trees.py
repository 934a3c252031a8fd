"""Syntax trees that the text does not spell out: how they are built, kept in arrays and held to the limits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from scm import limits
from scm.equations.vectors import boxed
from scm.language.syntax import Node

if TYPE_CHECKING:
    from scm.language.resolver import Resolver


def one(node: Node) -> np.ndarray:
    array = np.empty((), object)
    array[()] = node
    return array


def along(array: np.ndarray, join: Callable[[list[Node]], Node]) -> np.ndarray:
    """With the last axis joined into one node."""
    return boxed([join(row) for row in array.reshape(-1, array.shape[-1]).tolist()], array.shape[:-1])


def leaf(at: Node, kind: str, value: Any) -> Node:
    return Node(kind, value, (), at.line, at.column)


def listed(at: Node, entries: Sequence[Node]) -> Node:
    return leaf(at, "list", None)._replace(children=tuple(entries))


def joined(at: Node, kind: str, parts: Sequence[Node]) -> Node:
    signs = ("+" if kind == "sum" else "*",) * (len(parts) - 1)
    return leaf(at, kind, signs)._replace(children=tuple(parts)) if signs else parts[0]


def with_noise(call: Node, term: str) -> Node:
    keyword = leaf(call, "keyword", "noise")._replace(children=(leaf(call, "label", term),))
    return call._replace(children=(*call.children, keyword))


def require_small(resolver: Resolver, nodes: Sequence[Node]) -> None:
    """Trees share their parts, as those of sum(V) * V do, so they can be far larger than their text."""
    measured: dict[int, tuple[int, int]] = {}
    stack = [*nodes]
    while stack:
        if pending := [child for child in stack[-1].children if id(child) not in measured]:
            stack += pending
            continue
        sizes, depths = zip((0, 0), *(measured[id(child)] for child in stack[-1].children))
        measured[id(stack.pop())] = 1 + sum(sizes), 1 + max(depths)
    sizes, depths = zip(*(measured[id(node)] for node in nodes))
    if sum(sizes) > 4 * limits.EQUATION_NODES or max(depths) > limits.NESTING:
        raise resolver.fail(
            nodes[0],
            f"an equation may nest {limits.NESTING} deep and hold {limits.EQUATION_NODES:,} terms over all its "
            "components. Give its parts to latent variables",
        )
