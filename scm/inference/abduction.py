"""Unweighted units that meet the evidence: first their noise, and then their values under it."""

import functools
from collections.abc import Sequence

import numpy as np

from scm import limits
from scm.arguments import Words, stream_key
from scm.engine.batches import Line
from scm.engine.lowering import Feed
from scm.engine.runner import Plan
from scm.engine.sampling import drawn
from scm.equations.expressions import Address
from scm.equations.operations import IMPOSSIBLE
from scm.equations.system import System
from scm.errors import SCMError
from scm.inference.conditioning import VETO, WEIGHT, conditioned
from scm.inference.constraints import Constraint
from scm.inference.elimination import NotExact
from scm.inference.exact import Exact, Posterior, in_chunks
from scm.inference.tempering import Population
from scm.inference.weights import FLOAT, Impossible, Weigher, generator

_ROUND_VALUES = 2**21
_FEWEST_ACCEPTED = 20  # before the largest weight so far is believed to be near the largest


class Abduction:
    """The variables `names`, given constraints that may read the columns of a table."""

    def __init__(
        self, system: System, constraints: Sequence[Constraint], names: Sequence[str], columns: int = 0
    ) -> None:
        self._system, self._constraints, self._names, self._columns = system, constraints, list(names), columns
        self.found = conditioned(system, constraints, names, is_sampled=True)
        self._addresses = self.found.addresses()
        self._is_weighted = bool(self._addresses)
        self._may_be_exact = True

    @functools.cached_property
    def is_settled(self) -> bool:
        """Whether the evidence leaves no noise in these variables."""
        return not self.found.addresses(self._names)

    @property
    def work(self) -> int:
        return self.weigher.work if "weigher" in self.__dict__ else 0

    @functools.cached_property
    def plan(self) -> Plan:
        feed = Feed([*range(self._columns), *self._addresses])
        return Plan(self.found.system, [*self._names, WEIGHT if self._is_weighted else VETO], FLOAT, feed)

    @functools.cached_property
    def weigher(self) -> Weigher:
        self.plan  # noqa: B018 - its program serves the weigher too, but not the other way round
        return Weigher(self.found, self._columns)

    def draws(self, columns: Sequence[np.ndarray], n: int, seed: int, stream: object = 0) -> np.ndarray:
        """A line for each name, with `n` draws for each row in turn."""
        rows = len(columns[0]) if columns else 1
        limits.require_memory(8 * rows * n * (len(self._names) + len(self._addresses)), f"{rows * n:,} draws")
        if not self._is_weighted:
            return self._unweighted(columns, n, stream_key(seed, stream))
        if (lines := self.exact_draws(columns, n, seed, stream)) is not None:
            return lines
        z = self._by_rejection(columns, n, generator(seed, stream))
        return self.values(z, stream_key(seed, stream), columns, n)

    def values(self, z: np.ndarray, key: Words, columns: Sequence[np.ndarray] = (), n: int = 1) -> np.ndarray:
        return drawn(self.plan, key, z.shape[1], [*(Line(column, n) for column in columns), *map(Line, z)])[:-1]

    def exact_draws(self, columns: Sequence[np.ndarray], n: int, seed: int, stream: object) -> np.ndarray | None:
        random = generator(seed, stream)

        def compute(chunk: list[np.ndarray], part: slice) -> tuple[Posterior, dict[Address, np.ndarray]]:
            def use(posterior: Posterior) -> tuple[Posterior, dict[Address, np.ndarray]]:
                _require_possible(posterior.log_evidence(), part.start)
                return posterior, posterior.noise(np.repeat(np.arange(part.stop - part.start), n), random)

            return Exact(self._system, self._constraints, self._names, chunk).first(use)

        parts = []
        try:
            for part, (posterior, z) in in_chunks(columns, compute) if self._may_be_exact else ():
                plan = Plan(posterior.system(), self._names, FLOAT, Feed([*range(len(columns)), *z]))
                feed = [*(Line(column[part], n) for column in columns), *map(Line, z.values())]
                key = stream_key(seed, [stream, part.start] if part.start else stream)
                parts.append(drawn(plan, key, (part.stop - part.start) * n, feed))
        except NotExact:
            self._may_be_exact = False
        return None if not self._may_be_exact else np.concatenate(parts, axis=1) if parts[1:] else parts[0]

    def _unweighted(self, columns: Sequence[np.ndarray], n: int, key: Words) -> np.ndarray:
        rows = len(columns[0]) if columns else 1
        try:
            lines = drawn(self.plan, key, rows * n, [Line(column, n) for column in columns])
        except SCMError:  # Evidence that is impossible can make a fault of its own.
            _require_possible(self.weigher(np.zeros((0, rows)), [*map(Line, columns)]))
            raise
        _require_possible(lines[-1, :: max(n, 1)])
        return lines[:-1]

    def _by_rejection(self, columns: Sequence[np.ndarray], n: int, random: np.random.Generator) -> np.ndarray:
        rows = len(columns[0]) if columns else 1
        z, start, size = np.empty((self.weigher.size, rows, n)), 0, 4
        while start < rows:  # Small parts first, so that impossible evidence is refused soon.
            part = slice(start, min(rows, start + size))
            chunk = [column[part] for column in columns]
            for row in _accept(self.weigher, chunk, z[:, part], int(np.clip(2**21 // rows, 96, 2**14)), random):
                try:
                    population = Population(
                        self.weigher, [column[row] for column in chunk], 2**12 if rows > 4 else 2**14, random
                    )
                except Impossible as error:
                    raise Impossible(self.how_impossible(error), start + row) from None
                z[:, start + row] = population.draws(n)
            start, size = part.stop, max(1, min(4 * size, _ROUND_VALUES // (len(z) * max(n, 64))))
        return z.reshape(len(z), -1)

    def _unsolved(self) -> str:
        name = self.found.unsolved[0]
        return f"the value of {name}" if name in self._system.equations else "a continuous value inside it"

    def how_impossible(self, error: Impossible) -> str:
        if not self.found.unsolved:
            return str(error)
        return (
            f"was met by no draw, and {self._unsolved()} cannot be solved for a noise of its own. "
            "Give an interval, as in 0.9 < X < 1.1, or set the value with do()"
        )


def _require_possible(log_weights: np.ndarray, first_row: int = 0) -> None:
    if not (is_possible := log_weights > IMPOSSIBLE / 2).all():
        raise Impossible(row=first_row + int(is_possible.argmin()))


def _accept(
    weigher: Weigher, columns: Sequence[np.ndarray], out: np.ndarray, first: int, random: np.random.Generator
) -> list[int]:
    """Rejection sampling into `out`, under each row's largest weight so far. Returns the rows that it gave up on.

    A proposal is accepted while its weight over a uniform exceeds that bound, so a higher bound only drops some.
    """
    size, rows, n = out.shape
    wanted, most = max(n, _FEWEST_ACCEPTED), max(2**20, 200 * n) if rows < 64 else max(2**18, 200 * n)
    bounds, active, failed = np.full(rows, IMPOSSIBLE / 2), np.arange(rows), list[int]()
    owners, keys, kept = np.zeros(0, int), np.zeros(0), np.zeros((size, 0))
    count, spent = max(first, n), 0
    while len(active):
        count = max(1, min(count, _ROUND_VALUES // (size * len(active))))
        z = weigher.proposals(random, count * len(active))
        logs = weigher(z, [Line(column[active], count) for column in columns]) - weigher.log_excess(z)
        logs, spent = logs.reshape(len(active), count), spent + count
        bounds[active] = np.maximum(bounds[active], logs.max(1))
        logs += random.standard_exponential(logs.shape)
        new, old = np.flatnonzero(logs > bounds[active, None]), keys > bounds[owners]
        owners = np.concatenate([owners[old], active[new // count]])
        keys, kept = np.concatenate([keys[old], logs.ravel()[new]]), np.concatenate([kept[:, old], z[:, new]], axis=1)
        accepted = np.bincount(owners, minlength=rows)[active]
        expected = spent * wanted / np.maximum(accepted, 1)
        is_done = (accepted >= wanted) & (spent >= first)
        is_hopeless = ~is_done & (expected > most) & (spent > most / 20)
        failed += active[is_hopeless].tolist()
        is_open = ~is_done & ~is_hopeless
        active, count = (
            active[is_open],
            int(min(4 * spent, 1.1 * np.median(expected[is_open]) - spent + first)) if is_open.any() else 0,
        )
    done = np.setdiff1d(np.arange(rows), failed)
    order = np.argsort(owners, kind="stable")
    out[:, done] = kept[:, order[np.searchsorted(owners[order], done)[:, None] + np.arange(n)]]
    return failed
