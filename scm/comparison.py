"""Seeing beside doing."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from scm import limits
from scm.arguments import stream_key
from scm.engine.runner import Plan
from scm.engine.sampling import drawn
from scm.equations.expressions import Const, Expr, Param, Var, op
from scm.equations.queries import Query, Term, fixed_value, levels
from scm.equations.system import System
from scm.equations.worlds import potential_outcomes, rename
from scm.errors import SCMError
from scm.graph import Graph, Verdict
from scm.inference.abduction import Abduction
from scm.inference.answers import Effort, answers, require
from scm.inference.estimate import Estimate, with_error
from scm.inference.groups import Unseen
from scm.observations import complete_pattern
from scm.text import advice, aligned
from scm.tracing.functions import declaration

_MOST_OUTCOMES, _MOST_SETS, _GRID_POINTS = 10, 5, 15
_DISTRIBUTION_DRAWS, _BATCHES = 20_000, 20
_SHARES = np.arange(1, 200) / 200
_FIELDS = ("seen", "seen_stderr", "done", "done_stderr")
_DISTANCES, _QUANTILES = ("distance", "distance_stderr"), ("seen_quantile", "done_quantile")


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """P(Y | X=x) beside P(Y | do(X=x)), or the two means where Y has many values.

    `data` holds `seen`, `done`, `distance` and their `_stderr`. `seen` is NaN where X=x is never seen. The distance
    is total variation or, beside means, Wasserstein's; then `seen_quantile` and `done_quantile` hold the distributions.
    `backdoor` says whether the two must agree, and `adjustment_sets` holds up to five minimal sets.
    """

    treatment: str
    outcome: str
    data: xr.Dataset
    backdoor: Verdict
    adjustment_sets: list[set[str]]
    is_curve: bool = False

    def __repr__(self) -> str:
        return "\n".join([*aligned(self.rows()), "", *self.remarks()])

    def rows(self) -> list[list[str]]:
        """The table as text, with its heading first."""
        x, rows = self.treatment, []
        for quantity, part in self._panels():
            for at, value in enumerate(part[_axis(x)].values):
                seen, seen_error, done, done_error = (part[field].values[at] for field in _FIELDS)
                shown = "too rarely seen" if np.isnan(seen) else with_error(seen, seen_error, 7)
                apart = (
                    "" if np.isnan(seen) else with_error(part.distance[at].item(), part.distance_stderr[at].item(), 7)
                )
                rows.append([quantity, str(value), shown, with_error(done, done_error, 7), apart])
        return [["", x, f"seen: given {x}", f"done: do({x})", "distance"], *rows]

    def remarks(self) -> list[str]:
        """What the graph says to adjust for, after any reversal that the numbers show."""
        remarks = [reversal for quantity, part in self._panels() if (reversal := self._reversal(quantity, part))][:1]
        if self.backdoor:
            return [*remarks, "No backdoor path is open, so seeing equals doing. Adjust for nothing."]
        return [*remarks, f"Seeing can differ from doing: {self.backdoor.reason}.", advice(self.adjustment_sets)]

    def plot(self) -> Any:
        """A Matplotlib figure, with 95% Monte Carlo intervals. Beside means, it draws the distributions."""
        from scm.plots import comparison_figure

        return comparison_figure(self._panels(), _axis(self.treatment), self.outcome, self.is_curve)

    def _panels(self) -> list[tuple[str, xr.Dataset]]:
        y = self.outcome
        if _axis(y) not in self.data.dims:
            return [(f"E[{y}]", self.data)]
        values = self.data[_axis(y)].values.tolist()
        return [
            (f"P({y}={value})", self.data.sel({_axis(y): value})) for value in ([1] if values == [0, 1] else values)
        ]

    def _reversal(self, quantity: str, part: xr.Dataset) -> str | None:
        values = part[_axis(self.treatment)].values
        if len(values) != 2:
            return None
        seen, done = (float(np.diff(part[kind])[0]) for kind in ("seen", "done"))
        if not (
            seen * done < -1e-24 and abs(seen) > 3 * part.seen_stderr.sum() and abs(done) > 3 * part.done_stderr.sum()
        ):
            return None
        looks, makes = values[::-1] if seen > 0 else values
        x = self.treatment
        return (
            f"Simpson's paradox: {quantity} is higher where {x}={looks} is seen, but higher when {x}={makes} is done."
        )


def _axis(name: str) -> str:
    """A variable's dimension. One that is named like a field gets an underscore."""
    return name + "_" * (name.rstrip("_") in (*_FIELDS, *_DISTANCES, *_QUANTILES, "share"))


