"""Equations with lags. Their meaning is the system that they unroll to.

An equation is kept under its name as users write it: L[t] for any step, L[0] for one, and V[t][2] for a component.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scm import limits
from scm.equations.declarations import Declaration, Equation, Scope, settings
from scm.equations.evaluation import filled
from scm.equations.expressions import Const, Draw, Expr, Var, rewrite, variables_in
from scm.equations.moments import TIME, Moment, moment, note_types, scope_of, timed_among
from scm.equations.ranges import Range
from scm.equations.schema import STEP, Schema, components
from scm.equations.system import System, ordered, param_for_variable
from scm.errors import SCMError, error_at, unknown


@dataclass(frozen=True)
class Timeline:
    """The shapes in `schema` are those of one step."""

    equations: Mapping[str, Equation]
    params: Mapping[str, float]
    schema: Schema
    history: tuple[Mapping[str, Expr], ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        names = {*self.equations, *self.params, *self.schema.shapes, *self.schema.timed}
        for name in names & {TIME, STEP}:
            raise SCMError(f"in a model with lags, {name!r} names the step. Choose another name")
        self._require_order()

    # What a System has too

    @functools.cached_property
    def types(self) -> dict[str, Equation]:
        """An equation of each static variable and each series, for its labels and its role."""
        return {self.series_of(name): equation for name, equation in self.equations.items()}

    @functools.cached_property
    def ranges(self) -> dict[str, Range]:
        """Of each static variable and each series, over any number of steps."""
        ranges: dict[str, Range] = dict.fromkeys(self.types, (0, 0))
        scope, settled = scope_of(self.types, ranges, self.params, self.schema), None
        for rounds in itertools.count():
            for name, equation in self.equations.items():
                note_types({name: equation}, {}, ranges, scope, rounds > 2)
            if settled == (settled := dict(ranges)):
                break
        return ranges

    @property
    def scope(self) -> Scope:
        return scope_of(self.types, self.ranges, self.params, self.schema)

    def series_of(self, name: str) -> str:
        return found.series if (found := moment(name, self.schema.timed)) else name

    def whole_of(self, name: str) -> str:
        return found.base if (found := moment(name, self.schema.timed)) else self.schema.owners.get(name, name)

    def parts(self, name: str) -> list[str]:
        """The static variables or the series that a name stands for."""
        name = self.series_of(self.scope.canonical(name))
        parts = components(name, self.scope.shape(name))
        if parts[0] not in self.types:
            self.equation(name)
        return parts

    def equation(self, name: str, or_array: bool = True) -> Equation:
        canonical = self.series_of(self.scope.canonical(name))
        if (first := components(canonical, self.scope.shape(canonical))[0]) in self.types:
            return self.types[first]
        if first in self.params:
            raise param_for_variable(name)
        raise SCMError(unknown("variable", name, dict.fromkeys(map(self.whole_of, self.equations))))

    def with_params(self, values: Mapping[str, object]) -> Timeline:
        variables = dict.fromkeys(map(self.whole_of, self.equations))
        return replace(self, params=System.changed_params(self.params, self.schema, variables, values))

    def do(self, changes: Mapping[str, Declaration]) -> Timeline:
        """A bare name sets every step. L[t] sets all but those that have an equation of their own."""
        equations, made = dict(self.equations), dict[str, Expr]()
        for given, change in sorted(changes.items(), key=lambda item: item[0] not in self.schema.timed):
            self.equation(given)
            name = self.scope.canonical(given)
            if (found := moment(name, self.schema.timed)) and found.lag:
                raise SCMError(
                    f"do() sets {found.base}, {found.base}[t] or a step such as {found.base}[3], not {given}"
                )
            for part, expr in settings(given, name, change, self.scope, self.equation(given).states).items():
                series = self.series_of(part)
                targets = (
                    [n for n in self.equations if self.series_of(n) == series] if given in self.schema.timed else [part]
                )
                for target in targets:
                    old = self.equations.get(target) or self.equations[series]
                    own = rewrite(expr, lambda node, t=target, s=series: Var(t) if node == Var(s) else node)  # type: ignore[misc]
                    equations[target], made[target] = old.intervened(target, own, self.ranges[series])
        return Timeline(equations, self.params, self.schema, (*self.history, made) if made else self.history)

    # Steps

    @functools.cached_property
    def references(self) -> dict[str, list[Moment]]:
        timed = self.schema.timed
        return {name: [*filter(None, (moment(p, timed) for p in e.parents))] for name, e in self.equations.items()}

    @functools.cached_property
    def longest_lag(self) -> int:
        return max((found.lag for each in self.references.values() for found in each), default=0)

    @functools.cached_property
    def due(self) -> dict[str, int]:
        """For each static variable, the last step that it depends on, or 0."""
        statics = {name: e for name, e in self.equations.items() if not moment(name, self.schema.timed)}
        due: dict[str, int] = {}
        parents = {name: [p for p in e.parents if p in statics] for name, e in statics.items()}
        order = ordered(parents, lambda name: statics[name].place)
        for name in order:
            steps = [found.step for found in self.references[name]]
            if None in steps or TIME in statics[name].parents:
                raise error_at(
                    statics[name].place, f"{name} has no step, so it cannot use t. Write {name}[t], or name a step"
                )
            due[name] = max([0, *steps, *(due.get(parent, 0) for parent in statics[name].parents)])  # type: ignore[type-var,assignment]
        return due

    @functools.cached_property
    def events(self) -> list[int]:
        """The steps that differ from the usual one."""
        named = [*filter(None, (moment(name, self.schema.timed) for name in self.equations))]
        named += [found for each in self.references.values() for found in each]
        return sorted({0, *(found.step for found in named if found.step is not None)})

    def equations_at(
        self, step: int, resolve: Callable[[Moment | None], Expr], wanted: Collection[str]
    ) -> dict[str, Equation]:
        """Of the wanted series at one step, and of the static variables that are due. `resolve(None)` is t."""
        found = {}
        for series in wanted:
            own = moment(series, self.schema.timed)
            name = own.at(step) if own else series
            equation = self.equations.get(name) or self.equations.get(series)
            if equation and (own or self.due[series] == step):
                found[name] = replace(equation, expr=self._placed(name, equation, step, own is not None, resolve))
        return found

    def _placed(
        self, name: str, equation: Equation, step: int, is_timed: bool, resolve: Callable[[Moment | None], Expr]
    ) -> Expr:
        expr, timed = equation.expr, self.schema.timed
        if step < self.longest_lag and TIME in equation.parents:  # A condition on t may guard a lag.
            guarded = filled(expr, {TIME: Const(step)})
            expr = guarded if set(variables_in(guarded)) < {*equation.parents} - {TIME} else expr

        def change(node: Expr) -> Expr:
            if isinstance(node, Draw) and is_timed:
                return replace(node, owner=name, term=f"{node.term}@{step}")
            if not isinstance(node, Var):
                return node
            found = moment(node.name, timed)
            at = found.step_from(step) if found else self.due.get(node.name, 0)
            if not 0 <= at <= step:
                why = (
                    f"Give it an initial value or an equation of its own, as in {name} = 0"
                    if at < 0
                    else "A cause cannot come after its effect"
                )
                raise error_at(equation.place, f"{name} would need {found.at(step) if found else node.name}. {why}")
            return resolve(found) if found or node.name == TIME else node

        return rewrite(expr, change)

    def unrolled(self, steps: int) -> System:
        """A static variable that needs a later step is left out."""
        series = [name for name in self.types if name not in self.due]
        if steps * len(series) + len(self.due) > limits.VARIABLES:
            raise SCMError(
                f"{steps:,} steps of {len(series):,} variables pass the limit of {limits.VARIABLES:,} variables. "
                "Only sample() takes more"
            )
        found: dict[str, Equation] = {}
        for step in range(steps):
            found |= self._unrolled_at(step)
        names = (name for each in self.types for name in self._names(each, steps))
        history = tuple(self._unrolled_settings(each, steps) for each in self.history)
        return System(
            {name: found[name] for name in names if name in found}, self.params, history, self.schema_for(steps)
        )

    def _unrolled_at(self, step: int) -> dict[str, Equation]:
        return self.equations_at(step, lambda found: Var(found.at(step)) if found else Const(step), self.types)

    def require_steps(self, names: Iterable[str], steps: int) -> None:
        for name in names:
            if (step := self.due.get(self.parts(name)[0], 0)) >= steps:
                raise SCMError(f"{name} depends on step {step}, so steps must be at least {step + 1}")

    def _names(self, series: str, steps: int) -> list[str]:
        own = moment(series, self.schema.timed)
        return [own.at(step) for step in range(steps)] if own else [series]

    def _unrolled_settings(self, made: Mapping[str, Expr], steps: int) -> dict[str, Expr]:
        found = {}
        for name, expr in made.items():
            own = moment(name, self.schema.timed)
            for step in range(steps) if own else [0]:
                target = own.at(step) if own else name
                if target == name or (own and own.step is None and target not in self.equations):
                    values: dict[Any, Expr] = {TIME: Const(step)}
                    values |= {
                        p: Var(ref.at(step)) for p in variables_in(expr) if (ref := moment(p, self.schema.timed))
                    }
                    found[target] = filled(expr, values)
        absent = {name for name, step in self.due.items() if step >= steps}
        return {
            n: e
            for n, e in found.items()
            if n not in absent and ((moment(n) or Moment("", 0, 0, "")).step or 0) < steps
        }

    def schema_for(self, steps: int) -> Schema:
        self.require_steps(self.schema.indicators, steps)
        whole = timed_among(self.equations) & self.schema.timed
        shapes = {
            name: shape
            for name, shape in self.schema.shapes.items()
            if self.due.get(components(name, shape)[0], 0) < steps
        }
        shapes |= {base: (steps, *self.schema.shape(base)) for base in sorted(whole)}
        return replace(self.schema, shapes=shapes, timed=whole)

    def _require_order(self) -> None:
        """Refuses a cycle within a step, and a reference to a step that is yet to come or never was."""
        steps = {step + later for step in self.events for later in (0, 1)} | {*range(min(self.longest_lag, 1000) + 1)}
        for step in sorted(steps):
            found = self._unrolled_at(step)
            parents = {name: [p for p in e.parents if p in found] for name, e in found.items()}
            ordered(parents, lambda name, found=found: found[name].place)  # type: ignore[misc]


def whole_params(system: System | Timeline) -> dict[str, Any]:
    """With each array in one piece."""
    schema, found = system.schema, dict[str, Any]()
    for name in schema.wholes(system.params):
        values = [system.params[part] for part in schema.scalars([name])]
        found[name] = np.reshape(values, schema.shape(name)) if schema.shape(name) else values[0]
    return found
