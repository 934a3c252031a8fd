"""Distribution calls in text: their arguments, and the address of their noise."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from scm.equations import labels
from scm.equations.expressions import Const, Draw, Expr, Op, as_table, op
from scm.equations.families import FAMILIES, SUM_TOLERANCE, Family
from scm.equations.labels import States
from scm.equations.operations import FUNCTIONS
from scm.errors import listing, unknown
from scm.language import tables
from scm.language.syntax import Node

if TYPE_CHECKING:
    from scm.language.resolver import Resolver

ARRAY_FUNCTIONS = (
    "zeros",
    "ones",
    "eye",
    "arange",
    "linspace",
    "sum",
    "mean",
    "prod",
    "min",
    "max",
    "softmax",
    "MultivariateNormal",
)
_NAMES = list(dict.fromkeys(family.name for family in FAMILIES.values()))


def draw(resolver: Resolver, node: Node) -> Expr:
    """The draw that a call stands for, as a number."""
    if node.value not in _NAMES:
        return _foreign(resolver, node)
    if node.value == "Categorical":
        states = labels_of(node)
        position = categorical(resolver, node, "the Categorical", states)
        return resolver.at(node, labels.as_number, "the Categorical", states, position) if states else position
    family = _family(node)
    given = bind(resolver, node, family.defaults)
    values = {name: resolver.number(value) for name, value in given.items()}
    args = [values[name] if name in values else Const(default or 0) for name, default in family.defaults.items()]
    return _addressed(resolver, node, family, args)


def categorical(resolver: Resolver, node: Node, name: str, states: States | None) -> Expr:
    """A Categorical's draw, as a position among `states` if there are any."""
    family = _family(node)
    (weights,) = bind(resolver, node, family.defaults).values()
    return _addressed(resolver, node, family, _vector(resolver, weights, name, states, family.key == "Categorical"))


def labels_of(node: Node) -> States | None:
    """The labels that a Categorical's dicts name, in order of appearance."""
    found: dict[str, None] = {}
    stack = [child.children[0] if child.kind == "keyword" else child for child in node.children[:1]]
    while stack:
        node = stack.pop()
        if node.kind == "dict":
            found.update({str(tables.literal(pair.children[0])): None for pair in node.children})
        elif node.kind == "if":
            stack += node.children[::-2]
        elif node.kind == "subscript":
            table, indices = tables.split(node)
            stack += reversed([entry for _, entry in tables.cells(table, len(indices))])
    return tuple(found) or None


def _family(node: Node) -> Family:
    has_logits = any(child.kind == "keyword" and child.value == "logits" for child in node.children)
    return FAMILIES.get(node.value + "Logits" * has_logits, FAMILIES[node.value])


def bind(resolver: Resolver, node: Node, defaults: Mapping[str, object]) -> dict[str, Node]:
    """The arguments that the call gives, by name, in the order of the text."""
    given: dict[str, Node] = {}
    usage = f"{node.value}({', '.join(defaults)})"
    positional = iter(defaults)
    for child in node.children:
        name = child.value if child.kind == "keyword" else next(positional, None)
        if name == "noise":
            continue
        if name is None:
            raise resolver.fail(child, f"too many arguments for {usage}")
        if name not in defaults:
            raise resolver.fail(child, f"{usage} has an {unknown('argument', name, defaults)}")
        if name in given:
            raise resolver.fail(child, f"{usage} got {name} twice")
        given[name] = child.children[0] if child.kind == "keyword" else child
    if missing := [name for name, default in defaults.items() if default is None and name not in given]:
        raise resolver.fail(node, f"{usage} needs {listing(missing)}")
    return given


def _addressed(resolver: Resolver, node: Node, family: Family, args: list[Expr]) -> Draw:
    if resolver.owner is None:
        raise resolver.fail(
            node, f"a query cannot draw from {node.value} outside do(). Give it a variable in the model"
        )
    for child in node.children:
        if child.kind == "keyword" and child.value == "noise":
            return Draw(family, tuple(args), resolver.owner, str(tables.literal(child.children[0])))
    return Draw(family, tuple(args), resolver.owner, resolver.terms.setdefault(id(node), str(len(resolver.terms))))


def _vector(resolver: Resolver, node: Node, name: str, states: States | None, are_probs: bool) -> list[Expr]:
    """One expression for each state."""
    if node.kind == "if":
        then, condition, otherwise = node.children
        first = _vector(resolver, then, name, states, are_probs)
        test = resolver.number(condition)
        rows = [first, _vector(resolver, otherwise, name, states, are_probs)]
        return [op("if", test, *column) for column in _columns(resolver, node, rows)]
    if node.kind == "subscript":
        entries, build = resolver.table(node)
        rows = [_vector(resolver, entry, name, states, are_probs) for entry in entries]
        return [build(list(column)) for column in _columns(resolver, node, rows)]
    if node.kind == "dict" and states:
        keys = [str(tables.literal(pair.children[0])) for pair in node.children]
        resolver.at(node, labels.as_states, name, keys)
        row: list[Expr] = [Const(0 if are_probs else -np.inf)] * len(states)
        for key, pair in zip(keys, node.children):
            row[resolver.at(pair, labels.position_of, name, states, key)] = resolver.number(pair.children[1])
    elif node.kind == "list" and node.children:
        row = [resolver.number(child) for child in node.children]
        if states and len(row) != len(states):
            raise resolver.fail(node, f"{name} has {len(states)} states, but this list has {len(row)} numbers")
    else:
        raise resolver.fail(node, 'Categorical takes a list, [0.3, 0.7], or a dict, {"small": 0.3, "large": 0.7}')
    if are_probs and (table := as_table([_fraction(entry) for entry in row])) and not table[0]:
        probs = table[1].tolist()
        if min(probs) < 0 or not abs(sum(probs) - 1) <= SUM_TOLERANCE:
            raise resolver.fail(
                node, f"probabilities must be at least 0 and sum to 1, but {listing(probs)} sum to {sum(probs):.6g}"
            )
    return row


def _fraction(entry: Expr) -> Expr:
    match entry:
        case Op("div", (Const(numerator), Const(denominator))) if denominator:
            return Const(numerator / denominator)
    return entry


def _columns(resolver: Resolver, node: Node, rows: list[list[Expr]]) -> list[tuple[Expr, ...]]:
    if len(lengths := sorted({len(row) for row in rows})) > 1:
        raise resolver.fail(node, f"every row needs the same length, but these have {listing(lengths)}")
    return list(zip(*rows))


def _foreign(resolver: Resolver, node: Node) -> Expr:
    from scm.tracing import foreign  # NumPyro takes a while to import, and most texts do without it.

    defaults = foreign.signature(node.value)
    if defaults is None:
        known = [*_NAMES, *FUNCTIONS, *ARRAY_FUNCTIONS, "position"]
        hint = " To multiply, write *" if node.value in resolver.scope.equations else ""
        raise resolver.fail(node, unknown("function or distribution", node.value, known) + hint)
    values = {name: resolver.number(value) for name, value in bind(resolver, node, defaults).items()}
    uniform = _addressed(resolver, node, FAMILIES["Uniform"], [Const(0), Const(1)])
    return resolver.at(node, foreign.named_call, node.value, values, uniform)
