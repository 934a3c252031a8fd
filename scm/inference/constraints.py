"""A condition as bounds on expressions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scm.equations.evaluation import filled, formula, less, numbers, total
from scm.equations.expressions import Column, Const, Expr, Op, Var, rewrite, variables_in
from scm.equations.ranges import Range, range_of
from scm.equations.system import System

TINY = 1e-300  # x >= TINY stands for x > 0. XLA rounds the very smallest numbers to 0.
TRUE, FALSE, LOWEST, HIGHEST = Const(1), Const(0), Const(-math.inf), Const(math.inf)
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq"}


@dataclass(frozen=True)
class Constraint:
    """low <= expr <= high. Without `high`, the expression equals `low`."""

    expr: Expr
    low: Expr
    high: Expr | None = None

    def event(self, ranges: Mapping[str, Range]) -> Expr:
        if self.high is None:
            return equality(self.expr, self.low, ranges)
        sides = [("ge", self.low, LOWEST), ("le", self.high, HIGHEST)]
        return total("and", [formula(name, self.expr, bound) for name, bound, none in sides if bound != none])


def equality(expr: Expr, value: Expr, ranges: Mapping[str, Range]) -> Expr:
    """A real number that was computed need only equal the value but for rounding."""
    if range_of(expr, ranges) and (isinstance(value, Const | Column) or range_of(value, ranges)):
        return formula("eq", expr, value)
    terms = expr.args if isinstance(expr, Op) and expr.name == "add" else ()
    return formula("close", expr, value, total("add", [formula("abs", part) for part in (value, *terms)]))


def tolerant(target: Expr, ranges: Mapping[str, Range]) -> Expr:
    """With each equality taken as evidence takes it."""

    def change(node: Expr) -> Expr:
        is_equality = isinstance(node, Op) and node.name == "eq"
        return equality(node.args[0], node.args[1], ranges) if is_equality else node  # type: ignore[union-attr]

    return rewrite(target, change)


def constraints_of(condition: Expr | None, system: System) -> list[Constraint]:
    """The equalities first. Bounds on one expression are joined."""
    points: list[Constraint] = []
    bounds: dict[Expr, tuple[float, float]] = {}
    pending = [filled(condition, numbers(system.params)) if system.params else condition] if condition else []
    while pending:
        event = pending.pop()
        if isinstance(event, Op) and event.name == "and":
            pending += [
                part if range_of(part, system.ranges) == (0, 1) else Op("ne", (part, FALSE))
                for part in reversed(event.args)
            ]
        elif not isinstance(event, Op) or event.name not in _MIRRORED:
            points.append(Constraint(event, TRUE))
        else:
            name, (left, right) = event.name, event.args
            if isinstance(left, Const):
                name, left, right = _MIRRORED[name], right, left
            if not isinstance(right, Const | Column):
                right = filled(right, {})
            if not isinstance(right, Const | Column):
                left, right = less(left, right), FALSE
            if name == "eq":
                points.append(Constraint(left, right))
            else:
                assert isinstance(right, Const)
                low, high = _interval(name, right.value)
                old_low, old_high = bounds.get(left, (low, high))
                bounds[left] = max(low, old_low), min(high, old_high)
    return points + [Constraint(expr, Const(low), Const(high)) for expr, (low, high) in bounds.items()]


def _interval(comparison: str, bound: float) -> tuple[float, float]:
    side = 1 if comparison in ("gt", "ge") else -1
    if comparison in ("gt", "lt"):
        bound = math.nextafter(bound, side * math.inf) if bound else side * TINY
    return (float(bound), math.inf) if side == 1 else (-math.inf, float(bound))


def observed(constraints: Sequence[Constraint]) -> dict[str, Constraint]:
    """For each variable whose value is given, the first constraint that gives it."""
    return {c.expr.name: c for c in reversed(constraints) if isinstance(c.expr, Var) and c.high is None}


def mentioned(constraints: Sequence[Constraint]) -> list[str]:
    return variables_in(*(constraint.expr for constraint in constraints))
