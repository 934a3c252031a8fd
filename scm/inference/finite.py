"""The exact posterior where all the noise that matters is finite."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from scm.engine.diagnosis import explained
from scm.equations.declarations import Equation
from scm.equations.expressions import Address, Column, Const, Expr, Op, Var
from scm.equations.system import System
from scm.inference.constraints import Constraint, mentioned
from scm.inference.elimination import ROWS, Budget, Elimination, Factor
from scm.inference.network import Network


class Finite:
    """Given the constraints, and weighted by the exponentials of the variables `log_weights`."""

    def __init__(
        self,
        system: System,
        constraints: Sequence[Constraint],
        log_weights: Sequence[str],
        columns: Sequence[np.ndarray],
        budget: Budget,
    ) -> None:
        self._network = network = Network(system, columns, budget)
        self._states: dict[int, Any] = {}
        self._factors: list[Factor] = []
        self._eliminations: dict[tuple[int, ...], Elimination] = {}
        self._doubts: list[tuple[Expr, Factor]] = []
        network.define([*mentioned(constraints), *log_weights])
        # A fault passes as evidence, so that it is reported unless other evidence rules it out.
        for constraint in constraints:
            if not self._fixes(constraint, columns):
                scope, holds = self._doubted(constraint.event(system.ranges))
                self._factors.append(Factor(scope, (holds != 0) * 1.0))
        self._log_factors = []
        for name in log_weights:
            scope, logs = network.variables[name]
            if not (is_sound := logs < np.inf).all():
                self._doubts.append((Var(name), Factor(scope, ~is_sound)))
                logs = np.where(is_sound, logs, 0)
            self._log_factors.append(Factor(scope, logs))

    def _fixes(self, constraint: Constraint, columns: Sequence[np.ndarray]) -> bool:
        node = self._network.nodes.get(constraint.expr.name) if isinstance(constraint.expr, Var) else None
        if node is None or constraint.high or node in self._states:
            return False
        match constraint.low:
            case Const(value) if value in range(self._network.sizes[node]):
                self._states[node] = int(value)
            case Column(index, (low, high)) if low >= 0 and high < self._network.sizes[node]:
                self._states[node] = columns[index].astype(np.intp)
        return node in self._states

    def _doubted(self, expr: Expr) -> Factor:
        values = self._network.values(expr)
        if not (is_sound := np.isfinite(values.array)).all():
            self._doubts.append((expr, Factor(values.scope, ~is_sound)))
        return values

    def _elimination(self, kept: tuple[int, ...], *more: Factor) -> Elimination:
        network, states = self._network, self._states
        if more or kept not in self._eliminations:
            evidence = [*self._factors, *more]
            needed = [*kept, *states, *(node for factor in evidence + self._log_factors for node in factor.scope)]
            factors = [network.factor(group, states) for group in network.groups(needed)]
            factors += [factor.at(states) for factor in evidence]
            logs = [factor.at(states) for factor in self._log_factors]
            found = Elimination(factors, logs, kept, network.sizes, network.budget)
            if more:
                return found
            self._eliminations[kept] = found
        return self._eliminations[kept]

    def _require_no_fault(self) -> None:
        network = self._network
        doubts = [(Var(n), Factor((v := network.variables[n]).scope, ~np.isfinite(v.array))) for n in network.suspects]
        for expr, (scope, is_faulty) in doubts + self._doubts:
            found = self._elimination((), Factor(scope, is_faulty * 1.0))
            if (is_reached := found.log_evidence > -np.inf).any():
                row = is_reached.argmax(keepdims=True)
                states = found.states(row, np.random.default_rng(0)) | self._states_in(row)
                probe = functools.partial(self._probe, states)
                name = expr.name if isinstance(expr, Var) else network.system.fresh("the query")
                system = network.system.with_equations({} if isinstance(expr, Var) else {name: Equation(expr)})
                raise explained(system, name, probe, np.dtype(float))
        network.suspects, self._doubts = [], []

    def _probe(self, states: dict[int, Any], exprs: Sequence[Expr]) -> list[float]:
        values = [self._network.values(expr) for expr in exprs]
        for group in self._network.groups(node for each in values for node in each.scope):
            self._complete(group[0], states)
        return [float(each.at(states).array.flat[0]) for each in values]

    def _complete(self, node: int, states: dict[int, Any]) -> None:
        """Give a node that the fault did not depend on its likeliest state."""
        while node not in states:
            scope, table = self._network.factor([node], states)
            if others := [other for other in scope if other not in (node, ROWS)]:
                self._complete(others[0], states)
            else:
                states[node] = int(table.argmax())

    def _states_in(self, rows: np.ndarray) -> dict[int, Any]:
        return {node: state[rows] if np.ndim(state) else state for node, state in self._states.items()}

    def log_evidence(self) -> np.ndarray:
        self._require_no_fault()
        return (next(iter(self._eliminations.values()), None) or self._elimination(())).log_evidence

    def statistic(self, statistic: str, target: Expr) -> np.ndarray:
        if statistic == "mean" and isinstance(target, Op) and target.name == "add":
            return sum(self.statistic(statistic, part) for part in target.args)  # type: ignore[return-value]
        values = self._doubted(target).at(self._states)
        self._require_no_fault()
        kept = tuple([node for node in values.scope if node != ROWS])
        probabilities, axes = self._elimination(kept).probabilities, tuple(range(len(kept)))
        y = np.where(probabilities > 0, values.over((*kept, ROWS)), 0)
        mean = (probabilities * y).sum(axes)
        return mean if statistic == "mean" else (probabilities * (y - mean) ** 2).sum(axes)

    def noise(self, rows: np.ndarray, random: np.random.Generator) -> dict[Address, np.ndarray]:
        """A draw from the posterior for each of these rows, as standard normals."""
        from scipy.special import ndtri

        self._require_no_fault()
        states = self._elimination(()).states(rows, random) | self._states_in(rows)
        noise = {}
        for group in self._network.groups(states):
            if address := self._network.addresses.get(group[0]):
                _, below, mass, above = self._network.noise_intervals(group, states)
                share = random.random(len(rows))
                below, above = below + share * mass, above + (1 - share) * mass
                noise[address] = np.where(below < above, 1, -1) * ndtri(np.maximum(np.minimum(below, above), 1e-300))
        return noise
