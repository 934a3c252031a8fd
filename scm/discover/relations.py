"""Potential causes, genuine causes and spurious associations (Pearl, Causality, section 2.7)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, Unpack

import numpy as np

from scm.discover.knowledge import Tiers
from scm.discover.problem import Options, Problem
from scm.graph.reachability import reach, route
from scm.text import braced

Context = tuple[int, ...]
Found = dict[tuple[int, int], tuple[int, Context]]  # for (x, y), the first Z and S that witness a claim


class Witness(NamedTuple):
    variable: str
    context: frozenset[str]

    def __repr__(self) -> str:
        return f"{self.variable} given {braced(self.context)}"


@dataclass(frozen=True)
class Relation:
    """`kind` is "potential", "genuine" or "spurious". A genuine cause by transitivity acts `through` others."""

    kind: str
    x: str
    y: str
    witnesses: tuple[Witness, ...]
    through: tuple[str, ...] = ()

    def __repr__(self) -> str:
        claim = "is spuriously associated with" if self.kind == "spurious" else f"is a {self.kind} cause of"
        why = f"through {', '.join(self.through)}" if self.through else "; ".join(map(repr, self.witnesses))
        return f"{self.x} {claim} {self.y} ({why})"


class Relations(list[Relation]):
    """With the number of `tests` that were made."""

    tests: int = 0


def causal_relations(data: Any, alpha: float = 0.01, *, tiers: Tiers = (), **options: Unpack[Options]) -> Relations:
    """Each relation that the independences show, with the variables and contexts that witness it.

    `tiers` gives an order in time, which lets more be concluded. Every context is tried, so it suits few variables.
    """
    problem = Problem(data, alpha, options, tiers=tiers)
    names, time = problem.test.names, problem.knowledge.tiers
    contexts, precedes = _dependences(problem), np.less.outer(time, time)
    always: Any = np.asarray(sum(apart for _, apart in contexts.values()) == 0) & ~np.eye(len(names), dtype=bool)
    potential, unmoved, genuine, timed_genuine, timed_spurious = (Found() for _ in range(5))
    for context, (linked, apart) in contexts.items():
        _note(potential, context, apart[:, None] & linked & (always & ~precedes.T)[:, :, None])
        _note(unmoved, context, moved := linked[:, None] & apart & linked[:, :, None])
        _note(timed_spurious, context, moved & precedes[:, :, None])
    is_potential = np.zeros_like(always)
    is_potential[tuple(np.array([*potential], int).reshape(-1, 2).T)] = True
    for context, (linked, _) in contexts.items():
        screened = np.array([contexts.get(_with(context, x), (None, linked & False))[1] for x in range(len(names))])
        screened &= linked & ~precedes.T[:, :, None]
        _note(genuine, context, screened & is_potential.T[:, None] & always[:, :, None])
        _note(
            timed_genuine,
            context,
            screened & (precedes.T & np.reshape(precedes[list(context)].all(0), (-1, 1)))[:, None],
        )

    def related(kind: str, x: int, y: int, *found: tuple[int, Context], through: list[int] | None = None) -> Relation:
        witnesses = tuple(Witness(names[z], frozenset(names[at] for at in context)) for z, context in found)
        return Relation(kind, names[x], names[y], witnesses, tuple(names[at] for at in through or ()))

    places = [problem.nodes.index(name) for name in names]
    spurious = {
        (x, y): (witness, unmoved[y, x])
        for (x, y), witness in unmoved.items()
        if (y, x) in unmoved and places[x] < places[y] and not {(x, y), (y, x)} & timed_spurious.keys()
    }
    causes = timed_genuine | genuine
    relations = [
        *(related("potential", *pair, witness) for pair, witness in potential.items()),
        *(related("genuine", *pair, witness) for pair, witness in causes.items()),
        *(related("genuine", path[0], path[-1], through=path[1:-1]) for path in _longer_paths(causes, len(names))),
        *(related("spurious", *pair, *witnesses) for pair, witnesses in spurious.items()),
        *(related("spurious", *pair, witness) for pair, witness in timed_spurious.items()),
    ]
    result = Relations(sorted(relations, key=lambda r: (r.kind, problem.nodes.index(r.x), problem.nodes.index(r.y))))
    result.tests = problem.test.count
    return result


def _dependences(problem: Problem) -> dict[Context, tuple[np.ndarray, np.ndarray]]:
    """In each context, smallest first, the pairs outside it that are dependent and those that are independent."""
    search, size, found = problem.search, problem.search.size, {}
    # The claims are checked for each triple.
    search.require_affordable(size * math.comb(size, 2), "trying every context", "Keep fewer columns")
    pairs = np.array(np.triu_indices(size, 1))
    for count in range(max(search.max_given, 0) + 1):
        for context in combinations(range(size), count):
            x, y = pairs[:, ~np.isin(pairs, context).any(0)]
            p, _ = problem.test(np.vstack([x, y, *(np.full_like(x, z) for z in context)]))
            linked, apart = found[context] = tuple(np.zeros((2, size, size), bool))
            linked[x, y] = linked[y, x] = p <= search.alpha
            apart[x, y] = apart[y, x] = p > search.alpha
    return found  # type: ignore[return-value]


def _with(context: Context, x: int) -> Context:
    return tuple(sorted((*context, x)))


def _note(found: Found, context: Context, holds: np.ndarray) -> None:
    """`holds` is by x, y and z."""
    for x, y in np.argwhere(holds.any(2)).tolist():
        found.setdefault((x, y), (int(holds[x, y].argmax()), context))


def _longer_paths(arrows: Found, size: int) -> Iterator[list[int]]:
    children = [[y for x, y in sorted(arrows) if x == node] for node in range(size)]
    for x in range(size):
        came_from = reach([x], children.__getitem__)
        yield from (route(came_from, y) for y in came_from if y != x and (x, y) not in arrows)
