"""Data sets and unknowns, split into tables that can be counted and a likelihood for the rest."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from scm.engine import laws
from scm.equations.declarations import Declaration
from scm.equations.evaluation import evaluate
from scm.equations.expressions import Column, Const
from scm.equations.schema import indicator
from scm.equations.system import System
from scm.errors import SCMError, listing, unknown
from scm.fitting.objective import Objective, Part
from scm.fitting.tables import ProbabilityTable
from scm.inference.likelihood import independent_parts
from scm.interventions import intervention
from scm.language.models import parse_interventions
from scm.language.printer import Printer
from scm.observations import Pattern, Table, in_scalars, read_table

_MOST_PARTS = 200


class Problem:
    """`counts` holds the tables whose variables are observed with their parents wherever they matter."""

    def __init__(self, system: System, data: Any, wanted: Collection[str] | None) -> None:
        tables = {name: table for name, e in system.equations.items() if (table := ProbabilityTable.of(e))}
        wanted = wanted if wanted is None else system.schema.scalars(wanted)
        for name in set(wanted or ()) - {*system.params, *tables}:
            raise SCMError(unknown("param or probability table", name, [*system.params, *tables]))
        self.params = [name for name in system.params if wanted is None or name in wanted]
        self.tables = {name: table for name, table in tables.items() if wanted is None or name in wanted}
        if not self.params and not self.tables:
            raise SCMError("there is nothing to fit. Declare each unknown number as a param, as in param effect = 1")
        open_system = system.with_equations({name: table.unknown(name) for name, table in self.tables.items()})
        cases = [case for item in (data if isinstance(data, list) else [data]) for case in _cases(open_system, item)]
        needs = [set(world.ancestors(pattern.values)) for world, pattern in cases]
        self.counts = {}
        for name in self.tables:
            natural = open_system.equations[name]
            uses = [
                case
                for case, needed in zip(cases, needs)
                if name in needed and natural.draws[0] in case[0].equations[name].draws
            ]
            if all(w.equations[name] is natural and {name, *natural.parents} <= p.values.keys() for w, p in uses):
                self.counts[name] = sum(
                    (self._counted(name, pattern) for _, pattern in uses), 0 * self.tables[name].rows
                )
        parts: list[Part] = []
        for world, pattern in cases:
            # What was counted enters the rest only as a constant.
            settled = {
                n: v
                for n, v in pattern.values.items()
                if n in self.counts and world.equations[n] is open_system.equations[n]
            }
            rest = [c for c in pattern.constraints if c.expr.name not in settled]  # type: ignore[union-attr]
            known = world.with_equations(
                {name: world.equations[name].fixed_at(value) for name, value in settled.items()}
            )
            _require_as_set(world, pattern)
            parts += [Part(part, own, pattern.columns, self.params) for part, own in independent_parts(known, rest)]
            if len(parts) > _MOST_PARTS:
                raise SCMError(
                    f"the missing cells split the likelihood into over {_MOST_PARTS} pieces. Drop the rarer patterns"
                )
        self.objective = Objective(parts)

    def _counted(self, name: str, pattern: Pattern) -> np.ndarray:
        table, values = self.tables[name], dict(zip(pattern.values, pattern.columns))
        with np.errstate(all="ignore"):
            rows = evaluate(table.row, np, values, laws.in_numpy)
        if np.isnan(rows).any() or not np.isin(values[name], range(table.rows.shape[1])).all():
            raise SCMError(
                f"the data hold values of {listing([name, *table.equation.parents])} that the table of {name} lacks"
            )
        cells = (rows * table.rows.shape[1] + values[name]).astype(int)
        return np.bincount(cells, minlength=table.rows.size).reshape(table.rows.shape)


def _cases(system: System, item: Any) -> list[tuple[System, Pattern]]:
    """A data set's submodel, with each of its patterns of missing cells."""
    if isinstance(item, tuple):
        if len(item) != 2 or not isinstance(item[1], Mapping | str):
            raise SCMError('expected a pair such as (table, {"X": 1}). Put several data sets in a list')
        item, changes = item
        given = parse_interventions(changes) if isinstance(changes, str) else changes
        world = system.do({name: intervention(name, value) for name, value in given.items()})
    else:
        world = as_recorded(system, item)
    for name in (name for name in world.schema.selected if world.equations[name].expr != Const(1)):
        raise SCMError(
            f"fit does not allow for the selection by {name}, and would be biased by it. "
            f"If the data were not selected, fit model.do({name}=1)"
        )
    return [(world, pattern) for pattern in _with_indicators(read_table(world, in_scalars(world, item))).patterns()]


def _with_indicators(table: Table) -> Table:
    """Which cells are missing is data too, where the model says how that comes about."""
    schema, columns = table.system.schema, dict(table.columns)
    for name in schema.missing:
        parts, masks = schema.scalars([name]), schema.scalars([indicator(name)])
        for mask, part in zip(masks, parts[:: len(parts) // len(masks)]):
            if part in columns:
                columns.setdefault(mask, np.isnan(columns[part]).astype(float))
    return replace(table, columns=columns)


def as_recorded(system: Any, table: Any) -> Any:
    """The submodel that a sample says it was drawn from."""
    recorded = getattr(table, "attrs", {}).get("do", "")
    for text in filter(None, recorded.removeprefix(Printer(system).history()).split("\n\n")):
        system = system.do(_recorded(text))
    return system


def _recorded(text: str) -> dict[str, Declaration]:
    try:
        return parse_interventions(text)
    except SCMError:
        raise SCMError(f'this sample was drawn under {text}. Pass it as a pair, as in (table, {{"X": 1}})') from None


def _require_as_set(world: System, pattern: Pattern) -> None:
    for name, column in pattern.values.items():
        assert isinstance(column, Column)
        value = getattr(world.equations[name].expr, "value", None)
        if value is not None and not np.allclose(pattern.columns[column.index], value, rtol=1e-6, atol=0):
            raise SCMError(f"{name} is set to one value, but the data hold others")
