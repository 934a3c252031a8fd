"""The statements of a model's text."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from scm import limits
from scm.equations import labels
from scm.equations.building import declare
from scm.equations.declarations import Declaration, Scope
from scm.equations.evaluation import evaluate
from scm.equations.expressions import Draw, Expr, walk
from scm.equations.labels import States
from scm.equations.moments import TIME
from scm.equations.schema import Schema, Shape, checked_shape, indicator
from scm.equations.system import System
from scm.equations.timeline import Timeline
from scm.equations.vectors import boxed
from scm.errors import Place, SCMError, error_at
from scm.language import tables
from scm.language.resolver import Resolver
from scm.language.syntax import Node, descend, indexed_name, parse_statements

_MODIFIERS = ("param", "latent", "states", "select", "missing")

Index = tuple[int | str, ...]


def parse_system(text: str) -> System:
    system = parse_model(text)
    assert isinstance(system, System)
    return system


def parse_model(text: str) -> System | Timeline:
    declarations: dict[str, Declaration] = {}
    params: dict[str, Any] = {}
    states: dict[str, States] = {}
    roles: dict[str, dict[str, None]] = {modifier: {} for modifier in ("", *_MODIFIERS)}
    lines: dict[tuple[str, bool], int] = {}
    indexed: dict[str, dict[Index, Place]] = {}
    numbers = 0
    for statement in parse_statements(text):
        modifier, base, _ = statement.value
        if modifier and modifier not in _MODIFIERS:
            raise error_at(
                statement.place,
                f"expected one name, or param, latent, states, select or missing before it, but got {modifier!r}. "
                f"A name with spaces needs back-quotes: `{modifier} {base}`",
            )
        roles[modifier][base], index = None, _index(statement)
        base = indicator(base) if modifier == "missing" else base
        name = _spelled(base, index)
        if index and modifier in ("param", "states"):
            raise error_at(statement.place, f"{modifier} takes a whole variable, as in {modifier} {base} = [...]")
        if (key := (name, modifier == "states")) in lines:
            raise error_at(statement.place, f"{name} is defined twice, first on line {lines[key]}")
        lines[key] = statement.line
        if modifier == "param":
            params[name] = _param(statement)
            if (numbers := numbers + np.size(params[name])) > limits.EQUATION_NODES:
                raise error_at(statement.place, f"the params of a model may hold {limits.EQUATION_NODES:,} numbers")
        elif modifier == "states":
            states[name] = _states(statement)
        else:
            declarations[name] = _equation(statement, name, has_own_labels=True)
            if index:
                indexed.setdefault(base, {})[index] = statement.place
    for name in states.keys() - declarations.keys() - indexed.keys():
        raise error_at(Place(lines[name, True]), f"{name} has states but no equation")
    timed = frozenset(base for base, indices in indexed.items() if any(index[0] == TIME for index in indices))
    shapes = {base: shape for base, indices in indexed.items() if (shape := _shape(base, indices, base in timed))}
    schema = Schema(shapes, (*roles["select"],), (*roles["missing"],), timed)
    return declare(declarations, params, roles["latent"], states, schema)


def _index(statement: Node) -> Index:
    for at, node in enumerate(statement.children[1:]):
        is_whole = node.kind == "number" and isinstance(node.value, int) and node.value >= 0
        if not is_whole and (at or (node.kind, node.value) != ("name", TIME)):
            base = statement.value[1]
            raise error_at(node.place, f"an equation defines {base}[t], or one step or component such as {base}[0]")
    return tuple(node.value for node in statement.children[1:])


def _spelled(base: str, index: Index) -> str:
    return base + "".join(f"[{at}]" for at in index)


def _shape(base: str, indices: Mapping[Index, Place], is_timed: bool) -> Shape:
    """Of an array whose components have an equation each."""
    own: dict[Any, Place] = {index[is_timed:]: place for index, place in indices.items()}
    if len({len(index) for index in own}) > 1:
        raise error_at(next(iter(own.values())), f"the equations of {base} differ in their number of subscripts")
    if not (shape := tuple(max(axis) + 1 for axis in zip(*own))):
        return ()
    if math.prod(shape) > len(own):
        gap = next(index for index in _counted(shape) if index not in own)
        raise error_at(
            next(iter(own.values())),
            f"{_spelled(base, (TIME,) * is_timed + gap)} has no equation. Give one to each component"
            + f", or write {base}[t] for a variable over time" * (not is_timed),
        )
    return checked_shape(shape)


def _counted(shape: Shape) -> Iterator[Shape]:
    return ((at, *rest) for at in range(shape[0]) for rest in _counted(shape[1:])) if shape else iter([()])


def parse_interventions(text: str) -> dict[str, Declaration]:
    changes = {}
    for statement in parse_statements(text):
        modifier, base, _ = statement.value
        if modifier or (name := _spelled(base, _index(statement))) in changes:
            raise error_at(statement.place, f"expected one equation for {base}, such as {base} = 1")
        changes[name] = _equation(statement, name, has_own_labels=False)
    return changes


def declaration(name: str, node: Node, has_own_labels: bool = False) -> Declaration:
    def build(scope: Scope, states: States | None) -> tuple[Expr | np.ndarray, States | None]:
        resolver = Resolver(scope, name)
        nodes = resolver.expanded(node)
        parts = [nodes] if isinstance(nodes, Node) else nodes.ravel().tolist()
        if has_own_labels and not states and all(found := [resolver.labels_of(part) for part in parts]):
            states = tuple(dict.fromkeys(label for each in found for label in each or ()))
        exprs = [resolver.position(part, name, states) if states else resolver.number(part) for part in parts]
        return exprs[0] if isinstance(nodes, Node) else boxed(exprs, nodes.shape), states

    return Declaration(_mentions(node), build, Place(node.line))


def _mentions(node: Node) -> list[str]:
    """V[3] is a mention of that component alone."""
    found, covered = [], set[int]()
    for part in descend(node):
        if part.kind in ("name", "subscript") and (name := indexed_name(part)):
            found += [name] * (id(part) not in covered)
            covered.update(map(id, part.children[:1]))
    return found


def _equation(statement: Node, name: str, has_own_labels: bool) -> Declaration:
    inner, sign = declaration(name, statement.children[0], has_own_labels), statement.value[2]

    def build(scope: Scope, states: States | None) -> tuple[Expr | np.ndarray, States | None]:
        value, states = inner.build(scope, states)
        exprs = value.flat if isinstance(value, np.ndarray) else [value]
        if sign == "~" and not any(isinstance(node, Draw) for expr in exprs for node in walk(expr)):
            raise error_at(
                statement.children[0].place,
                f"{name} ~ needs a distribution, and is not a regression formula as in R. Write the coefficients "
                f"and the noise, as in {name} = 2 * X + Z + Normal(0, 1), or use = for a value without noise",
            )
        return value, states

    return Declaration(inner.mentions, build, inner.place)


def _param(statement: Node) -> Any:
    _, name, _ = statement.value
    (node,) = statement.children
    list(descend(node))
    resolver = Resolver(Scope({}, (), {}), None)
    try:
        with np.errstate(all="ignore"):
            nodes = resolver.expanded(node)
            parts = [nodes] if isinstance(nodes, Node) else nodes.flat
            values = np.array([evaluate(resolver.number(part), np, {}) for part in parts], float)
    except SCMError:
        values = np.array(math.nan)
    if not np.isfinite(values).all():
        raise error_at(
            node.place, f"param {name} must be one finite number, as in param {name} = 2.0, or an even array of them"
        )
    return values.item() if isinstance(nodes, Node) else values.reshape(nodes.shape)


def _states(statement: Node) -> States:
    _, name, _ = statement.value
    (node,) = statement.children
    if node.kind != "list":
        raise error_at(node.place, f'expected a list of labels, as in states {name} = ["small", "large"]')
    values = [tables.literal(child) for child in node.children]
    return Resolver(Scope({}, (), {}), None).at(node, labels.as_states, name, values)
