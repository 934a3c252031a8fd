"""Queries, conditional samples, counterfactuals and likelihoods, over the arms of a model and the rows of a table."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from scm import devices, limits
from scm.datasets import as_dataset, coordinate
from scm.engine.sampling import stored_type
from scm.equations.queries import levels
from scm.equations.system import System
from scm.equations.worlds import coupling_note, merged
from scm.errors import SCMError, listing
from scm.inference.abduction import Abduction
from scm.inference.answers import Effort, answers, answers_by_row, require
from scm.inference.constraints import Constraint
from scm.inference.estimate import Estimate, stacked
from scm.inference.likelihood import log_likelihood
from scm.inference.tempering import Collapsed
from scm.inference.weights import Impossible
from scm.interventions import Arms
from scm.language.queries import Question, parse_question
from scm.observations import UNIT, Pattern, Table, complete_pattern, in_scalars, is_table, read_table, read_unit

COUNTERFACTUAL_DRAWS = 1000


def query(arms: Arms, text: str, given: Any, effort: Effort) -> Estimate:
    if is_table(given := in_scalars(arms.systems[0], given)):
        table = _table(arms, given)
        return stacked([_by_row(system, text, table, effort) for system in arms.systems], arms.dimensions)
    events = read_unit(arms.systems[0], {} if given is None else given).events
    questions = [parse_question(text, system, events) for system in arms.systems]
    found = map(require, answers([(each.system, one) for each in questions for one in each.queries], effort))
    return stacked([stacked([next(found) for _ in each.queries], _spread(each)) for each in questions], arms.dimensions)


def _spread(question: Question) -> dict[str, Sequence[Any]]:
    return {question.variable: question.values} if question.variable else {}


def _table(arms: Arms, data: Any) -> Table:
    if UNIT in arms.systems[0].equations or UNIT in arms.dimensions:
        raise SCMError(f"the rows of a table need the dimension {UNIT!r}, but the model has that name. Rename it")
    return read_table(arms.systems[0], data)


def _by_row(system: System, text: str, table: Table, effort: Effort) -> Estimate:
    parts = []
    for pattern in table.patterns(may_join=True):
        question = parse_question(text, system, pattern.events)
        jobs = [(question.system, each) for each in question.queries]
        parts.append((pattern.rows, answers_by_row(jobs, pattern.columns, table.index[pattern.rows], effort)))
    numbers = np.empty((2, len(table.index), len(question.queries)))
    for rows, estimates in parts:
        numbers[:, rows] = np.transpose([(each.value, each.stderr) for each in estimates], (1, 2, 0))
    coords = {UNIT: coordinate(table.index)} | {name: list(values) for name, values in _spread(question).items()}
    value, stderr = (xr.DataArray(part if question.variable else part[:, 0], coords, list(coords)) for part in numbers)
    every = [each for _, estimates in parts for each in estimates]
    note = max((each.note for each in every), key=len)
    return Estimate(value, stderr, all(e.exact for e in every), max(e.n for e in every), effort.seed, note)


def sample_given(
    arms: Arms, wholes: Sequence[str], given: Any, n: int, seed: int, stream: int, dtype: np.dtype
) -> dict[str, np.ndarray]:
    if is_table(given := in_scalars(arms.systems[0], given)):
        raise SCMError("given= takes one value for each variable here. For a table of units, use counterfactual()")
    unit, names = read_unit(arms.systems[0], given), arms.systems[0].schema.scalars(wholes)
    asked = tuple(unit.constraints), tuple(names), devices.current()
    # A sweep would keep a plan for each of its arms.
    make = _abduction if arms.dimensions else lambda system, *asked: system.remembered(_abduction, *asked)
    parts = [_drawn(make(system, *asked), unit, None, n, seed, stream) for system in arms.systems]
    return _typed(arms.systems, wholes, [[part[at] for part in parts] for at in range(len(names))], dtype)


def _abduction(system: System, constraints: Sequence[Constraint], names: Sequence[str], _devices: Any) -> Abduction:
    return Abduction(system, constraints, names)


class Twins:
    """The variables `names` of each submodel, beside the actual system. Kept between calls, with its plans."""

    def __init__(self, actual: System, submodels: Sequence[System], names: Sequence[str]) -> None:
        self.actual, self.names, scalars = actual, names, actual.schema.scalars(names)
        arms = [(system, f"arm {arm}" if submodels[1:] else "do", scalars) for arm, system in enumerate(submodels)]
        self.joint, self.wanted, (_, *places) = merged([(actual, "", []), *arms])
        self.copies = [[self.wanted[at] for at in arm] for arm in places]
        self.abduction = functools.lru_cache(8)(self._abduction)
        self.note = functools.lru_cache(8)(self._note)

    def _abduction(self, constraints: tuple[Constraint, ...], columns: int) -> Abduction:
        return Abduction(self.joint, constraints, self.wanted, columns)

    def _note(self, seen: tuple[str, ...]) -> str:
        return coupling_note(self.joint, [[*seen, *self.copies[0]], [*seen, *self.copies[-1]]][: len(self.copies)])


def counterfactual(twins: Twins, arms: Arms, evidence: Any, n: int | None, seed: int) -> xr.Dataset:
    """The variables of each arm, for units that meet the evidence in the actual system."""
    actual, names, copies, wanted = twins.actual, twins.names, twins.copies, twins.wanted
    evidence = in_scalars(actual, evidence)
    table = _table(replace(arms, systems=(actual,)), evidence) if is_table(evidence) else None
    patterns = list(table.patterns(may_join=True)) if table else [read_unit(actual, evidence, allows_missing=True)]
    abductions = [twins.abduction(tuple(pattern.constraints), len(pattern.columns)) for pattern in patterns]
    if n is None:
        n = 1 if table and all(abduction.is_settled for abduction in abductions) else COUNTERFACTUAL_DRAWS
    rows = len(table.index) if table else 1
    limits.require_memory(8 * rows * n * len(copies[0]) * len(copies), f"{n:,} draws for each of {rows:,} units")
    if len(patterns) == 1:
        lines = _drawn(abductions[0], patterns[0], table, n, seed, 0).reshape(len(wanted), rows, n)
    else:
        lines = np.empty((len(wanted), rows, n))
        for number, (abduction, pattern) in enumerate(zip(abductions, patterns)):
            part = _drawn(abduction, pattern, table, n, seed, ["pattern", number])
            lines[:, pattern.rows] = part.reshape(len(wanted), len(pattern.rows), n)
    by_copy = dict(zip(wanted, lines))
    columns = _typed(arms.systems, names, [[by_copy[copy] for copy in each] for each in zip(*copies)], np.dtype(float))
    note = twins.note(tuple({name: None for pattern in patterns for name in pattern.names}))
    dimensions = {**arms.dimensions, **({UNIT: table.index} if table else {})}
    states, arrays = (
        [actual.equation(name, True).states for name in names],
        {n: actual.schema.dimensions(n) for n in names},
    )
    return as_dataset(names, columns, states, dimensions, {"seed": seed} | ({"note": note} if note else {}), arrays)


def _drawn(
    abduction: Abduction, pattern: Pattern, table: Table | None, n: int, seed: int, stream: object
) -> np.ndarray:
    try:
        return abduction.draws(pattern.columns, n, seed, stream)
    except (Impossible, Collapsed) as error:
        where = f" in row {table.index[pattern.rows][error.row]}" if table and isinstance(error, Impossible) else ""
        raise SCMError(f"the evidence on {listing(pattern.names)}{where} {error}") from None


def _typed(
    systems: Sequence[System], names: Sequence[str], lines: Sequence[Sequence[np.ndarray]], dtype: np.dtype
) -> dict[str, np.ndarray]:
    """For each name, one array of its type by component and arm. `lines` has each scalar's, by arm."""
    found, rest = {}, iter(lines)
    for name in names:
        parts = systems[0].schema.scalars([name])
        own = [next(rest) for _ in parts]
        found[name] = np.asarray(
            own if own[1:] or own[0][1:] else own[0][0][None, None], stored_type(systems, parts, dtype)
        )
    return found


