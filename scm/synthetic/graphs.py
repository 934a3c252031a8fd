"""Random DAGs. Each kind gives pairs of places in the causal order, the earlier first."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from scm import limits
from scm.arguments import checked_whole, generator, require_choice
from scm.errors import SCMError
from scm.graph import Graph

Random = np.random.Generator
_REWIRED, _BETWEEN_BLOCKS = 0.2, 0.1


def random_dag(
    nodes: int, edges_per_node: float = 2, kind: str = "erdos_renyi", seed: int | None = None, *, latents: int = 0
) -> Graph:
    """A DAG on X1, X2 and so on, whose names and order say nothing about the causal order.

    Each latent, L1 and so on, is a parentless cause of two of them.
    """
    return (recipe := Recipe(nodes, edges_per_node, kind, latents)).graph(recipe.drawn(generator(seed, "graph"))[0])


class Recipe:
    """For graphs of one size and kind, whose nodes are numbered with the latents last."""

    def __init__(self, nodes: int, edges_per_node: float, kind: str, latents: int) -> None:
        self.size = size = checked_whole("nodes", nodes, 1, limits.VARIABLES)
        self._hidden = checked_whole("latents", latents, 0, min(limits.VARIABLES - size, math.comb(size, 2)))
        require_choice("kind", kind, _KINDS)
        if not isinstance(edges_per_node, numbers.Real) or not 0 <= edges_per_node * size <= limits.EDGES:
            raise SCMError(f"edges_per_node must be from 0 to {limits.EDGES // size:,}, but got {edges_per_node!r}")
        self._kind: Callable[..., Any] = _KINDS[kind]
        self._edges: int = min(round(edges_per_node * size), math.comb(size, 2))
        self.names: list[str] = [*(f"X{i + 1}" for i in range(size)), *(f"L{i + 1}" for i in range(self._hidden))]

    def drawn(self, random: Random) -> tuple[np.ndarray, np.ndarray]:
        """A row for each arrow, and a causal order."""
        pairs = np.asarray(self._kind(self.size, self._edges, random), int).reshape(-1, 2)
        arrows = (order := random.permutation(self.size))[pairs]
        if not self._hidden:
            return arrows, order
        causes, effects = np.arange(self.size, len(self.names)), _erdos_renyi(self.size, self._hidden, random)
        return np.vstack([arrows, np.column_stack([causes.repeat(2), effects.ravel()])]), np.append(causes, order)

    def graph(self, arrows: np.ndarray) -> Graph:
        edges = [(self.names[a], self.names[b]) for a, b in sorted(arrows.tolist())]
        return Graph(edges, self.names, self.names[self.size :])


def _among(firsts: np.ndarray, counts: np.ndarray, edges: int, random: Random) -> np.ndarray:
    """Distinct pairs, where place i may take the `counts[i]` places from `firsts[i]` on as parents."""
    ends = counts.cumsum()
    picks = random.choice(ends[-1], min(edges, ends[-1]), replace=False)
    children = np.searchsorted(ends, picks, side="right")
    return np.column_stack([firsts[children] + picks - (ends - counts)[children], children])


def _erdos_renyi(size: int, edges: int, random: Random) -> np.ndarray:
    picks = random.choice(math.comb(size, 2), edges, replace=False)
    children = ((1 + np.sqrt(1 + 8 * picks)) / 2).astype(int)
    return np.array([picks - children * (children - 1) // 2, children]).T


def _starts(size: int, groups: int) -> np.ndarray:
    """For each place, the first of its group."""
    group = np.arange(size) * groups // size
    return np.searchsorted(group, group)


def _block(size: int, edges: int, random: Random) -> np.ndarray:
    starts = _starts(size, max(1, round(size**0.5 / 2)))
    within = _among(starts, np.arange(size) - starts, round((1 - _BETWEEN_BLOCKS * starts.any()) * edges), random)
    return _reordered(np.concatenate([within, _among(0 * starts, starts, edges - len(within), random)]), size, random)


def _layered(size: int, edges: int, random: Random) -> np.ndarray:
    starts = _starts(size, max(2, round(size**0.5)))
    above = starts[np.maximum(starts - 1, 0)]
    return _among(above, starts - above, edges, random)


def _scale_free(size: int, edges: int, random: Random) -> list[tuple[int, int]]:
    """Each node picks earlier parents in proportion to their degree plus one, so the hubs are causes."""
    pairs, urn = list[tuple[int, int]](), [0]
    for child in range(1, size):
        wanted, parents = min(child, round((edges - len(pairs)) / (size - child))), set[int]()
        while len(parents) < wanted:
            parents.update(urn[at] for at in random.integers(len(urn), size=wanted - len(parents)))
        pairs += [(parent, child) for parent in sorted(parents)]
        urn += [*sorted(parents), *[child] * (wanted + 1)]
    return pairs


def _small_world(size: int, edges: int, random: Random) -> np.ndarray:
    """A ring of nearest neighbours, some of whose links are moved anywhere (Watts and Strogatz 1998)."""
    ring = [frozenset((at % size, (at + at // size + 1) % size)) for at in range(edges)]
    taken = set(ring)
    for at in np.flatnonzero(random.random(edges) < _REWIRED).tolist():
        if len(moved := frozenset((at % size, int(random.integers(size))))) == 2 and moved not in taken:
            taken ^= {ring[at], moved}
            ring[at] = moved
    return _reordered(np.array([sorted(pair) for pair in ring], int).reshape(-1, 2), size, random)


def _reordered(pairs: np.ndarray, size: int, random: Random) -> np.ndarray:
    """With a causal order that is independent of the skeleton."""
    return np.sort(random.permutation(size)[pairs], axis=1)


_KINDS: dict[str, Callable[[int, int, Random], np.ndarray | list[tuple[int, int]]]] = {
    "erdos_renyi": _erdos_renyi,
    "scale_free": _scale_free,
    "small_world": _small_world,
    "block": _block,
    "layered": _layered,
    "chain": lambda size, _, random: [(at - 1, at) for at in range(1, size)],
    "tree": lambda size, _, random: [(int(random.integers(at)), at) for at in range(1, size)],
}
