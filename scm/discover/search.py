"""The search for separating sets, for many pairs at once."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any

import numpy as np

from scm import limits
from scm.errors import SCMError, listing
from scm.independence.batches import Test

_ROUND = 2**19  # tests that are set out at once
_SMALL_ROUND = 256  # so few tests cost less than a round's own upkeep
_TRIES_BEFORE_REFUSAL = 200
_NONE, _REST = -1, -2  # in the place of a size

Keep = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Pools:
    """For each pair (x, y), the variables that may separate it, likeliest first. A pair may appear twice.

    They are `sizes` of the `members` from `starts` on, passing over the one at `skipped`.
    """

    x: np.ndarray
    y: np.ndarray
    members: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    skipped: np.ndarray

    @classmethod
    def of(cls, x: Any, y: Any, members: np.ndarray, sizes: Any) -> "Pools":
        x, y, sizes = (np.asarray(each, int) for each in (x, y, sizes))
        return cls(x, y, members, sizes.cumsum() - sizes, sizes, sizes)


class Search:
    """A skeleton while it loses edges. `strength` is each pair's mutual information."""

    def __init__(self, test: Test, alpha: float, max_given: int | None, tiers: np.ndarray | None = None) -> None:
        size = len(test.names)
        if size > limits.DISCOVERED_VARIABLES:
            raise SCMError(f"discovery takes {limits.DISCOVERED_VARIABLES:,} variables, but got {size:,}")
        limits.require_memory(24 * size**2, f"a search among {size:,} variables", "Keep fewer columns.")
        self.test, self.alpha, self.size, self._tiers = test, alpha, size, tiers
        self.max_given = min(size - 2, limits.GIVEN) if max_given is None else min(size - 2, max_given)
        self.adjacent, self.strength = ~np.eye(size, dtype=bool), np.zeros((size, size), np.float32)
        self.fixed = np.zeros((size, size), bool)  # pairs that are not to be separated
        # Each pair's separating set is a row among those of its size.
        self._sizes, self._rows = np.full((size, size), _NONE, np.int8), np.zeros((size, size), np.int32)
        self._sets: dict[int, list[np.ndarray]] = {0: [np.zeros((1, 0), np.int16)]}

    def test_pairs(self) -> None:
        """Each pair, given nothing."""
        step = max(1, _ROUND // self.size)
        for first in range(0, self.size, step):
            part = slice(first, first + step)
            is_tested = np.arange(self.size)[part, None] > np.arange(self.size)
            batch = np.array(places_in(is_tested))
            batch[0] += first
            p, self.strength[part][is_tested] = self.test(batch)
            self.adjacent[part][is_tested] = p <= self.alpha
        self.strength += self.strength.T
        self.adjacent &= self.adjacent.T
        self.adjacent |= self.fixed
        self._sizes[~self.adjacent] = 0
        np.fill_diagonal(self._sizes, _NONE)

    def thin(self, sizes: range, pairs: np.ndarray | None = None, nodes: np.ndarray | None = None) -> None:
        """PC's search, over sets of these sizes among the neighbours that each size starts with.

        It tests the edges, or the `pairs` that a mask picks and no set has separated; within `nodes`, or anywhere.
        """
        part = slice(None) if nodes is None else np.ix_(nodes, nodes)
        for size in range(sizes.start, min(sizes.stop, self.max_given + 1)):
            links = self.adjacent[part]
            owners, members = places_in(links)
            x, y = (owners, members) if pairs is None else places_in(pairs[part] & (self._sizes[part] == _NONE))
            degrees = np.bincount(owners, minlength=len(links))
            sizes_left = degrees[x] - links[x, y]
            if not (is_open := (sizes_left >= size) & ~self.fixed[part][x, y]).any():
                return
            members = members[np.lexsort((-self.strength[part][owners, members], owners))]
            starts, ranks = degrees.cumsum() - degrees, np.full(links.shape, len(links), np.int16)
            ranks[owners, members] = np.arange(len(members)) - starts[owners]
            x, y = x[is_open], y[is_open]
            place, local = np.arange(self.size) if nodes is None else nodes, np.zeros(self.size, int)
            local[place] = np.arange(len(place))

            def is_first(batch: np.ndarray, ranks: np.ndarray = ranks, local: np.ndarray = local) -> np.ndarray:
                """A set among the neighbours of both ends is left to the end that comes to it sooner."""
                at = batch if nodes is None else local[batch]
                mine, theirs = (ranks.ravel().take(end * len(ranks) + at[2:]).max(0) for end in at[:2])
                return mine < theirs + (at[0] < at[1])

            pools = Pools(place[x], place[y], place[members], starts[x], sizes_left[is_open], ranks[x, y])
            self.separate(pools, size, is_first)

    def exhaust(self, pools: Pools, keep: Keep | None = None) -> None:
        for size in range(1, min(self.max_given, pools.sizes.max(initial=0)) + 1):
            self.separate(pools, size, keep)

    def separate(self, pools: Pools, size: int, keep: Keep | None = None) -> None:
        """Try each pool's subsets of one size, in rounds that grow, until its pair is separated."""
        choices = _binomials(pools.sizes.max(initial=0), size)
        totals, live, tried = choices[size, pools.sizes], np.arange(len(pools.x)), 0
        while len(live := live[(totals[live] > tried) & (self._sizes[pools.x[live], pools.y[live]] == _NONE)]):
            if tried >= _TRIES_BEFORE_REFUSAL and size > 1:
                self._require_few(pools, live, totals[live] - tried, size)
            more = min(max(2 * tried, 1, _SMALL_ROUND // len(live)), _ROUND)
            counts = np.minimum(totals[live] - tried, more)
            before, found = counts.cumsum() - counts, []
            for first, last in pairwise(before.searchsorted(range(0, before[-1] + _ROUND + 1, _ROUND)).tolist()):
                batch = _subsets(pools, live[first:last], counts[first:last], tried, choices)
                batch = batch.compress(keep(batch), 1) if keep else batch
                if self._tiers is not None:  # What follows both is never needed.
                    batch = batch.compress(~(self._tiers[batch[2:]] > self._tiers[batch[:2]].max(0)).any(0), 1)
                p, _ = self.test(batch)
                if len(parted := (p > self.alpha).nonzero()[0]):
                    found.append((batch.take(parted, 1), p[parted]))
            if found:
                self.record(*(np.concatenate(parts, -1) for parts in zip(*found)))
            tried += more

    def record(self, batch: np.ndarray, p: np.ndarray) -> None:
        """Of the sets that separate one pair, the one with the greatest p-value."""
        pairs = np.minimum(batch[0], batch[1]) * self.size + np.maximum(batch[0], batch[1])
        pairs = pairs[order := np.lexsort((-p, pairs))]
        batch = batch.take(order[np.concatenate([[True], pairs[1:] != pairs[:-1]])], 1)
        kept = self._sets.setdefault(size := len(batch) - 2, [])
        rows = sum(map(len, kept)) + np.arange(batch.shape[1])
        kept.append(batch[2:].T.astype(np.int16))
        both = batch[:2], batch[1::-1]
        self.adjacent[both], self._sizes[both], self._rows[both] = False, size, rows

    def separate_by_the_rest(self, x: np.ndarray, y: np.ndarray) -> None:
        for a, b in (x, y), (y, x):
            self.adjacent[a, b], self._sizes[a, b] = False, _REST

    def sets_of(self, x: np.ndarray, y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each size, which of these pairs have such a separating set, and those sets as a batch's lines."""
        sizes = self._sizes[x, y]
        for size in sorted({*sizes.tolist()} - {_NONE}):
            (at,) = (sizes == size).nonzero()
            self._sets[size] = [np.concatenate(self._sets[size])]
            yield at, self._sets[size][0][self._rows[x[at], y[at]]].T.astype(int)

    def edges(self) -> np.ndarray:
        a, b = ends = np.array(places_in(self.adjacent))
        return ends[:, a < b].T

    def separating_sets(self) -> "SeparatingSets":
        sets = {size: np.concatenate(parts) for size, parts in self._sets.items()}
        return SeparatingSets(self.test.names, self._sizes, self._rows, sets)

    def require_affordable(self, pairs: int, what: str, remedy: str) -> None:
        """Refuses at once where so many pairs would each take too many sets of the other variables."""
        for size in range(self.max_given + 1):
            if pairs * math.comb(self.size - 2, size) > self.test.most_tests:
                raise SCMError(
                    f"with {self.size:,} variables, {what} would pass the limit of {self.test.most_tests:.0e} tests. "
                    f"{remedy}, or pass max_given={max(size - 1, 0)}"
                )

    def _require_few(self, pools: Pools, live: np.ndarray, counts: np.ndarray, size: int) -> None:
        if (total := counts.sum(dtype=float)) > self.test.most_tests:
            side = live[counts.argmax()]
            raise SCMError(
                f"sets of {size} variables would take up to {total:.1e} tests, and the limit is "
                f"{self.test.most_tests:.0e}: {listing(self.test.names[end[side]] for end in (pools.x, pools.y))} have "
                f"{pools.sizes[side]:,} candidates. Pass max_given={size - 1} or less"
            )


class SeparatingSets(Mapping[tuple[str, str], frozenset[str]]):
    """For each pair that was separated, in either order, the set that did it."""

    def __init__(self, names: Sequence[str], sizes: np.ndarray, rows: np.ndarray, sets: dict[int, np.ndarray]) -> None:
        self._names, self._sizes, self._rows, self._sets = names, sizes, rows, sets
        self._places = dict(zip(names, count()))

    def __getitem__(self, pair: Any) -> frozenset[str]:
        at = () if isinstance(pair, str) else tuple(self._places[name] for name in pair)
        if len(at) != 2 or self._sizes[at] == _NONE:
            raise KeyError(pair)
        if self._sizes[at] == _REST:
            return frozenset(self._names).difference(pair)
        return frozenset(self._names[member] for member in self._sets[self._sizes[at]][self._rows[at]])

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for a, name in sorted(enumerate(self._names), key=lambda pair: pair[1]):
            others = (self._names[b] for b in np.flatnonzero(self._sizes[a] != _NONE).tolist())
            yield from ((name, other) for other in sorted(others) if name < other)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._sizes != _NONE)) // 2

    def __repr__(self) -> str:
        return "{" + listing(f"{pair}: {{{listing(map(repr, sorted(found)))}}}" for pair, found in self.items()) + "}"


def places_in(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `nonzero`, which is many times slower over two axes."""
    return np.divmod(mask.ravel().nonzero()[0], mask.shape[1])


@functools.lru_cache(64)
def _binomials(most: int, size: int) -> np.ndarray:
    """C(n, k) at [k, n], held back from overflow."""
    table = np.ones((size + 1, most + 1), int)
    for k in range(1, size + 1):
        table[k] = np.minimum(table[k - 1].cumsum() - table[k - 1], 2**45)
    return table


def _subsets(pools: Pools, sides: np.ndarray, counts: np.ndarray, first: int, choices: np.ndarray) -> np.ndarray:
    """The next subsets of each pool, in an order that uses up the early members before it takes another."""
    ranks, picks = first + np.arange(counts.max()), []
    for column in choices[:0:-1]:
        picks.append(column.searchsorted(ranks, "right") - 1)
        ranks = ranks - column[picks[-1]]
    sides = sides.repeat(counts)
    chosen = np.array(picks).take(np.arange(len(sides)) - (counts.cumsum() - counts).repeat(counts), 1)
    chosen += chosen >= pools.skipped[sides]
    return np.concatenate([[pools.x[sides], pools.y[sides]], pools.members.take(chosen + pools.starts[sides])])
