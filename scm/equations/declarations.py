"""An equation, and how a declaration or an intervention becomes some."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from scm import limits
from scm.equations.expressions import Const, Draw, Expr, Param, Var, as_table, rewrite, variables_in, walk
from scm.equations.labels import States
from scm.equations.ranges import Range, range_of
from scm.equations.schema import Schema, Shape, checked_shape, components
from scm.equations.vectors import boxed, split
from scm.errors import Place, SCMError, error_at, unknown


@dataclass(frozen=True)
class Equation:
    """An equation that inference derives is `about` a variable. A fault in it counts only if it reaches a result."""

    expr: Expr
    states: States | None = None
    latent: bool = False
    place: Place | None = field(default=None, compare=False)
    about: str | None = field(default=None, compare=False)

    @functools.cached_property
    def parents(self) -> tuple[str, ...]:
        try:
            return tuple(variables_in(self.expr))
        except SCMError as error:
            raise error_at(self.place, str(error)) from None

    def fixed_at(self, value: Expr) -> Equation:
        return replace(self, expr=value)

    def intervened(self, name: str, expr: Expr, bounds: Range) -> tuple[Equation, Expr]:
        """The equation under an intervention, in which `name` stands for the natural value; and what to record."""
        if isinstance(expr, Const) and abs(expr.value) < 2**53:  # The variable keeps its type where it can.
            expr = Const(int(expr.value) if bounds and expr.value % 1 == 0 else float(expr.value))
        return replace(self, expr=_over_natural(name, expr, self.expr)), expr

    @functools.cached_property
    def draws(self) -> tuple[Draw, ...]:
        return tuple([node for node in walk(self.expr) if isinstance(node, Draw)])

    @functools.cached_property
    def table(self) -> np.ndarray | None:
        """The probabilities by parents' positions and own, if the equation is a draw from just such a valid table."""
        draw = self.expr
        if not isinstance(draw, Draw) or draw.family.key != "Categorical" or not (found := as_table(draw.args)):
            return None
        indices, probs = found
        is_plain = indices == tuple(map(Var, self.parents)) and np.all(draw.family.accepts([*probs.T]))
        return probs / probs.sum(-1, keepdims=True) if is_plain else None


@dataclass(frozen=True)
class Scope:
    """What an equation may refer to while it is being built."""

    equations: Mapping[str, Equation]
    params: Collection[str]
    ranges: Mapping[str, Range]
    schema: Schema = field(default_factory=Schema)

    def is_timed(self, name: str) -> bool:
        return False

    def canonical(self, name: str) -> str:
        return name

    def shape(self, name: str) -> Shape:
        return self.schema.shape(name)

    def knows(self, name: str) -> bool:
        first = (name := self.canonical(name)) + "[0]" * len(self.shape(name))
        return first in self.equations or first in self.params or self.is_timed(name.partition("[")[0])

    def references(self, name: str) -> np.ndarray:
        """To each component of a variable or a param."""
        shape = self.shape(name := self.canonical(name))
        return boxed([reference(part, self) for part in components(name, shape)], shape)

    def states(self, expr: Expr) -> States | None:
        return self.equations[expr.name].states if isinstance(expr, Var) else None


@dataclass(frozen=True)
class Declaration:
    """An equation before its parents' labels and types are known.

    `build(scope, states)` gets the labels that the variable must have, if any, and returns the expression, or
    an array of them, with the labels that it has. `mentions` holds each name that may be a parent.
    """

    mentions: Iterable[str]
    build: Callable[[Scope, States | None], tuple[Expr | np.ndarray, States | None]]
    place: Place | None = None


def defined(
    name: str, declaration: Declaration, scope: Scope, states: States | None, is_latent: bool, shape: Shape = ()
) -> tuple[dict[str, Equation], Shape]:
    """The equations that a declaration stands for, and its shape. One number fills an array of a known `shape`."""
    value, labels = declaration.build(scope, states)
    if not isinstance(value, np.ndarray) and not shape:
        return {name: Equation(value, labels, is_latent, declaration.place)}, ()
    value = value if isinstance(value, np.ndarray) else boxed([value] * math.prod(shape), shape)
    require_few(math.prod(checked_shape(value.shape)))
    parts, shared = split(name, value)
    equations = {part: Equation(expr, None, True, declaration.place) for part, expr in shared.items()}
    return equations | {
        part: Equation(e, labels, is_latent, declaration.place) for part, e in parts.items()
    }, value.shape


def settings(given: str, name: str, change: Declaration, scope: Scope, states: States | None) -> dict[str, Expr]:
    """An intervention's expression for each component. One number or distribution serves each by itself."""
    (value, _), shape = change.build(scope, states), scope.shape(name)
    if not isinstance(value, np.ndarray):
        owned = lambda part: lambda node: replace(node, owner=part) if isinstance(node, Draw) else node
        return {part: rewrite(value, owned(part)) for part in components(name, shape)} if shape else {name: value}
    if value.shape != shape:
        raise SCMError(f"{given} has the shape {shape}, but the intervention has {value.shape}")
    parts, shared = split(name, value)
    if shared or any(other != part and other in parts for part, expr in parts.items() for other in variables_in(expr)):
        raise SCMError(
            f"an intervention on {given} cannot make its components share noise or read one another. "
            "Declare what they share as a variable"
        )
    return parts


def reference(name: str, scope: Scope) -> Var | Param:
    if name in scope.equations:
        return Var(name)
    if name in scope.params:
        return Param(name)
    raise SCMError(
        unknown("name", name, dict.fromkeys(n.partition("[")[0] or n for n in [*scope.equations, *scope.params]))
    )


def _over_natural(name: str, new: Expr, natural: Expr) -> Expr:
    """`new` with noise addresses of its own, and with `natural` where it names its own variable."""
    keeps_natural = name in Equation(new).parents
    taken = {node.term.partition(".")[0] for node in walk(natural) if keeps_natural and isinstance(node, Draw)}
    layer = next(layer for number in count(1) if (layer := f"do{number}") not in taken)

    def change(node: Expr) -> Expr:
        if isinstance(node, Draw):
            return replace(node, term=f"{layer}.{node.term}")
        return natural if node == Var(name) else node

    return rewrite(new, change)


def equation_range(equation: Equation, ranges: Mapping[str, Range]) -> Range:
    equation.parents  # noqa: B018 - refuses a tree that is too deep to recurse over
    return (0, len(equation.states) - 1) if equation.states else range_of(equation.expr, ranges)


def require_few(variables: int) -> None:
    if variables > limits.VARIABLES:
        raise SCMError(f"a model may have {limits.VARIABLES:,} variables, but this has at least {variables:,}")
