"""Terms estimated from draws.

All terms stream on the same noise, each in the system that its condition gives, and weighted by that condition. Where
the weights would collapse, a condition's terms are taken from draws of its posterior instead.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scm.arguments import Words, stream_key
from scm.engine.batches import Resident
from scm.engine.lowering import Feed
from scm.engine.runner import Plan
from scm.engine.sampling import stream
from scm.equations.expressions import Expr
from scm.equations.queries import Term
from scm.equations.ranges import range_of
from scm.equations.system import System
from scm.equations.worlds import merged
from scm.errors import SCMError
from scm.inference.conditioning import WEIGHT
from scm.inference.groups import Group, Unseen
from scm.inference.moments import Moments, Source, between_islands, weights_of
from scm.inference.weights import FLOAT
from scm.tasks import on_cluster

FEWEST_HITS = 30
_TASK_WORK, _MOST_TASKS = 2**26, 10_000  # rows times draws in a cluster's task
_HEAVY_SHARE, _HEAVY_FROM = 0.2, 10**5


class TooFewDraws(SCMError):
    """More draws might settle it."""


class RarelySeen(Unseen, TooFewDraws):
    pass


@dataclass
class Measured:
    """Some terms. `hits` is the effective number of draws, which is infinite for a term without noise."""

    values: np.ndarray
    covariance: np.ndarray
    hits: np.ndarray
    n: int


class Run:
    """Each job is some terms in a system. `measured` gives a job's terms with their covariance."""

    def __init__(self, jobs: Sequence[tuple[System, Sequence[Term]]], n: int, seed: int) -> None:
        self._seed, self._wanted, self.n = seed, n, 0
        members: dict[tuple[int, Expr | None], tuple[System, list[Term]]] = {}
        for system, terms in jobs:
            for term in terms:
                members.setdefault((id(system), term.condition), (system, []))[1].append(term)
        groups = {key: Group(system, terms, n, seed) for key, (system, terms) in members.items()}
        self._jobs = [[(term, groups[id(system), term.condition]) for term in terms] for system, terms in jobs]
        self._is_whole = [
            [range_of(term.target, system.ranges) is not None for term in terms] for system, terms in jobs
        ]
        # The surveys then reuse the program that this compiles.
        self._merge(list(groups.values()))
        if not all([group.survey() for group in groups.values() if group.is_weighted]):  # noqa: C419 - each must run
            self._merge([group for group in groups.values() if group.is_streamed])
        self._streamed = [[at for at, (_, group) in enumerate(job) if group.is_streamed] for job in self._jobs]
        self._tops = {lines[WEIGHT]: group.top for group, lines in self._lines.items() if group.is_weighted}
        batches: dict[object, list[list[Source]]] = {}
        self._places: dict[int, tuple[int, int]] = {}  # of each streamed job's batch, and of the job in it
        for number, (job, places) in enumerate(zip(self._jobs, self._streamed)):
            if sources := [self._source(*job[at], self._is_whole[number][at]) for at in places]:
                batch = batches.setdefault(kinds := tuple(source.kind for source in sources), [])
                self._places[number] = list(batches).index(kinds), len(batch)
                batch.append(sources)
        self._tally = functools.partial(_Tally, list(batches.values()), self._tops)
        self._totals = self._tally()
        self._is_noisy = any(group.noisy for group in groups.values())

    def _merge(self, groups: Sequence[Group]) -> None:
        """One plan for all these groups, in which what they share is computed once."""
        self._plan: Plan | None = None
        self._lines: dict[Group, dict[str, int]] = {}
        if groups:
            names = [[*group.lines.values(), *[WEIGHT] * group.is_weighted] for group in groups]
            system, lines, places = merged(
                [(g.system, g.about or f"arm {at}", names[at]) for at, g in enumerate(groups)]
            )
            self._lines = {group: dict(zip(own, found)) for group, own, found in zip(groups, names, places)}
            self._plan = Plan(
                system, lines, FLOAT, Feed(is_coming=any(g.is_weighted for g in groups)), reduced=self._wanted
            )

    def _source(self, term: Term, group: Group, is_whole: bool) -> Source:
        lines = self._lines[group]
        weight = list(self._tops).index(lines[WEIGHT]) if group.is_weighted else None
        return Source(lines[group.lines[term.target]], weight, 1 + (term.statistic == "variance"), is_whole)

    @property
    def rows(self) -> int:
        return self._plan.rows if self._plan else 0

    def draw_up_to(self, n: int, client: Any = None) -> None:
        n = n if self._is_noisy else 1
        if self._plan:
            work = functools.partial(_tallied, self._plan, stream_key(self._seed), self._tally)
            if client is None:
                parts = [work(range(self.n, n))]
            else:
                size = max(_TASK_WORK // self.rows, -(-(n - self.n) // _MOST_TASKS))
                found = dict(on_cluster(client, work, (range(at, min(at + size, n)) for at in range(self.n, n, size))))
                parts = [found[at] for at in sorted(found)]
            for tally in itertools.chain(*parts):
                self._totals.merge(tally)
        self.n = n

    def measured(self, job: int, text: str) -> Measured:
        terms, streamed = self._jobs[job], self._streamed[job]
        found = Measured(np.zeros(len(terms)), np.zeros((len(terms), len(terms))), np.zeros(len(terms)), 0)
        if streamed:
            batch, query = self._places[job]
            moments = self._totals.moments[batch]
            found.values[streamed], found.covariance[np.ix_(streamed, streamed)] = moments.terms(query)
            found.hits[streamed] = moments.hits(query)
            for index, at in enumerate(streamed):
                if terms[at][1].is_streamed:
                    self._require_enough(terms[at][1], found.hits[at], moments.largest_share(query, index), text)
        for group in dict.fromkeys(group for _, group in terms):
            places = [at for at, (_, other) in enumerate(terms) if other is group]
            if group.problem:
                raise group.problem
            if group.islands:
                lines, shares = group.islands
                order = list(group.targets)
                targets = [
                    (lines[order.index(terms[at][0].target)], terms[at][0].statistic == "variance") for at in places
                ]
                found.covariance[places] = found.covariance[:, places] = 0
                found.values[places], found.covariance[np.ix_(places, places)] = between_islands(targets, shares)
                found.hits[places] = lines[0].size / 4
            found.n = max(found.n, group.islands[0][0].size if group.islands else self.n)
        is_random = np.array([group.targets[term.target] in group.noisy for term, group in terms])
        found.covariance *= np.outer(is_random, is_random)
        found.hits[~is_random] = np.inf
        return found

    def is_whole(self, job: int) -> list[bool]:
        return self._is_whole[job]

    def _require_enough(self, group: Group, hits: float, share: float, text: str) -> None:
        n = self.n
        if not np.isfinite(hits):
            raise SCMError(f"the squares that the standard error of {text} needs overflow. Rescale the variable")
        if n < FEWEST_HITS and group.noisy:
            raise TooFewDraws(f"a standard error needs at least {FEWEST_HITS} draws, but n is {n}")
        if WEIGHT in group.noisy and hits < FEWEST_HITS and not group.how_unseen:
            group.sample_posterior()
        if WEIGHT in group.noisy and hits < FEWEST_HITS and group.is_streamed:
            if not hits:
                raise RarelySeen(f"in {n:,} draws, the evidence {group.about} {group.how_unseen}")
            raise RarelySeen(
                f"{hits:.0f} of {n:,} draws meet {group.about}, and at least {FEWEST_HITS} are needed. Raise n"
            )
        if hits >= _HEAVY_FROM and share > _HEAVY_SHARE:
            raise TooFewDraws(
                f"in {text}, one of {n:,} draws carries {share:.0%} of the variance, so no standard error "
                "would be honest. The mean or the variance may not exist: ask for a probability, or raise n"
            )


def _tallied(plan: Plan, key: Words, tally: Any, draws: range) -> list["_Tally"]:
    return stream(plan, key, draws.start, draws.stop, tally)


class _Tally:
    """`tops` gives each line of log weights with what to take from it."""

    def __init__(self, batches: Sequence[Sequence[Sequence[Source]]], tops: Mapping[int, float]) -> None:
        self.moments = [Moments(each) for each in batches]
        self._logs, self._tops = list(tops), np.array([*tops.values()])[:, None]

    def from_host(self, start: int, values: np.ndarray) -> None:
        lines = values.astype(np.float64, copy=False)
        with np.errstate(all="ignore"):
            weights = weights_of(np, lines[self._logs] - self._tops)
            for moments in self.moments:
                moments.add(lines, weights)

    def from_card(self, start: int, batch: Resident) -> None:
        with np.errstate(all="ignore"):
            for moments in self.moments:
                moments.add_resident(batch, self._logs, self._tops[:, 0])

    def merge(self, other: "_Tally") -> None:
        with np.errstate(all="ignore"):
            for mine, theirs in zip(self.moments, other.moments):
                mine.merge(theirs)
