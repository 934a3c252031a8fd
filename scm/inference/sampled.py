"""Terms estimated from draws.

All terms stream on the same noise, each in the system that its condition gives, and weighted by that condition. Where
the weights would collapse, a condition's terms are taken from draws of its posterior instead.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scm.engine import noise
from scm.engine.runner import Plan
from scm.engine.sampling import stream
from scm.equations.evaluation import formula
from scm.equations.expressions import Expr, Var
from scm.equations.queries import Term
from scm.equations.ranges import range_of
from scm.equations.system import Equation, System
from scm.equations.worlds import Worlds
from scm.errors import SCMError
from scm.inference.abduction import Abduction
from scm.inference.conditioning import WEIGHT, is_possible
from scm.inference.constraints import constraints_of, tolerant
from scm.inference.moments import Moments, Source, between_islands
from scm.inference.tempering import ISLANDS, Collapsed, Population
from scm.inference.weights import FLOAT, Impossible, generator

FEWEST_HITS = 30
_SURVEY, _ENOUGH = 2**14, 2000
_HEAVY_SHARE, _HEAVY_FROM = 0.2, 10**5


class TooFewDraws(SCMError):
    """More draws might settle it."""


class Unseen(SCMError):
    """The condition is impossible, or held in too few draws."""


class RarelySeen(Unseen, TooFewDraws):
    pass


@dataclass
class Measured:
    """Some terms. `hits` is the effective number of draws, which is infinite for a term without noise."""

    values: np.ndarray
    covariance: np.ndarray
    hits: np.ndarray
    n: int


class _Group:
    """The terms that have one system and one condition."""

    def __init__(self, system: System, terms: Sequence[Term], n: int, seed: int) -> None:
        self._n, self._seed, self.about = n, seed, terms[0].after_bar
        self.targets: dict[Expr, str] = {}
        added: dict[str, Equation] = {}
        for target in dict.fromkeys(term.target for term in terms):
            name = target.name if isinstance(target, Var) else system.fresh(f"part {len(added) + 1} of the query")
            if not isinstance(target, Var):
                added[name] = Equation(tolerant(target, system.ranges), about=name)
            self.targets[target] = name
        self.system, self.lines, self.weight = system.with_equations(added), dict(self.targets), None
        self.problem: SCMError | None = None
        self.islands: tuple[np.ndarray, np.ndarray] | None = None
        if terms[0].condition:
            self._condition(terms[0].condition)
        self.noisy = _noisy_variables(self.system, [*self.targets.values(), *[WEIGHT] * bool(self.weight)])

    def _condition(self, condition: Expr) -> None:
        names = list(self.targets.values())
        self._abduction = Abduction(self.system, constraints_of(condition, self.system), names)
        found, weigher = self._abduction.found, self._abduction.weigher
        share, top = weigher.survey(generator(self._seed, "survey"), _SURVEY if weigher.size else FEWEST_HITS + 1)
        self.weight = "\0scaled weight"
        added = {self.weight: formula("exp", formula("min", formula("add", Var(WEIGHT), -top), 200.0))}
        for target, name in self.targets.items():
            self.lines[target] = f"\0masked {name}"
            added[self.lines[target]] = formula("if", is_possible(Var(WEIGHT)), Var(name), 0)
        self.system = found.system.with_equations({name: Equation(e, about="the query") for name, e in added.items()})
        if not weigher.size and not share:
            self.problem = Unseen(f"the evidence {self.about} is impossible")
        elif share * self._n < min(_ENOUGH, self._n / 10):
            self.sample_posterior()

    def sample_posterior(self) -> None:
        """Leaves the group to streaming if it finds no unit that meets the evidence: more draws yet might."""
        abduction, purpose = self._abduction, ["query", self.about]
        try:
            size = int(np.clip(self._n, 2**12, 2**17)) // 1024
            if (lines := abduction.exact_draws([], 1024 * size, self._seed, purpose)) is not None:
                self.islands = lines.reshape(len(lines), 1024, size), np.full(1024, 1 / 1024)
                return
        except Impossible as error:
            self.problem = Unseen(f"the evidence {self.about} {error}")
            return
        try:
            size = int(np.clip(self._n, 2**12, 2**16 if abduction.weigher.size < 8 else 2**14))
            population = Population(abduction.weigher, [], size, generator(self._seed, *purpose))
        except Impossible as error:
            self.how_unseen = abduction.how_impossible(error)
        except Collapsed as error:
            self.problem = SCMError(f"the evidence {self.about} {error}")
        else:
            z = population.noise.reshape(len(population.noise), -1)
            lines = abduction.values(z, noise.key(self._seed, purpose))
            self.islands = lines.reshape(len(lines), ISLANDS, -1), population.shares

    how_unseen = ""

    @property
    def is_streamed(self) -> bool:
        return self.islands is None and self.problem is None


class Run:
    """Each job is some terms in a system. `measured` gives a job's terms with their covariance."""

    def __init__(self, jobs: Sequence[tuple[System, Sequence[Term]]], n: int, seed: int) -> None:
        self._seed, self.n = seed, 0
        members: dict[tuple[int, Expr | None], tuple[System, list[Term]]] = {}
        for system, terms in jobs:
            for term in terms:
                members.setdefault((id(system), term.condition), (system, []))[1].append(term)
        groups = {key: _Group(system, terms, n, seed) for key, (system, terms) in members.items()}
        self._jobs = [[(term, groups[id(system), term.condition]) for term in terms] for system, terms in jobs]
        self._is_whole = [
            [range_of(term.target, system.ranges) is not None for term in terms] for system, terms in jobs
        ]
        self._streamed = [[at for at, (_, group) in enumerate(job) if group.is_streamed] for job in self._jobs]
        self._plan, self._sources = self._merged([group for group in groups.values() if group.is_streamed])
        self._totals = _Tally(self._sources)
        self._is_noisy = any(group.noisy for group in groups.values())

    def _merged(self, groups: Sequence[_Group]) -> tuple[Plan | None, list[list[Source]]]:
        """One plan for all groups, in which what they share is computed once."""
        if not groups:
            return None, [[] for _ in self._jobs]
        worlds, lines, places = Worlds(groups[0].system), dict[str, int](), {}
        for number, group in enumerate(groups):
            names = [*group.lines.values(), *[group.weight] * bool(group.weight)]
            renamed = worlds.enter(group.system, group.about or f"arm {number}", names)  # type: ignore[arg-type]
            places[group] = {name: lines.setdefault(renamed.get(name, name), len(lines)) for name in names}  # type: ignore[arg-type]
        sources = [
            [
                Source(
                    places[group][group.lines[term.target]],
                    places[group].get(group.weight),
                    1 + (term.statistic == "variance"),
                    is_whole,
                )
                for (term, group), is_whole in zip(job, wholes)
                if group.is_streamed
            ]
            for job, wholes in zip(self._jobs, self._is_whole)
        ]
        return Plan(worlds.system, list(lines), FLOAT), sources

    @property
    def rows(self) -> int:
        return self._plan.rows if self._plan else 0

    def draw_up_to(self, n: int) -> None:
        n = n if self._is_noisy else 1
        if self._plan:
            for part in stream(self._plan, noise.key(self._seed), self.n, n, functools.partial(_Tally, self._sources)):
                self._totals.merge(part)
        self.n = n

    def measured(self, job: int, text: str) -> Measured:
        terms, moments, streamed = self._jobs[job], self._totals.moments[job], self._streamed[job]
        found = Measured(np.zeros(len(terms)), np.zeros((len(terms), len(terms))), np.zeros(len(terms)), 0)
        if streamed:
            found.values[streamed], found.covariance[np.ix_(streamed, streamed)] = moments.terms()
            found.hits[streamed] = moments.hits
        for index, at in enumerate(streamed):
            if terms[at][1].is_streamed:
                self._require_enough(*terms[at], moments, index, text)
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

    def _require_enough(self, term: Term, group: _Group, moments: Moments, index: int, text: str) -> None:
        hits, n = moments.hits[index], self.n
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
        if hits >= _HEAVY_FROM and (share := moments.largest_share(index)) > _HEAVY_SHARE:
            raise TooFewDraws(
                f"in {text}, one of {n:,} draws carries {share:.0%} of the variance, so no standard error "
                "would be honest. The mean or the variance may not exist: ask for a probability, or raise n"
            )


class _Tally:
    def __init__(self, sources: Sequence[Sequence[Source]]) -> None:
        self.moments = [Moments(each) for each in sources]

    def __call__(self, start: int, values: np.ndarray) -> None:
        lines = values.astype(np.float64, copy=False)
        with np.errstate(all="ignore"):
            for moments in self.moments:
                moments.add(lines)

    def merge(self, other: "_Tally") -> None:
        with np.errstate(all="ignore"):
            for mine, theirs in zip(self.moments, other.moments):
                mine.merge(theirs)


def _noisy_variables(system: System, names: Sequence[str]) -> set[str]:
    noisy: set[str] = set()
    for name in system.ancestors(names):
        if system.equations[name].draws or not noisy.isdisjoint(system.equations[name].parents):
            noisy.add(name)
    return noisy
