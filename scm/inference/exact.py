"""Chooses among the exact methods."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from scm.equations.evaluation import filled, numbers
from scm.equations.expressions import Address, Expr
from scm.equations.system import System
from scm.inference.conditioning import Conditioned, conditioned, substituted
from scm.inference.constraints import Constraint, mentioned, tolerant
from scm.inference.elimination import Budget, Elimination, NotExact, TooManyRows
from scm.inference.finite import Finite
from scm.inference.gaussian import Gaussian
from scm.inference.network import Network

Result = TypeVar("Result")

QUICK, PATIENT = Budget(2**23, 2 * 10**8), Budget(2**27, 2 * 10**10)
_SMALL, _MOST_ROWS = Budget(2**16, 2 * 10**5), 2**15


@dataclass
class Posterior:
    """Independent finite and normal parts. With their noise, `system()` gives units that meet the evidence."""

    finite: Finite
    gaussian: Gaussian | None
    system: Callable[[], System]
    has_density: bool

    def log_evidence(self) -> np.ndarray:
        return self.finite.log_evidence() + (self.gaussian.log_evidence if self.gaussian else 0)

    def noise(self, rows: np.ndarray, random: np.random.Generator) -> dict[Address, np.ndarray]:
        return self.finite.noise(rows, random) | (self.gaussian.noise(rows, random) if self.gaussian else {})


class Exact:
    """The posterior of the variables `names`, for each row of the columns."""

    def __init__(
        self,
        system: System,
        constraints: Sequence[Constraint],
        names: Sequence[str],
        columns: Sequence[np.ndarray] = (),
        budget: Budget = QUICK,
    ) -> None:
        self._system, self._constraints, self._names = system, constraints, names
        self._columns, self._budget = columns, budget
        self._built: dict[Callable[[], Posterior], Posterior | str] = {}

    def first(self, use: Callable[[Posterior], Result], solved_first: bool = False) -> Result:
        """The result of the first method that can give one."""
        reasons = []
        methods = [self._direct, self._solved][: 1 + bool(self._constraints)]
        for method in methods[:: -1 if solved_first else 1]:
            try:
                if method not in self._built:
                    self._built[method] = method()
                if isinstance(posterior := self._built[method], str):
                    raise NotExact(posterior)
                return use(posterior)
            except NotExact as error:
                self._built.setdefault(method, str(error))
                reasons.append(str(error))
        raise NotExact(reasons[0])

    def statistic(self, statistic: str, target: Expr) -> tuple[Any, np.ndarray]:
        """For each row, the mean or the variance, and whether the evidence is possible."""
        if self._system.params:
            target = filled(target, numbers(self._system.params))

        def use(posterior: Posterior) -> tuple[Any, np.ndarray]:
            reason = ""
            try:
                value = posterior.gaussian and posterior.gaussian.statistic(statistic, target)
            except NotExact as error:
                value, reason = None, str(error)
            try:
                if value is None:
                    value = posterior.finite.statistic(statistic, tolerant(target, self._system.ranges))
            except NotExact as error:
                raise NotExact(f"{reason}, and {error}" if reason and reason != str(error) else str(error)) from None
            return value, posterior.log_evidence() > -np.inf

        return self.first(use)

    def _direct(self) -> Posterior:
        system, constraints, gaussian = self._system, self._constraints, None
        needed = system.ancestors([*self._names, *mentioned(constraints)])
        draws = [draw for name in needed for draw in system.equations[name].draws]
        if normals := sorted({draw.address for draw in draws if draw.family.key == "Normal"}):
            gaussian = Gaussian(system, constraints, normals, self._columns, self._budget)
            system, constraints = gaussian.system, gaussian.rest
        finite = Finite(system, constraints, (), self._columns, self._budget)
        with_values = functools.partial(substituted, self._system, self._constraints, self._names)
        return Posterior(finite, gaussian, with_values, not gaussian or gaussian.has_density)

    def _solved(self) -> Posterior:
        found = self._system.remembered(_keeping_finite, tuple(self._constraints), tuple(self._names))
        if found.unsolved:
            raise NotExact(f"the evidence on {found.unsolved[0]} cannot be solved for its noise")
        return Posterior(
            Finite(found.system, (), found.log_weights, self._columns, self._budget),
            None,
            lambda: found.system,
            found.has_density,
        )


def _keeping_finite(system: System, constraints: Sequence[Constraint], names: Sequence[str]) -> Conditioned:
    return conditioned(system, constraints, names, keeps_finite=True)


def is_small_and_finite(system: System, names: Sequence[str]) -> bool:
    """Whether it is quick to sum over every state of these variables and their ancestors."""
    network = Network(system, (), _SMALL)
    try:
        network.define(names)
        groups = network.groups(node for name in names for node in network.variables[name].scope)
        Elimination([network.factor(group, {}) for group in groups], (), (), network.sizes, _SMALL)
    except NotExact:
        return False
    return True


def in_chunks(
    columns: Sequence[np.ndarray], compute: Callable[[list[np.ndarray], slice], Result], most: int = _MOST_ROWS
) -> Iterator[tuple[slice, Result]]:
    """`compute` on as many rows at once as the tables allow."""
    start, rows = 0, len(columns[0]) if columns else 1
    while start < rows:
        part = slice(start, min(rows, start + most))
        try:
            result = compute([column[part] for column in columns], part)
        except TooManyRows as error:
            most = error.most
        else:
            start = part.stop
            yield part, result
