"""d-separation on a DAG whose nodes are numbered. A bidirected edge is a hidden common parent here."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

from scm.graph.reachability import reach, route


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

    def ancestors(self, nodes: Iterable[int]) -> set[int]:
        return set(reach(nodes, self.parents.__getitem__))

    def descendants(self, nodes: Iterable[int]) -> set[int]:
        return set(reach(nodes, self.children.__getitem__))

    def without_arrows(self, tails: Set[int], heads: Set[int]) -> "Dag":
        """This graph less every arrow from one of `tails` to one of `heads`."""
        arrows = ((tail, head) for head, parents in enumerate(self.parents) for tail in parents)
        return Dag.from_arrows(len(self.parents), ((t, h) for t, h in arrows if t not in tails or h not in heads))


def open_path(dag: Dag, sources: Set[int], targets: Set[int], given: Set[int]) -> list[int] | None:
    """A shortest path from `sources` to `targets` that `given` leaves open, if there is one."""
    opens_collider = dag.ancestors(given)

    def successors(state: tuple[int, bool]) -> Iterator[tuple[int, bool]]:
        node, came_by_head = state
        if node not in given:
            yield from ((child, True) for child in dag.children[node])
        if node in opens_collider if came_by_head else node not in given:
            yield from ((parent, False) for parent in dag.parents[node])

    came_from = reach([(source, False) for source in sorted(sources)], successors)
    end = next((state for state in came_from if state[0] in targets), None)
    return None if end is None else [node for node, _ in route(came_from, end)]


def minimal_separators(dag: Dag, left: Set[int], right: Set[int], allowed: Set[int]) -> Iterator[set[int]]:
    """Each minimal subset of `allowed` that d-separates `left` from `right`, with polynomial delay.

    These are the minimal vertex cuts of the moral graph of the ancestors of both sides. The search grows the
    part on the left, and branches on whether the next node of its border joins that part or stays in the cut.
    """
    relevant = dag.ancestors(left | right)
    cuttable = (allowed & relevant) - left - right

    def moral_neighbours(node: int) -> Iterable[int]:
        # A family is a clique of the moral graph. Passing through its hub, ~child, keeps the search linear.
        if node < 0:
            return [~node, *dag.parents[~node]]
        return [~node, *(~child for child in dag.children[node] if child in relevant)]

    def spread(starts: Set[int], walls: Set[int]) -> set[int]:
        found = reach(starts, lambda node: () if node in walls else moral_neighbours(node))
        return {node for node in found if node >= 0}

    def branches(part: set[int], kept: set[int], movable: list[int]) -> Iterator[tuple[set[int], set[int]]]:
        return ((part | {node}, kept.union(movable[:index])) for index, node in enumerate(movable))

    pending: list[Iterator[tuple[set[int], set[int]]]] = [iter([(set(left), set())])]
    while pending:
        if (branch := next(pending[-1], None)) is None:
            pending.pop()
            continue
        part, kept = branch
        near = spread(part, cuttable - part)
        border = near & (cuttable - part)
        cut = spread(right, border) & border
        if near & right or not kept <= cut:
            continue
        yield cut
        # A node that the right side touches through uncuttable nodes alone can never join the left part.
        pending.append(branches(spread(left, cut) - cut, kept, sorted(cut - kept - spread(right, cuttable))))
