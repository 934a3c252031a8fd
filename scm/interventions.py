"""Shifts and sweeps. A swept model is a grid of systems, called arms."""

from __future__ import annotations

import functools
import itertools
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scm import limits
from scm.arguments import plain
from scm.equations.declarations import Declaration, Equation, Scope
from scm.equations.expressions import Const, Draw, Expr, Var, lookup, op
from scm.equations.families import FAMILIES
from scm.equations.labels import States, as_states
from scm.equations.queries import fixed_values
from scm.equations.system import System
from scm.errors import SCMError
from scm.tracing.functions import declaration


@dataclass(frozen=True)
class Shift:
    amount: Any


@dataclass(frozen=True)
class Sweep:
    values: tuple[Any, ...]
    coordinates: tuple[Any, ...]


def shift(amount: float | Sweep) -> Shift | Sweep:
    """For `do`: the old mechanism, with its noise, plus `amount`."""
    return Sweep(tuple(map(Shift, amount.values)), amount.coordinates) if isinstance(amount, Sweep) else Shift(amount)


def sweep(values: Iterable[Any] | Mapping[str, Any]) -> Sweep:
    """For `do` and `with_params`: each of these in turn, along a new dimension of the results.

    The coordinates are the values if those are numbers or labels, the keys of a mapping, or else 0, 1, 2 and so on.
    """
    if isinstance(values, str | set) or not isinstance(values, Iterable):
        raise SCMError(f"sweep() takes a list of values, but got {values!r}")
    source = values.values() if isinstance(values, Mapping) else values
    items = tuple(map(plain, itertools.islice(source, limits.SWEEP_ARMS + 1)))
    if not 1 <= len(items) <= limits.SWEEP_ARMS:
        raise SCMError(f"a sweep needs from 1 to {limits.SWEEP_ARMS:,} values")
    if isinstance(values, Mapping):
        return Sweep(items, tuple(values))
    return Sweep(items, coordinates_of(items))


def coordinates_of(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """The items if they are all numbers or all labels, or else their places."""
    is_plain = any(all(isinstance(item, kind) for item in items) for kind in (str, numbers.Real))
    return items if is_plain else tuple(range(len(items)))


def intervention(name: str, value: Any) -> Declaration:
    if isinstance(value, Declaration):
        return value
    if not isinstance(value, Shift):
        return declaration(name, value)

    def build(scope: Scope, states: States | None) -> tuple[Expr | np.ndarray, None]:
        if states:
            raise SCMError(f"{name} has labels, so it cannot be shifted")
        natural, amounts = scope.references(name), fixed_values(f"the shift of {name}", None, value.amount)
        if np.shape(amounts) not in ((), natural.shape):
            raise SCMError(f"{name} has the shape {natural.shape}, but its shift has {np.shape(amounts)}")
        return np.frompyfunc(functools.partial(op, "add"), 2, 1)(natural, amounts), None

    return Declaration([name], build)


def with_regime(system: System, name: str, options: Any) -> System:
    """With a new parent that chooses, with equal chances, between the natural equation and these interventions."""
    old, regime = system.equation(name), f"F_{name}"
    if system.fresh(regime) != regime:
        raise SCMError(f"the regime of {name} needs the name {regime}, but that is taken")
    is_many = isinstance(options, Iterable) and not isinstance(options, str) and getattr(options, "shape", None) != ()
    swept = options if isinstance(options, Sweep) else sweep(options if is_many else [options])
    is_named = swept.coordinates != tuple(range(len(swept.values))) or isinstance(options, Mapping)
    labels = [
        key if is_named else value if isinstance(value, str | numbers.Real) else f"do{key + 1}"
        for key, value in zip(swept.coordinates, swept.values)
    ]
    states = as_states(regime, ["idle", *labels])
    exprs = [old.expr, *(system.do({name: intervention(name, value)}).equations[name].expr for value in swept.values)]
    choice = Draw(FAMILIES["Categorical"], (Const(1 / len(states)),) * len(states), regime, "0")
    equations = {}
    for other, equation in system.equations.items():
        if other == name:
            equations[regime] = Equation(choice, states)
            equation = old.fixed_at(lookup(exprs, (len(states),), [Var(regime)]))
        equations[other] = equation
    return replace(system, equations=equations)


@dataclass(frozen=True)
class Arms:
    """One system for each point of the grid, with the last dimension fastest."""

    systems: tuple[Any, ...]  # all Systems, or all Timelines
    dimensions: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.dimensions.values()))

    def do(self, changes: Mapping[str, Any]) -> Arms:
        def apply(system: System, values: Mapping[str, Any]) -> System:
            return system.do({name: intervention(name, value) for name, value in values.items()})

        def keeps_natural(name: str, value: Any) -> bool:
            options = value.values if isinstance(value, Sweep) else [value]
            mentions = (str(each) for option in options for each in intervention(name, option).mentions)
            return any(each.partition("[")[0] == name.partition("[")[0] for each in mentions)

        for name in changes:
            self.systems[0].equation(name, True)
        replaced = [f"do_{name}" for name, value in changes.items() if not keeps_natural(name, value)]
        return self._without(set(replaced) - set(self.systems[0].params))._crossed(changes, "do_", apply)

    def with_params(self, values: Mapping[str, Any]) -> Arms:
        return self._without(values.keys() & {*self.systems[0].params, *self.systems[0].schema.shapes})._crossed(
            values, "", lambda system, own: system.with_params(own)
        )

    def unrolled(self, steps: int) -> Arms:
        return Arms(tuple(timeline.unrolled(steps) for timeline in self.systems), self.dimensions)

    def with_regimes(self, changes: Mapping[str, Any]) -> Arms:
        systems = self.systems
        for name, options in changes.items():
            systems = tuple(with_regime(system, name, options) for system in systems)
        return Arms(systems, self.dimensions)

    def _without(self, dimensions: Collection[str]) -> Arms:
        """Less the dimensions of earlier sweeps over things that are about to be overwritten."""
        points = itertools.product(*(range(size) for size in self.shape))
        kept = [
            s
            for s, point in zip(self.systems, points)
            if not any(i for i, d in zip(point, self.dimensions) if d in dimensions)
        ]
        return Arms(tuple(kept), {dim: values for dim, values in self.dimensions.items() if dim not in dimensions})

    def _crossed(
        self, changes: Mapping[str, Any], prefix: str, apply: Callable[[System, Mapping[str, Any]], System]
    ) -> Arms:
        sweeps = {name: value for name, value in changes.items() if isinstance(value, Sweep)}
        dimensions = dict(self.dimensions)
        for name, swept in sweeps.items():
            dimension, first = prefix + name, self.systems[0]
            if dimension in dimensions or (prefix and (dimension in first.equations or dimension in first.params)):
                raise SCMError(f"the sweep of {name} needs the dimension {dimension}, but that name is taken")
            dimensions[dimension] = swept.coordinates
        if (count := math.prod(map(len, dimensions.values()))) > limits.SWEEP_ARMS:
            raise SCMError(f"sweeps may cross to {limits.SWEEP_ARMS:,} arms, but these make {count:,}. Loop over some")
        points = list(itertools.product(*(swept.values for swept in sweeps.values())))
        systems = [
            apply(system, {**changes, **dict(zip(sweeps, point))}) for system in self.systems for point in points
        ]
        return Arms(tuple(systems), dimensions)
