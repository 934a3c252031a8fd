"""Equations with lags. Their meaning is the system that they unroll to.

An equation is kept under its name as users write it: L[t] for any step, L[0] for one, and V[t][2] for a component.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from scm import limits
from scm.equations.evaluation import filled
from scm.equations.expressions import Column, Const, Draw, Expr, Var, rewrite, variables_in
from scm.equations.labels import States
from scm.equations.ranges import Range
from scm.equations.schema import STEP, Schema, Shape, components, flattened
from scm.equations.system import Declaration, Equation, Scope, System, checked_params, defined, equation_range, settings
from scm.errors import SCMError, error_at, listing, unknown
from scm.graph import CycleError, topological_order

TIME = "t"
_TIMED = re.compile(r"([^\[]+)\[ *(?:(\d+)|t *(?:- *(\d+))?) *\]((?:\[\d+\])*)", re.DOTALL)


class Moment(NamedTuple):
    """A reference such as V[t-1][2]. It has a `step` or else a `lag`."""

    base: str
    step: int | None
    lag: int
    component: str

    @property
    def series(self) -> str:
        return f"{self.base}[t]{self.component}"

    @property
    def name(self) -> str:
        return (
            self.at(0) if self.step is not None else f"{self.base}[t{f'-{self.lag}' * bool(self.lag)}]{self.component}"
        )

    def step_from(self, now: int) -> int:
        return now - self.lag if self.step is None else self.step

    def at(self, now: int) -> str:
        return f"{self.base}[{self.step_from(now)}]{self.component}"


@functools.lru_cache(2**16)
def _parsed(name: str) -> Moment | None:
    found = _TIMED.fullmatch(name)
    return found and Moment(found[1], found[2] and int(found[2]), int(found[3] or 0), found[4])  # type: ignore[arg-type,return-value]


def moment(name: object, timed: Collection[str] | None = None) -> Moment | None:
    found = _parsed(name) if isinstance(name, str) else None
    return found if found and (timed is None or found.base in timed) else None


def timed_among(names: Iterable[str]) -> frozenset[str]:
    return frozenset(found.base for found in map(moment, names) if found and found.step is None)


class _View(Mapping[str, Any]):
    """Answers for a reference at any step with what is known of its series."""

    def __init__(self, known: Mapping[str, Any], timed: Collection[str], of_time: Any) -> None:
        self._known, self._timed, self._of_time = known, timed, of_time

    def __getitem__(self, name: str) -> Any:
        found = moment(name, self._timed)
        return self._of_time if name == TIME else self._known[found.series if found else name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)


@dataclass(frozen=True)
class _Scope(Scope):
    def is_timed(self, name: str) -> bool:
        return name in self.schema.timed

    def canonical(self, name: str) -> str:
        found = moment(f"{name}[t]" if self.is_timed(name) else name, self.schema.timed)
        return found.name if found else name

    def shape(self, name: str) -> Shape:
        found = moment(name, self.schema.timed)
        return self.schema.shape(found.base + found.component if found else name)


def _scope(
    types: Mapping[str, Equation], ranges: Mapping[str, Range], params: Collection[str], schema: Schema
) -> Scope:
    views = _View(types, schema.timed, Equation(Column(0))), _View(ranges, schema.timed, (0, math.inf))
    return _Scope(views[0], params, views[1], schema)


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

    @classmethod
    def declare(
        cls,
        declarations: Mapping[str, Declaration],
        params: Mapping[str, object],
        latent: Collection[str],
        states: Mapping[str, States],
        schema: Schema,
    ) -> Timeline:
        timed, shapes = schema.timed, dict(schema.shapes)
        values, schema = checked_params(flattened(params, shapes, True)), replace(schema, shapes=shapes, timed=timed)
        members: dict[str, list[str]] = {}
        for name, declaration in declarations.items():
            if (found := moment(name, timed)) and (found.lag or name != found.name):
                raise error_at(
                    declaration.place, f"an equation defines {found.base}[t] or a step such as {found.base}[0]"
                )
            members.setdefault(found.base if found else schema.owners.get(name, name), []).append(name)
        for name in [*latent, *states]:
            if name not in members:
                raise SCMError(unknown("variable", name, members))
        for name in timed & {*declarations, *values}:
            raise SCMError(f"{name} is defined both with and without a step")
        # A variable takes its labels and its shape from its first step.
        firsts = {
            base: [name for name in names if base in timed and moment(name).step == 0]  # type: ignore[union-attr]
            or [name for name in names if base not in timed or moment(name).step is None]  # type: ignore[union-attr]
            for base, names in members.items()
        }
        order = [name for base in _ordered(declarations, firsts) for name in firsts[base]]
        order += [name for name in declarations if name not in {*order}]
        types, ranges, built = dict[str, Equation](), dict[str, Range](), dict[str, dict[str, Equation]]()
        scope, bases = _scope(types, ranges, values, schema), {n: b for b, names in members.items() for n in names}
        for _ in range(len(declarations) + 2):  # Python functions are traced again while their parents' types widen.
            before = dict(ranges)
            for name in order:
                base, found = bases[name], moment(name, timed)
                known = types.get(components(found.series, scope.shape(name))[0]) if found else None
                labels = known.states if known else states.get(base)
                built[name], shape = defined(name, declarations[name], scope, labels, base in latent, scope.shape(name))
                if not known and shape:
                    shapes[base] = shape
                elif known and (shape != scope.shape(name) or next(reversed(built[name].values())).states != labels):
                    raise error_at(
                        declarations[name].place, f"{base} must have the same shape and labels at every step"
                    )
                if found:
                    timed |= {moment(part).base for part in built[name]}  # type: ignore[union-attr]
                    scope = _scope(types, ranges, values, schema := replace(schema, timed=timed))
                _note_types(built[name], types, ranges, scope, bool(before))
            if ranges == before:
                break
        return cls(
            {part: equation for name in declarations for part, equation in built[name].items()}, values, replace(schema)
        )

    # What a System has too

    @functools.cached_property
    def types(self) -> dict[str, Equation]:
        """An equation of each static variable and each series, for its labels and its role."""
        return {self.series_of(name): equation for name, equation in self.equations.items()}

    @functools.cached_property
    def ranges(self) -> dict[str, Range]:
        """Of each static variable and each series, over any number of steps."""
        ranges: dict[str, Range] = {}
        scope, pending = _scope(self.types, ranges, self.params, self.schema), True
        for rounds in range(4 * len(self.equations) + 4):
            before, pending = dict(ranges), False
            for name, equation in self.equations.items():
                if all(parent in scope.ranges for parent in equation.parents):
                    _note_types({name: equation}, {}, ranges, scope, rounds > 0)
                else:  # A lag that is guarded by t may come before any value.
                    pending = True
            if ranges == before and not pending:
                break
            if ranges == before:
                ranges |= {name: None for name in self.types if name not in ranges}
        return ranges

    @property
    def scope(self) -> Scope:
        return _scope(self.types, self.ranges, self.params, self.schema)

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
            raise SCMError(f"{name} is a param, but a variable was expected. Change a param with with_params()")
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
        try:
            order = topological_order({n: [p for p in e.parents if p in statics] for n, e in statics.items()})
        except CycleError as error:
            raise error_at(statics[error.cycle[0]].place, str(error)) from None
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
                why = f"Give {name} an equation of its own" if at < 0 else "A cause cannot come after its effect"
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
            found |= self.equations_at(step, lambda ref, s=step: Var(ref.at(s)) if ref else Const(s), self.types)  # type: ignore[misc]
        names = (name for each in self.types for name in self._names(each, steps))
        history = tuple(self._unrolled_settings(each, steps) for each in self.history)
        return System(
            {name: found[name] for name in names if name in found}, self.params, history, self.schema_for(steps)
        )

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
        whole = {
            base
            for name in self.equations
            if (own := moment(name, self.schema.timed)) and own.step is None
            for base in [own.base]
        }
        shapes = {
            name: shape
            for name, shape in self.schema.shapes.items()
            if self.due.get(components(name, shape)[0], 0) < steps
        }
        for name in self.schema.indicators:
            if (step := self.due.get(self.parts(name)[0], 0)) >= steps:
                raise SCMError(f"{name} depends on step {step}, so steps must be at least {step + 1}")
        shapes |= {base: (steps, *self.schema.shape(base)) for base in sorted(whole)}
        return replace(self.schema, shapes=shapes, timed=frozenset(whole))

    def _require_order(self) -> None:
        """Refuses a cycle within a step, and a reference to a step that is yet to come or never was."""
        steps = {step + later for step in self.events for later in (0, 1)} | {*range(min(self.longest_lag, 1000) + 1)}
        for step in sorted(steps):
            found = self.equations_at(step, lambda ref, s=step: Var(ref.at(s)) if ref else Const(s), self.types)  # type: ignore[misc]
            try:
                topological_order({name: [p for p in e.parents if p in found] for name, e in found.items()})
            except CycleError as error:
                raise error_at(found[error.cycle[0]].place, str(error)) from None


def whole_params(system: System | Timeline) -> dict[str, Any]:
    """With each array in one piece."""
    schema, found = system.schema, dict[str, Any]()
    for name in schema.wholes(system.params):
        values = [system.params[part] for part in schema.scalars([name])]
        found[name] = np.reshape(values, schema.shape(name)) if schema.shape(name) else values[0]
    return found


def declare(
    declarations: Mapping[str, Declaration],
    params: Mapping[str, object],
    latent: Collection[str],
    states: Mapping[str, States],
    schema: Schema,
) -> System | Timeline:
    """A Timeline if the schema has timed variables."""
    if not schema.timed:
        return System.declare(declarations, params, latent, states, schema)
    timeline = Timeline.declare(declarations, params, latent, states, schema)
    timeline.unrolled(timeline.events[-1] + 1 if schema.indicators else 1).require_sound_schema()
    return timeline


def _ordered(declarations: Mapping[str, Declaration], firsts: Mapping[str, list[str]]) -> list[str]:
    def mentioned(base: str) -> list[str]:
        names = (name for first in firsts[base] for name in declarations[first].mentions)
        bases = (name if name in firsts else name.partition("[")[0] for name in names)
        return [other for other in bases if other in firsts and (other != base or len(firsts[base]) == 1)]

    try:
        return topological_order({base: mentioned(base) for base in firsts})
    except CycleError as error:
        raise error_at(
            declarations[firsts[error.cycle[0]][0]].place,
            f"at the first step, {listing(dict.fromkeys(error.cycle))} cannot be computed: {error}. "
            f"A variable with a lag needs an initial value, as in {error.cycle[0]}[0] = 0",
        ) from None


def _note_types(
    equations: Mapping[str, Equation], types: dict[str, Equation], ranges: dict[str, Range], scope: Scope, widens: bool
) -> None:
    """Joins each equation's range to that of its series. Bounds that still grow after the first round are dropped."""
    for name, equation in equations.items():
        series = found.series if (found := moment(name, scope.schema.timed)) else name
        new = equation_range(equation, scope.ranges)
        old = ranges.get(series, new)
        if new and old:
            far = not (new[0] >= 0 and new[1] <= 1) and widens
            low = min(old[0], new[0]) if new[0] >= old[0] or not far else -math.inf
            new = low, max(old[1], new[1]) if new[1] <= old[1] or not far else math.inf
        types.setdefault(series, equation)
        ranges[series] = old and new
