"""Two ways to spare PC's tests among many variables."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
from scipy import sparse

from scm import limits
from scm.arguments import checked_whole
from scm.discover.patterns import pattern
from scm.discover.problem import Discovery, Options, Problem
from scm.discover.search import Pools
from scm.errors import SCMError
from scm.graph import Graph


def mrmr_pc(data: Any, alpha: float = 0.01, *, candidates: int = 5, **options: Unpack[Options]) -> Discovery:
    """Tests a pair only against subsets of its ends' `candidates` (Hong 2016).

    Each variable picks those in turn, by their mutual information with it less the mean with the earlier picks.
    """
    if isinstance(data, Graph):
        raise SCMError("mrmr_pc ranks variables by mutual information, which a graph does not give. Pass data")
    count = checked_whole("candidates", candidates, 1, limits.GIVEN)
    problem = Problem(data, alpha, options)
    search = problem.started()
    picks, (x, y) = _candidates(search.strength, min(count, search.size - 1)), search.edges().T
    limits.require_memory(32 * len(x) * count, "the candidates of these pairs", "Keep fewer columns.")
    members = np.stack([picks[x], picks[y]], -1).reshape(len(x), 2 * picks.shape[1])
    is_kept = (members != x[:, None]) & (members != y[:, None])
    for at in range(1, members.shape[1]):
        is_kept[:, at] &= (members[:, :at] != members[:, at, None]).all(1)
    search.exhaust(Pools.of(x, y, members[is_kept], is_kept.sum(1)))
    return pattern(problem)


def _candidates(information: np.ndarray, count: int) -> np.ndarray:
    picks, nodes = np.empty((len(information), count), np.int32), np.arange(len(information))
    redundancy = np.zeros_like(information)
    redundancy[nodes, nodes] = np.inf
    for at in range(count):
        picks[:, at] = (information - redundancy / max(at, 1)).argmax(1)
        redundancy += information[picks[:, at]]
        redundancy[nodes, picks[:, at]] = np.inf
    return picks


def lcscd(
    data: Any, alpha: float = 0.01, *, rough: int = 1, part_size: int = 30, **options: Unpack[Options]
) -> Discovery:
    """Splits a rough skeleton at separators, and runs PC in each part (Hong, Liu and Mai 2016).

    The rough skeleton comes from sets of up to `rough` variables. A part of `part_size` nodes or more is split again.
    """
    order = checked_whole("rough", rough, 0, limits.GIVEN)
    least = checked_whole("part_size", part_size, 3, limits.VARIABLES)
    problem = Problem(data, alpha, options)
    search, higher = problem.started(), range(order + 1, limits.GIVEN)
    search.thin(range(1, order + 1))
    is_shared = np.zeros(search.size, bool)
    for part in list(_parts(sparse.csr_array(search.adjacent), least, is_shared)):
        search.thin(higher, nodes=part)
    # A part may lack the parents of a separator's node.
    search.thin(higher, search.adjacent & (is_shared | is_shared[:, None]))
    return pattern(problem)


def _parts(links: Any, least: int, is_shared: np.ndarray) -> Iterator[np.ndarray]:
    """Cuts in half along an order that keeps neighbours close, and marks each separator in `is_shared`."""
    pending = [np.arange(links.shape[0])]
    while pending:
        nodes = pending.pop()
        if len(nodes) >= least:
            nodes = nodes[sparse.csgraph.reverse_cuthill_mckee(links[nodes][:, nodes], symmetric_mode=True)]
            first, second = np.array_split(nodes, 2)
            left, right = (np.unique(ends) for ends in links[first][:, second].nonzero())
            own, other, border = (first, second, left) if len(left) < len(right) else (second, first, right)
            if 2 * len(border) <= len(own):  # With a wider one, the parts would hardly shrink.
                is_shared[own[border]] = True
                pending += [own, np.append(other, own[border])]
                continue
        yield np.sort(nodes)
