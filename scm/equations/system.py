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
from scm.equations.ranges import Range, range_of, within
from scm.equations.schema import Schema, Shape, checked_shape, components, flattened, indicator
from scm.equations.vectors import boxed, split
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


@dataclass(frozen=True)
class System:
    """The equations in the order of their declaration, and the params' values.

    `history` holds the interventions that made it, each as the new right-hand sides by variable.
    """

    equations: Mapping[str, Equation]
    params: Mapping[str, float] = field(default_factory=dict)
    history: tuple[Mapping[str, Expr], ...] = field(default=(), compare=False)
    schema: Schema = field(default_factory=Schema)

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
        schema: Schema | None = None,
    ) -> System:
        """`schema` has the shapes of arrays whose components are declared one by one."""
        states, given = states or {}, schema or Schema()
        shapes = dict(given.shapes)
        values, schema = checked_params(flattened(params, shapes, True)), replace(given, shapes=shapes)
        _check_names(declarations, params, lambda name: declarations[name].place)
        for name in [*latent, *states]:
            if name not in declarations and name not in given.shapes:
                raise SCMError(unknown("variable", name, declarations))

        def declared(name: str) -> Iterable[str]:
            if name in declarations or not isinstance(name, str):
                return [name] * (name in declarations)
            return filter(declarations.__contains__, [*given.scalars([name]), name.partition("[")[0]])

        parents = {name: [n for each in d.mentions for n in declared(each)] for name, d in declarations.items()}
        equations: dict[str, Equation] = {}
        ranges: dict[str, Range] = {}
        scope, hidden, parts = Scope(_Announced(equations, declarations), values, ranges, schema), set(latent), {}
        for name in _ordered(parents, lambda name: declarations[name].place):
            whole = given.owners.get(name, name)
            parts[name], shape = defined(name, declarations[name], scope, states.get(whole), whole in hidden)
            if shape and whole != name:
                raise error_at(declarations[name].place, f"{name} must be one number, but has the shape {shape}")
            shapes |= {name: shape} if shape else {}
            require_few(len(equations) + len(parts[name]))
            for part, equation in parts[name].items():
                if part != name and part in declarations:
                    raise error_at(equation.place, f"{part} is defined twice: by itself, and as a part of {name}")
                equations[part], ranges[part] = equation, equation_range(equation, ranges)
        system = cls(
            {part: equations[part] for name in declarations for part in parts[name]}, values, (), replace(schema)
        )
        system.__dict__["ranges"] = ranges
        system.require_sound_schema()
        return system

    def require_sound_schema(self) -> None:
        schema = self.schema
        schema.require_free_names(self.equations, self.params)
        for part, whole in schema.owners.items():
            if part in self.equations and self.equations[part].states != self.equation(whole, True).states:
                raise error_at(self.equations[part].place, f"the components of {whole} must have the same labels")
        for name in schema.indicators:
            self.equation(name, True)
            for part in schema.scalars([name]):
                if not within(self.ranges[part], 0, 1) or self.equations[part].states:
                    raise error_at(
                        self.equations[part].place, f"{name} must be 0 or 1, as a Bernoulli or a comparison is"
                    )
        for name in schema.selected:
            if schema.shape(name):
                raise SCMError(f"select takes one value for each unit, but {name} has the shape {schema.shape(name)}")
        for name in schema.missing:
            self.equation(name, True)
            if (shape := schema.shape(indicator(name))) != schema.shape(name)[: len(shape)]:
                raise SCMError(f"missing {name} has the shape {shape}, but {name} has {schema.shape(name)}")

    @functools.cached_property
    def order(self) -> list[str]:
        parents = {name: equation.parents for name, equation in self.equations.items()}
        return _ordered(parents, lambda name: self.equations[name].place)

    @functools.cached_property
    def ranges(self) -> dict[str, Range]:
        ranges: dict[str, Range] = {}
        for name in self.order:
            ranges[name] = equation_range(self.equations[name], ranges)
        return ranges

    @property
    def scope(self) -> Scope:
        return Scope(self.equations, self.params, self.ranges, self.schema)

    def equation(self, name: str, or_array: bool = False) -> Equation:
        """`or_array` lets an array stand for its first component."""
        if name not in self.equations and (shape := self.schema.shape(name)):
            first = name + "[0]" * len(shape)
            if not or_array and first in self.equations:
                raise SCMError(f"{name} has the shape {shape}, but one number was expected. Name a component: {first}")
            name = first
        if name in self.params:
            raise SCMError(f"{name} is a param, but a variable was expected. Change a param with with_params()")
        if name not in self.equations:
            raise SCMError(unknown("variable", name, self.schema.wholes(self.equations)))
        return self.equations[name]

    def whole_of(self, name: str) -> str:
        return self.schema.owners.get(name, name)

    def ancestors(self, names: Iterable[str]) -> list[str]:
        """These variables and all that they depend on, parents first."""
        needed = reach(names, lambda name: self.equations[name].parents)
        return [name for name in self.order if name in needed]

    def with_equations(self, equations: Mapping[str, Equation]) -> System:
        return replace(self, equations={**self.equations, **equations}) if equations else self

    def fresh(self, name: str, taken: Collection[str] = ()) -> str:
        """A name like this one that nothing has."""
        while name in self.equations or name in self.params or name in taken:
            name += "'"
        return name

    def with_params(self, values: Mapping[str, object]) -> System:
        return replace(self, params=self.changed_params(self.params, self.schema, self.equations, values))

    @staticmethod
    def changed_params(
        params: Mapping[str, float], schema: Schema, variables: Collection[str], values: Mapping[str, object]
    ) -> dict[str, float]:
        for name in values:
            if name in variables or (first := schema.scalars([name])[0]) in variables:
                raise SCMError(f"{name} is a variable, but a param was expected. Set a variable with do()")
            if first not in params:
                raise SCMError(unknown("param", name, schema.wholes(params)))
        shapes = {name: shape for name in values if (shape := schema.shape(name))}
        return {**params, **checked_params(flattened(values, shapes, False))}

    def do(self, changes: Mapping[str, Declaration]) -> System:
        """The submodel with these equations. In each, the variable's own name stands for its natural value."""
        equations, made = dict(self.equations), dict[str, Expr]()
        for name, change in sorted(changes.items(), key=lambda item: -len(self.schema.shape(item[0]))):
            for part, expr in settings(name, name, change, self.scope, self.equation(name, True).states).items():
                equations[part], made[part] = self.equations[part].intervened(part, expr, self.ranges[part])
        return System(equations, self.params, (*self.history, made) if made else self.history, self.schema)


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


