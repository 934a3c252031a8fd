"""A system of equations, and how declarations and interventions make one."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from scm import limits
from scm.arguments import plain
from scm.equations.expressions import Const, Draw, Expr, Param, Var, as_table, rewrite, variables_in, walk
from scm.equations.labels import States
from scm.equations.ranges import Range, range_of
from scm.errors import Place, SCMError, error_at, unknown
from scm.graph import CycleError, topological_order
from scm.graph.reachability import reach

DIMENSIONS = ("draw",)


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

    def states(self, expr: Expr) -> States | None:
        return self.equations[expr.name].states if isinstance(expr, Var) else None


@dataclass(frozen=True)
class Declaration:
    """An equation before its parents' labels and types are known.

    `build(scope, states)` gets the labels that the variable must have, if any, and returns the expression with
    the labels that it has. `mentions` holds each name that may be a parent.
    """

    mentions: Iterable[str]
    build: Callable[[Scope, States | None], tuple[Expr, States | None]]
    place: Place | None = None


@dataclass(frozen=True)
class System:
    """The equations in the order of their declaration, and the params' values.

    `history` holds the interventions that made it, each as the new right-hand sides by variable.
    """

    equations: Mapping[str, Equation]
    params: Mapping[str, float] = field(default_factory=dict)
    history: tuple[Mapping[str, Expr], ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        _check_names(self.equations, self.params, lambda name: self.equations[name].place)
        self.order  # noqa: B018 - refuses a cycle now

    @classmethod
    def declare(
        cls,
        declarations: Mapping[str, Declaration],
        params: Mapping[str, object],
        latent: Collection[str] = (),
        states: Mapping[str, States] | None = None,
    ) -> System:
        states = states or {}
        _check_names(declarations, params, lambda name: declarations[name].place)
        for name in [*latent, *states]:
            if name not in declarations:
                raise SCMError(unknown("variable", name, declarations))
        parents = {name: [n for n in d.mentions if n in declarations] for name, d in declarations.items()}
        equations: dict[str, Equation] = {}
        ranges: dict[str, Range] = {}
        scope, hidden = Scope(_Announced(equations, declarations), params, ranges), set(latent)
        for name in _ordered(parents, lambda name: declarations[name].place):
            expr, labels = declarations[name].build(scope, states.get(name))
            equations[name] = Equation(expr, labels, name in hidden, declarations[name].place)
            ranges[name] = _range(equations[name], ranges)
        system = cls({name: equations[name] for name in declarations}, _checked_params(params))
        system.__dict__["ranges"] = ranges
        return system

    @functools.cached_property
    def order(self) -> list[str]:
        parents = {name: equation.parents for name, equation in self.equations.items()}
        return _ordered(parents, lambda name: self.equations[name].place)

    @functools.cached_property
    def ranges(self) -> dict[str, Range]:
        ranges: dict[str, Range] = {}
        for name in self.order:
            ranges[name] = _range(self.equations[name], ranges)
        return ranges

    @property
    def scope(self) -> Scope:
        return Scope(self.equations, self.params, self.ranges)

    def equation(self, name: str) -> Equation:
        if name in self.params:
            raise SCMError(f"{name} is a param, but a variable was expected. Change a param with with_params()")
        if name not in self.equations:
            raise SCMError(unknown("variable", name, self.equations))
        return self.equations[name]

    def ancestors(self, names: Iterable[str]) -> list[str]:
        """These variables and all that they depend on, parents first."""
        needed = reach(names, lambda name: self.equations[name].parents)
        return [name for name in self.order if name in needed]

    def with_equations(self, equations: Mapping[str, Equation]) -> System:
        return System({**self.equations, **equations}, self.params, self.history) if equations else self

    def fresh(self, name: str, taken: Collection[str] = ()) -> str:
        """A name like this one that nothing has."""
        while name in self.equations or name in self.params or name in taken:
            name += "'"
        return name

    def with_params(self, values: Mapping[str, object]) -> System:
        for name in values:
            if name in self.equations:
                raise SCMError(f"{name} is a variable, but a param was expected. Set a variable with do()")
            if name not in self.params:
                raise SCMError(unknown("param", name, self.params))
        return System(self.equations, {**self.params, **_checked_params(values)}, self.history)

    def do(self, changes: Mapping[str, Declaration]) -> System:
        """The submodel with these equations. In each, the variable's own name stands for its natural value."""
        equations, settings = dict(self.equations), {}
        for name, change in changes.items():
            old = self.equation(name)
            expr, _ = change.build(self.scope, old.states)
            if isinstance(expr, Const) and abs(expr.value) < 2**53:  # The variable keeps its type where it can.
                expr = Const(int(expr.value) if self.ranges[name] and expr.value % 1 == 0 else float(expr.value))
            equations[name], settings[name] = replace(old, expr=_over_natural(name, expr, old.expr)), expr
        return System(equations, self.params, (*self.history, settings) if settings else self.history)


class _Announced(Mapping[str, Equation]):
    """The equations built so far, under the names of all that will be, so that a suggestion can offer any."""

    def __init__(self, built: Mapping[str, Equation], names: Collection[str]) -> None:
        self._built, self._names = built, names

    def __getitem__(self, name: str) -> Equation:
        return self._built[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def reference(name: str, scope: Scope) -> Var | Param:
    if name in scope.equations:
        return Var(name)
    if name in scope.params:
        return Param(name)
    raise SCMError(unknown("name", name, [*scope.equations, *scope.params]))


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


def _range(equation: Equation, ranges: Mapping[str, Range]) -> Range:
    equation.parents  # noqa: B018 - refuses a tree that is too deep to recurse over
    return (0, len(equation.states) - 1) if equation.states else range_of(equation.expr, ranges)


def _ordered(parents: Mapping[str, Sequence[str]], place: Callable[[str], Place | None]) -> list[str]:
    try:
        return topological_order(parents)
    except CycleError as error:
        raise error_at(place(error.cycle[0]), str(error)) from None


def _check_names(variables: Collection[str], params: Collection[str], place: Callable[[str], Place | None]) -> None:
    if not variables:
        raise SCMError("a model needs at least one equation, such as X ~ Normal(0, 1)")
    if len(variables) > limits.VARIABLES:
        raise SCMError(f"a model may have {limits.VARIABLES:,} variables, but this has {len(variables):,}")
    for name in [*variables, *params]:
        if not isinstance(name, str) or not name:
            raise SCMError(f"a name must be a string that is not empty, but got {name!r}")
        if name in DIMENSIONS:
            where = place(name) if name in variables else None
            raise error_at(where, f"{name!r} names a dimension of the results. Choose another name")
        if name in variables and name in params:
            raise error_at(place(name), f"{name} is both a variable and a param")


def _checked_params(values: Mapping[str, object]) -> dict[str, float]:
    checked = {}
    for name, value in values.items():
        number = plain(value)
        if not isinstance(number, numbers.Real) or not math.isfinite(number):
            raise SCMError(f"param {name} must be one finite number, but got {value!r}")
        checked[name] = float(number)
    return checked
