"""Probability tables as things to estimate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scm.equations.declarations import Equation
from scm.equations.evaluation import filled
from scm.equations.expressions import Call, Const, Draw, Expr, Lookup, Op, Param, entries_of, lookup, walk


@dataclass(frozen=True)
class Entry:
    """A kernel for one state's probability in the row of a table that its argument names."""

    name: str
    state: int

    is_distribution = has_steps = False
    keywords = ()
    integer_range = None

    def lowered(self, x64: bool) -> Any:
        raise NotImplementedError("only the likelihood evaluates an unknown table")


@dataclass(frozen=True)
class ProbabilityTable:
    """A Bernoulli or a Categorical whose probabilities are numbers, chosen by subscripts and by `if`."""

    equation: Equation
    rows: np.ndarray
    row: Expr  # which of them a unit takes

    @classmethod
    def of(cls, equation: Equation) -> "ProbabilityTable | None":
        draw, rows = equation.expr, list[list[float]]()
        if not isinstance(draw, Draw) or draw.family.key not in ("Bernoulli", "Categorical"):
            return None

        def numbered(row: list[float]) -> list[Expr]:
            rows.append(row if draw.family.key == "Categorical" else [1 - row[0], row[0]])
            return [Const(len(rows) - 1)]

        try:
            (row,) = _with_rows(draw.args, numbered)
        except LookupError:
            return None
        return None if any(isinstance(node, Draw | Param) for node in walk(row)) else cls(equation, np.array(rows), row)

    def with_rows(self, rows: np.ndarray) -> Equation:
        """The equation in its own form, with these numbers."""
        draw: Any = self.equation.expr
        new: Iterator[list[float]] = iter(rows[:, -len(draw.args) :].tolist())
        args = _with_rows(draw.args, lambda _: [*map(Const, next(new))])
        return self.equation.fixed_at(replace(draw, args=tuple(args)))

    def unknown(self, name: str) -> Equation:
        draw: Any = self.equation.expr
        states = range(self.rows.shape[1])[-len(draw.args) :]
        return self.equation.fixed_at(replace(draw, args=tuple(Call(Entry(name, k), (self.row,)) for k in states)))


def _with_rows(columns: Sequence[Expr], change: Callable[[list[float]], list[Expr]]) -> list[Expr]:
    """Parallel trees, one for each state, with `change` applied to each row of numbers at their leaves."""
    first: Any = columns[0]
    if all(isinstance(c, Op) and c.name == "if" and c.args[0] == first.args[0] for c in columns):
        branches = [_with_rows([c.args[side] for c in columns], change) for side in (1, 2)]  # type: ignore[union-attr]
        return [Op("if", (first.args[0], *pair)) for pair in zip(*branches)]
    if all(
        isinstance(c, Lookup) and (c.indices, c.entries.shape) == (first.indices, first.entries.shape) for c in columns
    ):
        rows = [_with_rows(row, change) for row in zip(*map(entries_of, columns))]  # type: ignore[arg-type]
        return [lookup(entries, first.entries.shape, first.indices) for entries in zip(*rows)]
    numbers = [float(leaf.value) for column in columns if isinstance(leaf := filled(column, {}), Const)]
    if len(numbers) < len(columns):
        raise LookupError
    return change(numbers)
