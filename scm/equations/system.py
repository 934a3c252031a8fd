"""A system of equations."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from scm.arguments import plain
from scm.equations.declarations import (
    Declaration,
    Equation,
    Scope,
    defined,
    equation_range,
    require_few,
    settings,
)
from scm.equations.expressions import Expr
from scm.equations.labels import States
from scm.equations.ranges import Range, within
from scm.equations.schema import Schema, flattened, indicator
from scm.errors import Place, SCMError, error_at, unknown
from scm.graph import CycleError, topological_order
from scm.graph.reachability import reach

DIMENSIONS = ("draw",)
_REMEMBERED = 3

Result = TypeVar("Result")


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
        for name in ordered(parents, lambda name: declarations[name].place):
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
        return ordered(parents, lambda name: self.equations[name].place)

    @functools.cached_property
    def ranges(self) -> dict[str, Range]:
        ranges: dict[str, Range] = {}
        for name in self.order:
            ranges[name] = equation_range(self.equations[name], ranges)
        return ranges

    def remembered(self, make: Callable[..., Result], *args: Hashable) -> Result:
        """`make(self, *args)`. The last few results are kept with the system."""
        kept: dict[Hashable, Any] = self.__dict__.get("_kept", {})
        if (key := (make, *args)) not in kept:
            kept = self.__dict__["_kept"] = dict([*kept.items()][-_REMEMBERED:]) | {key: make(self, *args)}
        return kept[key]

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_kept": {}}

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
            raise param_for_variable(name)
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


def param_for_variable(name: str) -> SCMError:
    return SCMError(f"{name} is a param, but a variable was expected. Change a param with with_params()")


def ordered(parents: Mapping[str, Sequence[str]], place: Callable[[str], Place | None]) -> list[str]:
    try:
        return topological_order(parents)
    except CycleError as error:
        raise error_at(place(error.cycle[0]), str(error)) from None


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