class _Announced(Mapping[str, Equation]):
    """The equations built so far, under the names of all that will be, so that a suggestion can offer any."""

    def __init__(self, built: Mapping[str, Equation], names: Collection[str]) -> None:
        self._built, self._names = built, names

    def __getitem__(self, name: str) -> Equation:
        return self._built[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names or name in self._built

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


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


def _ordered(parents: Mapping[str, Sequence[str]], place: Callable[[str], Place | None]) -> list[str]:
    try:
        return topological_order(parents)
    except CycleError as error:
        raise error_at(place(error.cycle[0]), str(error)) from None


def require_few(variables: int) -> None:
    if variables > limits.VARIABLES:
        raise SCMError(f"a model may have {limits.VARIABLES:,} variables, but this has at least {variables:,}")


def _check_names(variables: Collection[str], params: Collection[str], place: Callable[[str], Place | None]) -> None:
    if not variables:
        raise SCMError("a model needs at least one equation, such as X ~ Normal(0, 1)")
    require_few(len(variables))
    for name in [*variables, *params]:
        if not isinstance(name, str) or not name:
            raise SCMError(f"a name must be a string that is not empty, but got {name!r}")
        if name in DIMENSIONS:
            where = place(name) if name in variables else None
            raise error_at(where, f"{name!r} names a dimension of the results. Choose another name")
        if name in variables and name in params:
            raise error_at(place(name), f"{name} is both a variable and a param")


def checked_params(values: Mapping[str, object]) -> dict[str, float]:
    checked = {}
    for name, value in values.items():
        number = plain(value)
        if not isinstance(number, numbers.Real) or not math.isfinite(number):
            raise SCMError(f"param {name} must be one finite number, but got {value!r}")
        checked[name] = float(number)
    return checked
