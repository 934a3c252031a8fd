"""Variable elimination over factors, for many rows of evidence at once. Nodes are numbers."""

import functools
import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scm.errors import SCMError

ROWS = -1  # the node whose states are the rows of evidence
_SAFE = 1e-250  # Above this, whatever underflowed on the way was negligible, since no factor exceeds 1.
_QUICK_WORK, _SMALL_PRODUCT, _MOST_AXES = 10**6, 2**11, 30


class NotExact(SCMError):
    """The message says why there is no exact answer."""


class TooManyRows(Exception):
    def __init__(self, most: int) -> None:
        self.most = most


class Factor(NamedTuple):
    scope: tuple[int, ...]
    array: np.ndarray

    def over(self, scope: Sequence[int]) -> np.ndarray:
        """The array, ready to broadcast over a wider scope."""
        if not self.scope or self.scope == tuple(scope):
            return self.array
        axes = [self.scope.index(node) for node in scope if node in self.scope]
        return self.array.transpose(axes)[tuple([slice(None) if node in self.scope else None for node in scope])]

    def at(self, states: Mapping[int, int | np.ndarray]) -> "Factor":
        """With some nodes fixed: at one state, or at one for each row."""
        fixed = [node for node in self.scope if node in states]
        if not fixed:
            return self
        index = [states[node] for node in fixed]
        by_row = any(isinstance(state, np.ndarray) for state in index)
        if by_row and ROWS in self.scope and ROWS not in states:
            fixed, index = [*fixed, ROWS], [*index, np.arange(self.array.shape[self.scope.index(ROWS)])]
        rest = [node for node in self.scope if node not in fixed]
        return Factor((*rest, *[ROWS] * by_row), self.over([*rest, *fixed])[(..., *index)])


class Budget(NamedTuple):
    entries: int  # of one table
    work: int  # products in all, for one row

    def allow(self, scope: Sequence[int], sizes: Mapping[int, int], states: int = 1) -> None:
        size = states * math.prod([sizes[node] for node in scope if node != ROWS])
        if size > self.entries or len(scope) > _MOST_AXES:
            raise NotExact(f"it needs a table of {size:.2g} entries, and the limit is {self.entries:.2g}")
        if ROWS in scope and size * sizes[ROWS] > self.entries:
            raise TooManyRows(self.entries // size)


class Elimination:
    """The product of `factors` and of the exponentials of `log_factors`, summed over all nodes but `kept`.

    `probabilities` has the axes of `kept` and then one for the rows, which may have length 1.
    """

    def __init__(
        self,
        factors: Sequence[Factor],
        log_factors: Sequence[Factor],
        kept: Sequence[int],
        sizes: Mapping[int, int],
        budget: Budget,
    ) -> None:
        self._sizes, self._kept = sizes, (*kept, ROWS)
        self._order = _order([factor.scope for factor in (*factors, *log_factors)], self._kept, sizes, budget)
        with np.errstate(all="ignore"):
            offset, rescaled = np.zeros(1), []
            for scope, array in log_factors:
                top = _finite(np.max(array, tuple(i for i, node in enumerate(scope) if node != ROWS), keepdims=True))
                offset = offset + top.ravel()
                rescaled.append(Factor(scope, np.exp(array - top)))
            inner = []
            for factor in (*factors, *rescaled):
                if factor.scope in ((), (ROWS,)):
                    offset = offset + np.log(factor.array)
                else:
                    inner.append(factor)
            self._is_log = False
            joint = self._run(inner, _contracted)
            mass = joint.reshape(-1, joint.shape[-1]).sum(0)
            if mass.min() < _SAFE:
                self._is_log = True
                joint = self._run([*(Factor(s, np.log(a)) for s, a in factors), *log_factors], _log_contracted)
                offset = _finite(joint.reshape(-1, joint.shape[-1]).max(0))
                joint = np.exp(joint - offset)
                mass = joint.reshape(-1, joint.shape[-1]).sum(0)
            self.log_evidence = offset + np.log(mass)
            self.probabilities = joint / mass

    def _run(self, factors: Sequence[Factor], contract: Callable[..., Factor]) -> np.ndarray:
        last = len(self._order)
        places = {node: at for at, node in enumerate(self._order)} | dict.fromkeys(self._kept, last)
        self._buckets: list[list[Factor]] = [[] for _ in range(last + 1)]
        for factor in factors:
            self._buckets[min(map(places.__getitem__, factor.scope), default=last)].append(factor)
        for node, bucket in zip(self._order, self._buckets):
            message = contract(bucket, node)
            self._buckets[min(map(places.__getitem__, message.scope), default=last)].append(message)
        unit = Factor((), np.array(float(not self._is_log)))
        joint = contract([unit, *self._buckets[last]], None).over(self._kept)
        return joint if joint.ndim else joint.reshape([1] * len(self._kept))

    def states(self, rows: np.ndarray, random: np.random.Generator) -> dict[int, int | np.ndarray]:
        """A draw of every eliminated node for each of these rows."""
        states: dict[int, int | np.ndarray] = {ROWS: rows}
        with np.errstate(divide="ignore"):
            for node, bucket in zip(self._order[::-1], self._buckets[-2::-1]):
                logs = np.zeros((self._sizes[node], len(rows)))
                for scope, array in bucket:
                    logs += Factor(scope, array if self._is_log else np.log(array)).at(states).over((node, ROWS))
                cumulative = np.exp(logs - _finite(logs.max(0))).cumsum(0)
                states[node] = (cumulative[:-1] <= random.random(len(rows)) * cumulative[-1]).sum(0)
        return states


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)