def log_prob(arms: Arms, data: Any) -> xr.DataArray | float:
    data = in_scalars(arms.systems[0], data)
    table = read_table(arms.systems[0], data) if is_table(data) else None
    patterns = list(table.patterns(may_join=True)) if table else [read_unit(arms.systems[0], data, allows_missing=True)]
    logs = np.empty((len(arms.systems), len(table.index) if table else 1))
    for line, system in zip(logs, arms.systems):
        for pattern in patterns:
            line[pattern.rows] = log_likelihood(system, pattern.constraints, pattern.columns)
    coords = {name: list(values) for name, values in arms.dimensions.items()}
    if table:
        coords[str(next(iter(data.dims))) if isinstance(data, xr.Dataset) else UNIT] = coordinate(table.index)
    if not coords:
        return float(logs[0, 0])
    return xr.DataArray(logs.reshape([len(values) for values in coords.values()]), coords, list(coords), "log_prob")


def joint(system: System, names: Sequence[str]) -> xr.DataArray:
    domains = [levels(system, [name], limits.DISTRIBUTION_VALUES) for name in names]
    if math.prod(shape := [len(domain) for domain in domains]) > limits.TABLE_ENTRIES:
        raise SCMError(f"the joint distribution of {listing(names)} has over {limits.TABLE_ENTRIES:,} entries")
    grid = np.meshgrid(*(np.array([*domain], float) for domain in domains), indexing="ij")
    pattern = complete_pattern(system, names, np.reshape(grid, (len(names), -1)))
    probabilities = np.exp(log_likelihood(system, pattern.constraints, pattern.columns)).reshape(shape)
    return xr.DataArray(probabilities, {name: [*domain.values()] for name, domain in zip(names, domains)}, names)
