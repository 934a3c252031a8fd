"""Separating sets, as vertex cuts in the moral graph of the ancestors (van der Zander, Liskiewicz and Textor 2019)."""

from collections.abc import Iterator, Set

from scm.graph.dag import Dag
from scm.graph.reachability import reach


class Cuts:
    """The sets that hold all of `forced`, take the rest from `allowed`, and d-separate `left` from `right`."""

    def __init__(
        self, dag: Dag, left: Set[int], right: Set[int], allowed: Set[int], forced: Set[int] = frozenset()
    ) -> None:
        relevant = dag.ancestors(left | right | forced)
        self._left, self._right, self._forced = left, right, forced
        self._cuttable = (relevant & allowed) - left - right - forced
        # A family is a clique of the moral graph. Passing through its hub, ~child, keeps the search linear.
        links: dict[int, list[int]] = {node: [] for node in relevant - forced}
        for child in relevant:
            family = [node for node in (child, *dag.parents[child]) if node not in forced]
            if len(family) == 2:
                links[family[0]].append(family[1])
                links[family[1]].append(family[0])
            elif family[1:]:
                links[~child] = family
                for node in family:
                    links[node].append(~child)
        self._links = links

    def _spread(self, starts: Set[int], walls: Set[int]) -> Set[int]:
        """With the walls at which it stops."""
        links = self._links
        return reach(starts, lambda node: () if node in walls else links[node]).keys()

    def minimal(self) -> Iterator[set[int]]:
        """Each minimal one, with polynomial delay. The first lies nearest to the left.

        The search grows the part on the left, and branches on whether a node of its border joins it or stays cut.
        """
        left, right, cuttable = self._left, self._right, self._cuttable

        def branches(cut: set[int], kept: set[int]) -> Iterator[tuple[set[int], set[int]]]:
            part = set(self._spread(left, cut) - cut)
            # A node that the right side touches through uncuttable nodes alone can never join the left part.
            movable = sorted(cut - kept - self._spread(right, cuttable))
            for index, node in enumerate(movable):
                yield part | {node}, kept.union(movable[:index])

        pending: list[Iterator[tuple[set[int], set[int]]]] = [iter([(set(left), set())])]
        while pending:
            if (branch := next(pending[-1], None)) is None:
                pending.pop()
                continue
            part, kept = branch
            walls = cuttable - part
            near = self._spread(part, walls)
            if near.isdisjoint(right):
                border = walls.intersection(near)
                if kept <= (cut := border.intersection(self._spread(right, border))):
                    yield cut | self._forced
                    pending.append(branches(cut, kept))

    def smallest(self) -> set[int] | None:
        """One with the fewest nodes, by a maximum flow through nodes that are split in two."""
        from scipy import sparse

        if not self._spread(self._left, self._cuttable).isdisjoint(self._right):
            return None
        entry = {node: 2 * at for at, node in enumerate(self._links)}
        source, plenty = 2 * len(entry), len(entry)
        arcs = [(at, at + 1, 1 if node in self._cuttable else plenty) for node, at in entry.items()]
        arcs += {(at + 1, entry[other], plenty) for node, at in entry.items() for other in self._links[node]}
        arcs += [(source, entry[node], plenty) for node in self._left]
        arcs += [(entry[node] + 1, source + 1, plenty) for node in self._right]
        tails, heads, room = zip(*arcs)
        capacity = sparse.csr_matrix((room, (tails, heads)), (source + 2, source + 2), dtype="int32")
        spare = (capacity - sparse.csgraph.maximum_flow(capacity, source, source + 1).flow > 0).tolil().rows
        near = reach([source], spare.__getitem__)
        return {node for node in self._cuttable if entry[node] in near and entry[node] + 1 not in near} | self._forced