def _union(factors: Sequence[Factor]) -> list[int]:
    return sorted({node for factor in factors for node in factor.scope}, reverse=True)  # The rows run fastest.


def _contracted(factors: Sequence[Factor], node: int | None) -> Factor:
    if len(factors) > 2 and (len(factors) > 8 or math.prod([f.array.size for f in factors]) > _SMALL_PRODUCT**2):
        *smaller, largest = sorted(factors, key=lambda factor: factor.array.size)
        factors = [functools.reduce(lambda a, b: _contracted((a, b), None), smaller), largest]
    scope = _union(factors)
    labels = {each: at for at, each in enumerate(scope)}
    operands = [part for factor in factors for part in (factor.array, [labels[each] for each in factor.scope])]
    scope = [each for each in scope if each != node]
    return Factor(tuple(scope), np.einsum(*operands, [labels[each] for each in scope], order="C"))


def _log_contracted(factors: Sequence[Factor], node: int | None) -> Factor:
    scope = _union(factors)
    logs = np.asarray(sum(factor.over(scope) for factor in factors))
    if node is None:
        return Factor(tuple(scope), logs)
    top = _finite(logs.max(axis := scope.index(node), keepdims=True))
    return Factor(
        tuple(each for each in scope if each != node), np.log(np.exp(logs - top).sum(axis)) + top.squeeze(axis)
    )


def _order(scopes: Sequence[Sequence[int]], kept: Sequence[int], sizes: Mapping[int, int], budget: Budget) -> list[int]:
    """Greedy by the size of the next table or, where that comes to much work, by the links that it adds."""
    has_rows = any(ROWS in scope for scope in scopes)
    best = _greedy(scopes, kept, sizes, False, budget.entries)
    if best.work * (sizes[ROWS] if has_rows else 1) > _QUICK_WORK:
        best = min(best, _greedy(scopes, kept, sizes, True, budget.entries))
    budget.allow([*best.widest, *[ROWS] * has_rows], sizes)
    budget.allow([node for node in kept if has_rows or node != ROWS], sizes)
    if best.work > budget.work:
        raise NotExact(f"it needs {best.work:.2g} products, and the limit is {budget.work:.2g}")
    return best.order


class _Plan(NamedTuple):
    work: float
    order: list[int]
    widest: list[int]


def _greedy(
    scopes: Sequence[Sequence[int]], kept: Sequence[int], sizes: Mapping[int, int], by_links: bool, most: int
) -> _Plan:
    cliques: dict[int, set[int]] = {}  # each node with its neighbours
    for scope in scopes:
        for node in scope:
            cliques.setdefault(node, set()).update(scope)
    if cliques.pop(ROWS, None):
        for clique in cliques.values():
            clique.discard(ROWS)

    def size(node: int) -> float:
        return math.prod(map(sizes.__getitem__, cliques[node])) if len(cliques[node]) <= _MOST_AXES else 1e30

    def links(node: int) -> float:
        clique = cliques[node]
        if len(clique) > _MOST_AXES:
            return 1e30
        return sum(sizes[a] * sum(map(sizes.__getitem__, clique - cliques[a])) for a in clique) + size(node) * 1e-9

    cost = links if by_links else size
    costs = {node: cost(node) for node in cliques if node not in kept}
    queue = sorted((value, node) for node, value in costs.items())
    order, work, largest, widest = list[int](), 0.0, 0.0, list[int]()
    while queue:
        value, node = heapq.heappop(queue)
        if costs.get(node) != value:
            continue
        work += (entries := size(node) if by_links else value)
        if entries > largest:
            largest, widest = entries, list(cliques[node])
            if entries > most:
                return _Plan(math.inf, order, widest)
        order.append(node)
        del costs[node]
        clique = cliques.pop(node)
        clique.remove(node)
        for other in clique:
            cliques[other] |= clique
            cliques[other].remove(node)
        for other in clique:
            if other in costs and costs[other] != (value := cost(other)):
                costs[other] = value
                heapq.heappush(queue, (value, other))
    return _Plan(work, order, widest)
