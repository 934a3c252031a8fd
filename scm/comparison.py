"""Seeing beside doing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from scm import limits
from scm.equations.expressions import Const, Expr, Param, Var, op
from scm.equations.queries import Query, Term, fixed_value, levels
from scm.equations.system import System
from scm.equations.worlds import Worlds, rename
from scm.errors import SCMError, listing
from scm.graph import Graph, Verdict
from scm.inference import sampled
from scm.inference.estimate import Estimate, with_error
from scm.tracing.functions import declaration

_MOST_OUTCOMES, _MOST_SETS = 10, 5
_FIELDS = ("seen", "seen_stderr", "done", "done_stderr")


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """P(Y | X=x) beside P(Y | do(X=x)), or the two means where Y has many values.

    `data` holds `seen`, `done` and their `_stderr`. `seen` is NaN where too few draws had X=x.
    `backdoor` says whether the two must agree, and `adjustment_sets` holds up to five minimal sets.
    """

    treatment: str
    outcome: str
    data: xr.Dataset
    backdoor: Verdict
    adjustment_sets: list[set[str]]

    def __repr__(self) -> str:
        rows = self.rows()
        widths = [max(map(len, column)) for column in zip(*rows)]
        table = ["   ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]
        return "\n".join([*table, "", *self.remarks()])

    def rows(self) -> list[list[str]]:
        """The table as text, with its heading first."""
        x, rows = self.treatment, []
        for quantity, part in self._panels():
            for at, value in enumerate(part[x].values):
                seen, seen_error, done, done_error = (part[field].values[at] for field in _FIELDS)
                shown = "too rarely seen" if np.isnan(seen) else with_error(seen, seen_error)
                rows.append([quantity, str(value), shown, with_error(done, done_error)])
        return [["", x, f"seen: given {x}", f"done: do({x})"], *rows]

    def remarks(self) -> list[str]:
        """What the graph says to adjust for, after any reversal that the numbers show."""
        remarks = [reversal for quantity, part in self._panels() if (reversal := self._reversal(quantity, part))][:1]
        if self.backdoor:
            return [*remarks, "No backdoor path is open, so seeing equals doing. Adjust for nothing."]
        sets = " or ".join("{" + ", ".join(sorted(each)) + "}" for each in self.adjustment_sets)
        advice = f"Adjust for {sets}." if sets else "No set of observed variables removes the bias by adjustment."
        return [*remarks, f"Seeing can differ from doing: {self.backdoor.reason}.", advice]

    def plot(self) -> Any:
        """A Matplotlib figure, with 95% Monte Carlo intervals."""
        from matplotlib import pyplot

        panels = self._panels()
        figure, axes = pyplot.subplots(
            1, len(panels), figsize=(1 + 3.2 * len(panels), 3.2), squeeze=False, layout="constrained"
        )
        for ax, (quantity, part) in zip(axes[0], panels):
            places = np.arange(part.sizes[self.treatment])
            for kind, offset, marker in ("seen", -0.08, "o"), ("done", 0.08, "s"):
                ax.errorbar(places + offset, part[kind], 1.96 * part[f"{kind}_stderr"], fmt=marker, label=kind)
            ax.set_xticks(places, [str(value) for value in part[self.treatment].values], parse_math=False)
            ax.set_xlim(-0.5, len(places) - 0.5)
            ax.set_xlabel(self.treatment, parse_math=False)
            ax.set_ylabel(quantity, parse_math=False)
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
        return figure

    def _panels(self) -> list[tuple[str, xr.Dataset]]:
        y = self.outcome
        if y not in self.data.dims:
            return [(f"E[{y}]", self.data)]
        values = self.data[y].values.tolist()
        return [(f"P({y}={value})", self.data.sel({y: value})) for value in ([1] if values == [0, 1] else values)]

    def _reversal(self, quantity: str, part: xr.Dataset) -> str | None:
        values = part[self.treatment].values
        if len(values) != 2:
            return None
        seen, done = (float(np.diff(part[kind])[0]) for kind in ("seen", "done"))
        if not (seen * done < 0 and abs(seen) > 3 * part.seen_stderr.sum() and abs(done) > 3 * part.done_stderr.sum()):
            return None
        looks, makes = values[::-1] if seen > 0 else values
        x = self.treatment
        return (
            f"Simpson's paradox: {quantity} is higher where {x}={looks} is seen, but higher when {x}={makes} is done."
        )


def compare(
    system: System, graph: Graph, x: str, y: str, values: Iterable[Any] | None, n: int, seed: int
) -> Comparison:
    for name in x, y:
        system.equation(name)
    if x == y:
        raise SCMError(f"the treatment and the outcome must differ, but both are {x}")
    if clash := {x, y} & set(_FIELDS):
        raise SCMError(f"the result names its numbers {listing(_FIELDS)}, so it cannot hold a variable {clash.pop()}")
    settings = _settings(system, x, values)
    worlds = Worlds(system)
    copies = [
        worlds.enter(system.do({x: declaration(x, shown)}), f"{x}={shown}", {y}).get(y, y)
        for shown in settings.values()
    ]
    joint = worlds.system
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
    queries = [Query(Param("0"), (term,), f"the mean of {y} given {term.after_bar}") for term in terms]
    answers = sampled.estimate(joint, queries, n, seed, may_draw_more=False)
    coords = {x: list(settings.values())} | ({y: list(outcomes.values())} if outcomes else {})
    numbers = np.array([_numbers(answer) for answer in answers]).reshape(*map(len, coords.values()), len(_FIELDS))
    data = xr.Dataset(
        {f: (list(coords), numbers[..., i]) for i, f in enumerate(_FIELDS)}, coords, {"seed": seed, "n": n}
    )
    return Comparison(x, y, data, graph.is_backdoor(x, y), list(islice(graph.adjustment_sets(x, y), _MOST_SETS)))


def _settings(system: System, x: str, values: Iterable[Any] | None) -> dict[Any, Any]:
    """The treatment's values, as the engine holds them and as they are shown."""
    states = system.equations[x].states
    if values is None:
        try:
            return dict(levels(system, [x], limits.DISTRIBUTION_VALUES))
        except SCMError as error:
            raise SCMError(
                f"compare needs a discrete treatment: {error}. Name some of its values with values="
            ) from None
    positions = [fixed_value(x, states, value).value for value in values]
    if not positions:
        raise SCMError(f"values must hold at least one value of {x}")
    return {position: states[int(position)] if states else position for position in positions}


def _numbers(answer: Estimate | SCMError) -> tuple[float, float]:
    if isinstance(answer, sampled.Unseen):
        return np.nan, np.nan
    estimate = sampled.require(answer)
    return estimate.value, estimate.stderr
