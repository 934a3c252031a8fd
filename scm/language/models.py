"""The statements of a model's text."""

import math

import numpy as np

from scm.equations import labels
from scm.equations.evaluation import evaluate
from scm.equations.expressions import Draw, Expr, walk
from scm.equations.labels import States
from scm.equations.system import Declaration, Scope, System
from scm.errors import Place, SCMError, error_at
from scm.language import tables
from scm.language.resolver import Resolver
from scm.language.syntax import Node, descend, parse_statements

_MODIFIERS = ("param", "latent", "states")


def parse_system(text: str) -> System:
    declarations: dict[str, Declaration] = {}
    params: dict[str, object] = {}
    states: dict[str, States] = {}
    latent = []
    lines: dict[tuple[str, bool], int] = {}
    for statement in parse_statements(text):
        modifier, name, _ = statement.value
        if modifier and modifier not in _MODIFIERS:
            raise error_at(
                statement.place,
                f"expected one name, or param, latent or states before it, but got {modifier!r}. "
                f"A name with spaces needs back-quotes: `{modifier} {name}`",
            )
        if (key := (name, modifier == "states")) in lines:
            raise error_at(statement.place, f"{name} is defined twice, first on line {lines[key]}")
        lines[key] = statement.line
        if modifier == "param":
            params[name] = _param(statement)
        elif modifier == "states":
            states[name] = _states(statement)
        else:
            declarations[name] = _equation(statement, has_own_labels=True)
            latent += [name] * (modifier == "latent")
    for name in states.keys() - declarations.keys():
        raise error_at(Place(lines[name, True]), f"{name} has states but no equation")
    return System.declare(declarations, params, latent, states)


def parse_interventions(text: str) -> dict[str, Declaration]:
    changes = {}
    for statement in parse_statements(text):
        modifier, name, _ = statement.value
        if modifier or name in changes:
            raise error_at(statement.place, f"expected one equation for {name}, such as {name} = 1")
        changes[name] = _equation(statement, has_own_labels=False)
    return changes


def declaration(name: str, node: Node, has_own_labels: bool = False) -> Declaration:
    def build(scope: Scope, states: States | None) -> tuple[Expr, States | None]:
        resolver = Resolver(scope, name)
        if has_own_labels:
            states = states or resolver.labels_of(node)
        return (resolver.position(node, name, states) if states else resolver.number(node)), states

    return Declaration([part.value for part in descend(node) if part.kind == "name"], build, Place(node.line))


def _equation(statement: Node, has_own_labels: bool) -> Declaration:
    _, name, sign = statement.value
    inner = declaration(name, statement.children[0], has_own_labels)

    def build(scope: Scope, states: States | None) -> tuple[Expr, States | None]:
        expr, states = inner.build(scope, states)
        if sign == "~" and not any(isinstance(node, Draw) for node in walk(expr)):
            raise error_at(
                statement.children[0].place,
                f"{name} ~ needs a distribution, and is not a regression formula as in R. Write the coefficients "
                f"and the noise, as in {name} = 2 * X + Z + Normal(0, 1), or use = for a value without noise",
            )
        return expr, states

    return Declaration(inner.mentions, build, inner.place)


def _param(statement: Node) -> float:
    _, name, _ = statement.value
    (node,) = statement.children
    list(descend(node))
    try:
        with np.errstate(all="ignore"):
            value = float(evaluate(Resolver(Scope({}, (), {}), None).number(node), np, {}))
    except SCMError:
        value = math.nan
    if not math.isfinite(value):
        raise error_at(node.place, f"param {name} must be one finite number, as in param {name} = 2.0")
    return value


def _states(statement: Node) -> States:
    _, name, _ = statement.value
    (node,) = statement.children
    if node.kind != "list":
        raise error_at(node.place, f'expected a list of labels, as in states {name} = ["small", "large"]')
    values = [tables.literal(child) for child in node.children]
    return Resolver(Scope({}, (), {}), None).at(node, labels.as_states, name, values)
