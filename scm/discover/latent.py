"""Methods that allow for latent confounders."""

import functools
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from scm import limits
from scm.discover.colliders import colliders
from scm.discover.knowledge import Tiers
from scm.discover.patterns import try_every_set
from scm.discover.problem import Discovery, Options, Problem
from scm.discover.search import Pools
from scm.graph.orientation import CIRCLE, HEAD, TAIL, Marks, apply_ancestral_rules
from scm.graph.reachability import reach, shortest


def fci(
    data: Any, alpha: float = 0.01, *, tiers: Tiers = (), selection: bool = True, **options: Unpack[Options]
) -> Discovery:
    """The PAG by FCI (Spirtes, Meek and Richardson 1995), with Zhang's (2008) ten rules.

    `selection=False` says that the sample was not selected on any effect of the variables, and leaves out rules 5 to 7.
    """
    problem = Problem(data, alpha, options, tiers=tiers)
    search = problem.started()
    search.thin(range(1, limits.GIVEN))
    marks, edges = _with_colliders(problem), search.adjacent.sum()
    _separate_distantly(problem, marks)
    marks = marks if search.adjacent.sum() == edges else _with_colliders(problem)

    def is_collider(d: int, _: int, b: int, c: int) -> bool:
        return not any(b in given for _, given in search.sets_of(np.array([d]), np.array([c])))

    apply_ancestral_rules(marks, is_collider, selection)
    return problem.result(marks.edges(), "pag")


def ic_star(data: Any, alpha: float = 0.01, **options: Unpack[Options]) -> Discovery:
    """Pearl's marked pattern. A marked link is -->, an unmarked arrow o->, two heads <->, and none o-o."""
    problem = Problem(data, alpha, options)
    try_every_set(problem.started())
    marks = _with_colliders(problem)
    at = marks.at

    def orient(c: int, b: int) -> bool:
        if at[b][c] == CIRCLE and any(at[a][c] == HEAD and a not in at[b] for a in at[c] if a != b):
            at[b][c], at[c][b] = TAIL, HEAD
        elif at[c][b] == CIRCLE and shortest([c], marks.children, {b}):
            at[c][b] = HEAD
        else:
            return False
        return True

    marks.settle(lambda c, b: CIRCLE in (at[b][c], at[c][b]), orient)
    return problem.result(marks.edges(), "pag")


def _with_colliders(problem: Problem) -> Marks:
    search, tiers = problem.search, problem.knowledge.tiers
    marks = Marks(search.size, (edges := search.edges()).tolist(), CIRCLE)
    for a, b in np.vstack([ends[tiers[ends[:, 0]] < tiers[ends[:, 1]]] for ends in (edges, edges[:, ::-1])]).tolist():
        marks.at[a][b] = HEAD
    for a, b, c in colliders(search):
        marks.at[a][b] = marks.at[c][b] = HEAD
    return marks


def _separate_distantly(problem: Problem, marks: Marks) -> None:
    """Tries the sets that are not among either end's neighbours.

    If any set separates a and b, then so do the ends of the collider paths from a through ancestors of a or b, and so
    do those from b (Maathuis and Colombo 2015). Only the smaller of the two supersets needs to be searched.
    """
    search, at, adjacent = problem.search, marks.at, problem.search.adjacent.copy()
    sources = [
        [other for other in ends if ends[other] != TAIL and at[node][other] != HEAD] for node, ends in enumerate(at)
    ]
    above = functools.cache(lambda node: reach([node], sources.__getitem__).keys())
    pairs, members = [], list[int]()
    for a, b in search.edges().tolist():
        pools = []
        for end, other in (a, b), (b, a):
            pools.append(_collider_reach(marks, end, other, lambda n: n in above(a) or n in above(b)))  # noqa: B023
            if all(node in at[end] for node in pools[-1]):
                break
        else:
            pool = min(pools, key=len)
            members += pool
            pairs.append((a, b, len(pool)))

    def is_new(batch: np.ndarray) -> np.ndarray:
        return ~(adjacent[batch[0], batch[2:]].all(0) | adjacent[batch[1], batch[2:]].all(0))

    x, y, sizes = np.array(pairs, int).reshape(-1, 3).T
    search.exhaust(Pools.of(x, y, np.array(members, int), sizes), is_new)


def _collider_reach(marks: Marks, start: int, other: int, may_be_above: Callable[[int], bool]) -> list[int]:
    at = marks.at

    def onward(step: tuple[int, int]) -> list[tuple[int, int]]:
        a, b = step
        ends = (c for c in at[b] if c not in (a, start, other) and (c in at[a] or at[a][b] == at[c][b] == HEAD))
        return [(b, c) for c in ends if may_be_above(c)]

    return list(
        {end: None for _, end in reach([(start, b) for b in at[start] if b != other and may_be_above(b)], onward)}
    )
