"""Methods for data with no latent confounder."""

from typing import Any, Unpack

import numpy as np

from scm import limits
from scm.discover.colliders import colliders, unshielded_triples
from scm.discover.knowledge import Arrows, Tiers
from scm.discover.problem import Discovery, Options, Problem
from scm.discover.search import Pools, Search
from scm.errors import SCMError
from scm.graph.orientation import HEAD, TAIL, Marks, apply_meek_rules
from scm.graph.reachability import shortest
from scm.independence.gaussian import FisherZ


def pc(
    data: Any,
    alpha: float = 0.01,
    *,
    required: Arrows = (),
    forbidden: Arrows = (),
    tiers: Tiers = (),
    **options: Unpack[Options],
) -> Discovery:
    """The CPDAG by the order-independent PC algorithm (Spirtes and Glymour 1991; Colombo and Maathuis 2014).

    >>> from scm import parse_graph
    >>> found = pc(parse_graph("A -> C <- B; C -> D"))
    >>> found, found.separating_sets["A", "D"]
    (Discovery(4 nodes: A --> C, B --> C, C --> D), frozenset({'C'}))
    """
    problem = Problem(data, alpha, options, required, forbidden, tiers)
    problem.started().thin(range(1, limits.GIVEN))
    return pattern(problem)


def ic(data: Any, alpha: float = 0.01, **options: Unpack[Options]) -> Discovery:
    """The CPDAG by Verma and Pearl's IC algorithm, which tries every set for every pair, and so suits few variables."""
    problem = Problem(data, alpha, options)
    try_every_set(problem.started())
    return pattern(problem)


def precision_graph(data: Any, alpha: float = 0.01, **options: Unpack[Options]) -> Discovery:
    """Joins the pairs that are dependent given all other variables. That is the moral graph, not the skeleton."""
    problem = Problem(data, alpha, options)
    if options.get("max_given") is not None:
        raise SCMError("precision_graph tests each pair given all the others, so it takes no max_given")
    test, (x, y) = problem.test, np.triu_indices(problem.search.size, 1)
    if isinstance(test, FisherZ):
        p = test.given_the_rest(x, y)
    else:
        limits.require_memory(32 * len(x) * len(test.names), "these tests", "Keep fewer columns.")
        p = test(np.vstack([x, y, _others(x, y, len(test.names)).T]))[0]
    problem.search.separate_by_the_rest(x[p > alpha], y[p > alpha])
    return problem.result(((a, "---", b) for a, b in problem.search.edges().tolist()), "graph")


def try_every_set(search: Search) -> None:
    x, y = search.edges().T
    if len(x):
        search.require_affordable(search.size, "trying every set", "Use pc or fci")
        members = _others(x, y, search.size).ravel()
        search.exhaust(Pools.of(x, y, members, np.full(len(x), search.size - 2)))


def _others(x: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
    """For each x < y, a row of the other places."""
    places = np.arange(max(size - 2, 0))
    return places + (places >= x[:, None]) + (places >= y[:, None] - 1)


def pattern(problem: Problem) -> Discovery:
    """The skeleton, oriented by knowledge, colliders and Meek's rules. An arrow that would conflict is left out."""
    search, known = problem.search, problem.knowledge
    if known.apart():  # These were parted without a separating set.
        a, _, c = unshielded_triples(search.adjacent)
        wanted = np.zeros_like(search.adjacent)
        wanted[a, c] = wanted[c, a] = True
        search.thin(range(1, limits.GIVEN), wanted)
    marks = Marks(search.size, search.edges().tolist(), TAIL)
    at, children = marks.at, [list[int]() for _ in marks.at]

    def is_allowed(a: int, b: int) -> bool:
        return at[a][b] == HEAD or (known.allows(a, b) and not shortest([b], children.__getitem__, {a}))

    def orient(a: int, b: int) -> bool:
        if is_new := (at[a][b] != HEAD and is_allowed(a, b)):
            at[a][b] = HEAD
            children[a].append(b)
        return is_new

    for a, b in [*sorted(known.required), *((a, b) for a, ends in enumerate(at) for b in ends if known.forces(a, b))]:
        orient(a, b)
    for a, b, c in colliders(search):
        if is_allowed(a, b) and is_allowed(c, b):
            orient(a, b)
            orient(c, b)
    apply_meek_rules(marks, orient)
    return problem.result(marks.edges(), "pdag")