def compare(system: System, graph: Graph, x: str, y: str, values: Iterable[Any] | None, effort: Effort) -> Comparison:
    for name in x, y:
        system.equation(name)
    if x == y:
        raise SCMError(f"the treatment and the outcome must differ, but both are {x}")
    settings = _settings(system, x, values, effort.seed)
    joint, copies = potential_outcomes(system, x, y, [(v, declaration(x, v)) for v in settings.values()])
    try:
        outcomes = levels(joint, [y, *copies], _MOST_OUTCOMES)
    except SCMError:
        outcomes = {}  # Y has too many values to list, so its means are compared.
    targets: Sequence[Expr] = [op("eq", Var(y), Const(level)) for level in outcomes] or [Var(y)]
    terms = [
        term
        for (position, shown), copy in zip(settings.items(), copies)
        for target in targets
        for term in (
            Term("mean", target, op("eq", Var(x), Const(position)), f"{x}={shown}"),
            Term("mean", rename(target, {y: copy}), None, f"do({x}={shown})"),
        )
    ]
    found = answers(
        [(joint, Query(Param("0"), (term,), f"the mean of {y} given {term.after_bar}")) for term in terms], effort
    )
    coords = {_axis(x): list(settings.values())} | ({_axis(y): list(outcomes.values())} if outcomes else {})
    numbers = np.array([_numbers(answer) for answer in found]).reshape(*map(len, coords.values()), len(_FIELDS))
    attrs = {"seed": effort.seed, "n": max(getattr(answer, "n", 0) for answer in found)}
    data = xr.Dataset({f: (list(coords), numbers[..., i]) for i, f in enumerate(_FIELDS)}, coords, attrs)
    if outcomes:
        errors = np.hypot(data.seen_stderr, data.done_stderr)
        distances = [part.sum(_axis(y), skipna=False) / 2 for part in (abs(data.seen - data.done), errors)]
        data = data.assign(dict(zip(_DISTANCES, distances)))
    else:
        data = _with_distributions(data, joint, x, y, list(settings), copies, effort)
    backdoor = graph.is_backdoor(x, y)
    if backdoor:
        data = data.assign({name: 0 * data[name] for name in _DISTANCES})
    is_curve = not system.equations[x].states and len(settings) > _MOST_OUTCOMES // 2
    return Comparison(x, y, data, backdoor, list(islice(graph.adjustment_sets(x, y), _MOST_SETS)), is_curve)


def _with_distributions(
    data: xr.Dataset, joint: System, x: str, y: str, settings: Sequence[float], copies: Sequence[str], effort: Effort
) -> xr.Dataset:
    """Adds both distributions' quantiles, and the Wasserstein distance between them."""
    n, is_seen = _BATCHES * max(2, min(effort.n, _DISTRIBUTION_DRAWS) // _BATCHES), data.seen.notnull().values
    distinct = list(dict.fromkeys(copies))
    done = drawn(Plan(joint, distinct, np.dtype(float)), stream_key(effort.seed), n)[[*map(distinct.index, copies)]]
    seen = np.full_like(done, np.nan)
    if is_seen.any():
        pattern = complete_pattern(joint, [x], np.array([settings], float)[:, is_seen])
        lines = Abduction(joint, pattern.constraints, [y], 1).draws(pattern.columns, n, effort.seed, "seen")
        seen[is_seen] = lines.reshape(-1, n)

    def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.abs(np.sort(a) - np.sort(b)).mean(-1)

    # Two samples of one distribution are some way apart too. That much counts as error.
    floor = (distance(*np.split(seen, 2, 1)) + distance(*np.split(done, 2, 1))) / 8**0.5
    spread = distance(*(part.reshape(len(part), _BATCHES, -1) for part in (seen, done))).std(1, ddof=1) / _BATCHES**0.5
    quantiles = [((_axis(x), "share"), np.quantile(part, _SHARES, axis=1).T) for part in (seen, done)]
    distances = [(_axis(x), distance(seen, done)), (_axis(x), np.hypot(spread, floor))]
    return data.assign(dict(zip(_DISTANCES + _QUANTILES, distances + quantiles))).assign_coords(share=_SHARES)


def _settings(system: System, x: str, values: Iterable[Any] | None, seed: int) -> dict[Any, Any]:
    """The treatment's values, as the engine holds them and as they are shown."""
    states = system.equations[x].states
    if values is None:
        try:
            return dict(levels(system, [x], limits.DISTRIBUTION_VALUES))
        except SCMError:
            values = _grid(system, x, seed)
    positions = [fixed_value(x, states, value).value for value in values]
    if not positions:
        raise SCMError(f"values must hold at least one value of {x}")
    return {position: states[int(position)] if states else position for position in positions}


def _grid(system: System, x: str, seed: int) -> list[float]:
    """Values that the treatment does take, across the middle 95% of it."""
    (draws,) = drawn(Plan(system, [x], np.dtype(float)), stream_key(seed), _DISTRIBUTION_DRAWS)
    grid = np.unique(np.quantile(draws, np.linspace(0.025, 0.975, _GRID_POINTS), method="inverted_cdf")).tolist()
    if system.ranges[x]:
        is_short = grid[-1] - grid[0] < _GRID_POINTS
        return [*range(int(grid[0]), int(grid[-1]) + 1)] if is_short else [*map(int, grid)]
    if len(grid) < 2:
        return grid
    digits = 1 - math.floor(math.log10(np.diff(grid).min()))
    return [value if (draws == value).sum() > 1 else round(value, digits) for value in grid]


def _numbers(answer: Estimate | SCMError) -> tuple[float, float]:
    if isinstance(answer, Unseen):
        return np.nan, np.nan
    estimate = require(answer)
    return estimate.value, estimate.stderr
