"""A DAG whose nodes are numbered. A bidirected edge is a hidden common parent here."""

import functools
from collections.abc import Iterable, Set
from dataclasses import dataclass

from scm.graph.reachability import reach


@dataclass(frozen=True)
class Dag:
    parents: list[list[int]]
    children: list[list[int]]

    @classmethod
    def from_arrows(cls, size: int, arrows: Iterable[tuple[int, int]]) -> "Dag":
        dag = cls([[] for _ in range(size)], [[] for _ in range(size)])
        for tail, head in arrows:
            dag.parents[head].append(tail)
            dag.children[tail].append(head)
        return dag

    @functools.cached_property
    def order(self) -> list[int]:
        """Parents first. It leaves out the nodes on or below a cycle."""
        waiting = [len(parents) for parents in self.parents]
        order = [node for node, count in enumerate(waiting) if not count]
        for node in order:
            for child in self.children[node]:
                waiting[child] -= 1
                if not waiting[child]:
                    order.append(child)
        return order

    def ancestors(self, nodes: Iterable[int], walls: Set[int] = frozenset()) -> set[int]:
        """With the nodes themselves, by paths that do not enter `walls`."""
        return _closure(nodes, self.parents, walls)

    def descendants(self, nodes: Iterable[int]) -> set[int]:
        return _closure(nodes, self.children, frozenset())

    def without_arrows(self, tails: Set[int], heads: Set[int] | None = None) -> "Dag":
        """This graph less every arrow from one of `tails`: to one of `heads`, or to any node."""
        parents, children = list(self.parents), list(self.children)
        cut = {head for tail in tails for head in children[tail] if heads is None or head in heads}
        for tail in tails:
            children[tail] = [head for head in children[tail] if head not in cut]
        for head in cut:
            parents[head] = [tail for tail in parents[head] if tail not in tails]
        return Dag(parents, children)


def _closure(nodes: Iterable[int], links: list[list[int]], walls: Set[int]) -> set[int]:
    return set(reach(nodes, (lambda node: [n for n in links[node] if n not in walls]) if walls else links.__getitem__))
