"""Declarations to a System or, where they have lags, to a Timeline."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from scm.equations.declarations import Declaration, Equation, Scope, defined, require_few
from scm.equations.labels import States
from scm.equations.moments import moment, note_types, scope_of
from scm.equations.ranges import Range
from scm.equations.schema import Schema, components, flattened
from scm.equations.system import System, checked_params
from scm.equations.timeline import Timeline
from scm.errors import SCMError, error_at, unknown
from scm.graph import CycleError, topological_order


def declare(
    declarations: Mapping[str, Declaration],
    params: Mapping[str, object],
    latent: Collection[str],
    states: Mapping[str, States],
    schema: Schema,
) -> System | Timeline:
    if not schema.timed:
        return System.declare(declarations, params, latent, states, schema)
    timeline = _Builder(declarations, params, schema).timeline(latent, states)
    timeline.unrolled(timeline.events[-1] + 1 if schema.indicators else 1).require_sound_schema()
    return timeline


class _Builder:
    def __init__(self, declarations: Mapping[str, Declaration], params: Mapping[str, object], schema: Schema) -> None:
        self._declarations, self._shapes = declarations, dict(schema.shapes)
        self._params = checked_params(flattened(params, self._shapes, True))
        self._schema = replace(schema, shapes=self._shapes)
        self._bases: dict[str, str] = {}
        for name, declaration in declarations.items():
            if (found := moment(name, schema.timed)) and (found.lag or name != found.name):
                raise error_at(
                    declaration.place, f"an equation defines {found.base}[t] or a step such as {found.base}[0]"
                )
            self._bases[name] = found.base if found else schema.owners.get(name, name)
        for name in schema.timed & {*declarations, *self._params}:
            raise SCMError(f"{name} is defined both with and without a step")

    def timeline(self, latent: Collection[str], states: Mapping[str, States]) -> Timeline:
        for name in {*latent, *states}.difference(self._bases.values()):
            raise SCMError(unknown("variable", name, self._bases.values()))
        types, ranges, built = dict[str, Equation](), dict[str, Range](), dict[str, dict[str, Equation]]()
        order, settled, coming = self._order(), None, {base: states.get(base) for base in self._schema.timed}
        while settled != (
            settled := dict(ranges)
        ):  # Python functions are traced again while their parents' types widen.
            for name in order:
                scope = scope_of(types, ranges, self._params, self._schema, coming)
                built[name] = self._built(
                    name, scope, types, states.get(self._bases[name]), self._bases[name] in latent
                )
                require_few(len(types) + len(built[name]) * (not settled))
                note_types(
                    built[name],
                    types,
                    ranges,
                    scope_of(types, ranges, self._params, self._schema, coming),
                    bool(settled),
                )
        equations = {part: equation for name in self._declarations for part, equation in built[name].items()}
        return Timeline(equations, self._params, replace(self._schema))

    def _built(
        self, name: str, scope: Scope, types: Mapping[str, Equation], states: States | None, is_latent: bool
    ) -> dict[str, Equation]:
        found, base, declaration = moment(name, self._schema.timed), self._bases[name], self._declarations[name]
        known = types.get(components(found.series, scope.shape(name))[0]) if found else None
        equations, shape = defined(
            name, declaration, scope, known.states if known else states, is_latent, scope.shape(name)
        )
        if known and (shape != scope.shape(name) or [*equations.values()][-1].states != known.states):
            raise error_at(declaration.place, f"{base} must have the same shape and labels at every step")
        if shape:
            self._shapes[base] = shape
        if found and not (bases := {part.partition("[")[0] for part in equations}) <= self._schema.timed:
            self._schema = replace(self._schema, timed=self._schema.timed | bases)  # with the latents of shared noise
        return equations

    def _order(self) -> list[str]:
        """A variable takes its labels and its shape from its first step, so those come first, after what they read."""
        timed, firsts = self._schema.timed, dict[str, list[str]]()
        starts = {found.base for name in self._declarations if (found := moment(name, timed)) and found.step == 0}
        for name, base in self._bases.items():
            if not (found := moment(name, timed)) or found.step == (0 if base in starts else None):
                firsts.setdefault(base, []).append(name)

        def read_by(base: str) -> list[str]:
            mentions = (each for name in firsts[base] for each in self._declarations[name].mentions)
            bases = (each if each in firsts else str(each).partition("[")[0] for each in mentions)
            return [other for other in dict.fromkeys(bases) if other in firsts and other != base]

        parents = {base: read_by(base) for base in firsts}
        while True:
            try:
                order = [name for base in topological_order(parents) for name in firsts[base]]
                return [*dict.fromkeys([*order, *self._declarations])]
            except CycleError as error:  # It runs through a lag, or else the timeline refuses it.
                if not (lagged := [base for base in error.cycle if base in timed]):
                    raise error_at(self._declarations[firsts[error.cycle[0]][0]].place, str(error)) from None
                for base in error.cycle:
                    parents[base] = [other for other in parents[base] if other != lagged[0]]
