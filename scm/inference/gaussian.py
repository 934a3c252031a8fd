"""The exact posterior where evidence and target are linear in normal noise.

Observed variables are constants here, so an equation may be any function of them.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scm.engine import laws
from scm.equations.densities import LOG_ROOT_TAU, log_normal_mass
from scm.equations.evaluation import applied
from scm.equations.expressions import Address, Column, Const, Draw, Expr, Op, Param, Var, children, variables_in
from scm.equations.operations import COMPARISONS
from scm.equations.system import System
from scm.inference.constraints import Constraint, constraints_of, observed
from scm.inference.elimination import Budget, NotExact

_RANK_TOLERANCE, _CONSISTENCY = 1e-13, 1e-9


class Line(NamedTuple):
    """constant + weights @ noise. The constant may differ between rows; a line without noise has no weights."""

    constant: Any
    weights: np.ndarray | None = None

    def times(self, factor: Any) -> "Line":
        if self.weights is not None and np.ndim(factor):
            raise NotExact("a coefficient differs between the rows of evidence")
        return Line(self.constant * factor, None if self.weights is None else self.weights * factor)


class Gaussian:
    """Takes the constraints that are linear equalities, and leaves the `rest`."""

    def __init__(
        self,
        system: System,
        constraints: Sequence[Constraint],
        addresses: Sequence[Address],
        columns: Sequence[np.ndarray],
        budget: Budget,
    ) -> None:
        seen = observed(constraints)
        fixed = {name: system.equations[name].fixed_at(constraint.low) for name, constraint in seen.items()}
        self._system, self._columns, self._budget = system.with_equations(fixed), columns, budget
        self._addresses = {address: at for at, address in enumerate(addresses)}
        self._lines: dict[str, Line] = {}
        self.rest, taken, lines = [], [], []
        for constraint in constraints:
            is_first = isinstance(constraint.expr, Var) and seen.get(constraint.expr.name) is constraint
            expr = system.equations[constraint.expr.name].expr if is_first else constraint.expr  # type: ignore[union-attr]
            try:
                line = None if constraint.high else self._line(expr)
            except NotExact:
                line = None
            if line is None or line.weights is None or not line.weights.any():
                self.rest.append(constraint)
            else:
                taken += [constraint.expr.name] if is_first else []  # type: ignore[union-attr]
                lines.append((line, self._line(constraint.low).constant))
        self.system = system.with_equations({name: fixed[name] for name in taken})  # for the rest
        self._solve(lines)

    def _solve(self, lines: Sequence[tuple[Line, Any]]) -> None:
        """The noise is `_mean` within the span of `_basis`, and is still standard normal across it."""
        rows = len(self._columns[0]) if self._columns else 1
        if not lines:
            self._basis, self._mean = np.zeros((0, len(self._addresses))), np.zeros((0, 1))
            self.log_evidence, self.has_density = np.zeros(1), True
            return
        weights = np.array([line.weights for line, _ in lines])
        norms = np.abs(weights).max(1, keepdims=True)
        gaps = np.array([np.broadcast_to(value - line.constant, rows) for line, value in lines]) / norms
        left, singular, right = np.linalg.svd(weights / norms, full_matrices=False)
        rank = int((singular > _RANK_TOLERANCE * singular[0]).sum())
        left, singular, self._basis = left[:, :rank], singular[:rank], right[:rank]
        self._mean, self.has_density = left.T @ gaps / singular[:, None], rank == len(lines)
        self.log_evidence = (
            -0.5 * (self._mean**2).sum(0) - np.log(singular).sum() - np.log(norms).sum() - rank * LOG_ROOT_TAU
        )
        if not self.has_density:
            sizes = np.array([np.broadcast_to(abs(value) + abs(line.constant), rows) for line, value in lines]) / norms
            is_met = np.abs(gaps - left @ (left.T @ gaps)).max(0) <= _CONSISTENCY * sizes.max(0)
            self.log_evidence = np.where(is_met, self.log_evidence, -np.inf)

    def _line(self, expr: Expr) -> Line:
        with np.errstate(all="ignore"):
            if missing := [name for name in variables_in(expr) if name not in self._lines]:
                for name in self._system.ancestors(missing):
                    if name not in self._lines:
                        self._define(name)
            return _checked(self._of(expr, "the query"))

    def _define(self, name: str) -> None:
        equation = self._system.equations[name]
        if len(self._lines) * len(self._addresses) > 2 * self._budget.entries:
            raise NotExact(f"its covariance has over {2 * self._budget.entries:.2g} entries")
        line = _checked(self._of(equation.expr, name))
        if equation.states and (
            line.weights is not None or not np.isin(line.constant, range(len(equation.states))).all()
        ):
            raise NotExact(f"{name} has labels")
        self._lines[name] = line

    def _of(self, expr: Expr, owner: str) -> Line:
        match expr:
            case Var(name):
                return self._lines[name]
            case Const(value):
                return Line(np.float64(value))
            case Param(name):
                return Line(np.float64(self._system.params[name]))
            case Column(index):
                return Line(self._columns[index])
            case Draw(family) if family.key != "Normal":
                raise NotExact(f"{owner} draws from {family.name}")
            case Op("if", (condition, then, otherwise)):
                test = self._of(condition, owner)
                if test.weights is None and not np.ndim(test.constant) and np.isfinite(test.constant):
                    return self._of(then if test.constant else otherwise, owner)
        parts = [self._of(child, owner) for child in children(expr)]
        noisy = [part for part in parts if part.weights is not None]
        if isinstance(expr, Draw):
            if parts[1].weights is not None or not np.all(parts[1].constant >= 0):
                raise NotExact(f"the scale of {owner}'s noise varies")
            unit = np.zeros(len(self._addresses))
            unit[self._addresses[expr.address]] = 1
            return _sum([parts[0], Line(0.0, unit).times(parts[1].constant)])
        if not noisy:
            return Line(applied(expr, np, [part.constant for part in parts], laws.in_numpy))
        match expr:
            case Op("add"):
                return _sum(parts)
            case Op("neg"):
                return noisy[0].times(-1)
            case Op("mul") if len(noisy) == 1:
                return noisy[0].times(math.prod(part.constant for part in parts if part.weights is None))
            case Op("div") if parts[1].weights is None:
                return noisy[0].times(1 / parts[1].constant)
        raise NotExact(f"{owner} is not linear")

    def _posterior(self, expr: Expr) -> Line:
        """With the noise that the evidence leaves."""
        constant, weights = self._line(expr)
        if weights is None:
            return Line(constant, np.zeros(len(self._addresses)))
        seen = self._basis @ weights
        left = weights - seen @ self._basis
        is_rounding = np.abs(left).max() <= 1e-14 * np.abs(weights).max()
        return Line(constant + seen @ self._mean, 0 * left if is_rounding else left)

    def loadings(self, name: str) -> Any:
        """A variable's weights on the noise that the evidence leaves."""
        return self._posterior(Var(name)).weights

    def statistic(self, statistic: str, target: Expr) -> Any:
        if isinstance(target, Op) and target.name in (*COMPARISONS, "and"):
            probability = self._probability(target)
            return probability if statistic == "mean" else probability * (1 - probability)
        if statistic == "variance":
            weights: Any = self._posterior(target).weights
            return weights @ weights
        match target:
            case Op("add", parts):
                return sum(self.statistic(statistic, part) for part in parts)
            case Op("neg", (part,)):
                return -self.statistic(statistic, part)
            case Op("pow", (part, Const(2))):
                return self.statistic(statistic, Op("mul", (part, part)))
            case Op("mul", (*rest, last)):
                a, b = self._posterior(Op("mul", tuple(rest))), self._posterior(last)
                return a.constant * b.constant + a.weights @ b.weights  # type: ignore[operator]
        return self._posterior(target).constant

    def _probability(self, event: Expr) -> Any:
        constraints = constraints_of(event, self._system)
        if len(constraints) > 1:
            raise NotExact("the event bounds several quantities")
        (constraint,) = constraints
        mean, weights = self._posterior(constraint.expr)
        if not (spread := float(np.linalg.norm(weights))):  # type: ignore[arg-type]
            raise NotExact("the evidence settles the event")  # Rounding could decide it either way.
        if constraint.high is None:
            return 0 * mean
        low, high = ((end.value - mean) / spread for end in (constraint.low, constraint.high))  # type: ignore[union-attr]
        with np.errstate(all="ignore"):
            return np.exp(log_normal_mass(np, low, high))

    def noise(self, rows: np.ndarray, random: np.random.Generator) -> dict[Address, np.ndarray]:
        """A draw from the posterior for each of these rows, of the noise that the evidence bears on."""
        used = np.flatnonzero(self._basis.any(0))
        basis, fresh = self._basis[:, used], random.standard_normal((len(used), len(rows)))
        fresh += basis.T @ (self._mean[:, np.minimum(rows, self._mean.shape[1] - 1)] - basis @ fresh)
        addresses = list(self._addresses)
        return {addresses[at]: line for at, line in zip(used, fresh)}


def _sum(parts: Sequence[Line]) -> Line:
    weights = [part.weights for part in parts if part.weights is not None]
    return Line(sum(part.constant for part in parts), sum(weights[1:], weights[0]))


def _checked(line: Line) -> Line:
    if not np.isfinite(line.constant).all() or (line.weights is not None and not np.abs(line.weights).max() < 1e150):
        raise NotExact("a value is not finite")
    return line
