"""Latent projection, the maximal ancestral graph, and the classes of graphs that have the same independences."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import combinations

from scm.graph.dag import Dag
from scm.graph.orientation import CIRCLE, TAIL, Marks, apply_ancestral_rules, apply_meek_rules
from scm.graph.reachability import components, reach
from scm.graph.separation import is_separated


@dataclass(frozen=True)
class Admg:
    """Observed nodes, parents first, with their parents and with the spouses that bidirected edges link them to."""

    parents: dict[int, set[int]]
    spouses: dict[int, set[int]]

    def edges(self) -> Iterator[tuple[int, str, int]]:
        yield from sorted((parent, "-->", node) for node, parents in self.parents.items() for parent in parents)
        yield from sorted((a, "<->", b) for a, spouses in self.spouses.items() for b in spouses if a < b)

    def ancestors(self, nodes: Set[int], within: Set[int] | None = None) -> set[int]:
        return set(reach(nodes, self.parents.__getitem__ if within is None else lambda n: self.parents[n] & within))

    def district(self, node: int, within: Set[int]) -> set[int]:
        return set(reach([node], lambda other: self.spouses[other] & within))

    def blanket(self, node: int, within: Set[int]) -> set[int]:
        """What separates a node that has no child in an ancestral set from the rest of that set."""
        district = self.district(node, within)
        return district.union(*map(self.parents.__getitem__, district)) - {node}


def projection(dag: Dag, observed: Set[int]) -> Admg:
    order = [node for node in dag.order if node in observed]
    found = Admg({node: set() for node in order}, {node: set() for node in order})

    def first_below(node: int) -> list[int]:
        return [
            end
            for end in reach(dag.children[node], lambda n: () if n in observed else dag.children[n])
            if end in observed
        ]

    for node in dag.order:
        if node in observed:
            for child in first_below(node):
                found.parents[child].add(node)
        elif all(parent in observed for parent in dag.parents[node]):
            for a, b in combinations(first_below(node), 2):
                found.spouses[a].add(b)
                found.spouses[b].add(a)
    return found


def maximal_ancestral(admg: Admg) -> Admg:
    """Joins the nodes that no set separates (Hu and Evans 2020)."""
    above = {node: admg.ancestors({node}) for node, spouses in admg.spouses.items() if spouses}
    parents = {node: admg.blanket(node, above.get(node, {node})) for node in admg.parents}
    spouses: dict[int, set[int]] = {node: set() for node in parents}
    for district in components(above, admg.spouses.__getitem__):
        for a, b in combinations(district, 2):
            if a not in above[b] and b not in above[a] and b in admg.district(a, above[a] | above[b]):
                spouses[a].add(b)
                spouses[b].add(a)
    return Admg(parents, spouses)


def cpdag(dag: Dag) -> Marks:
    marks = Marks(len(dag.parents), ((parent, node) for node, ends in enumerate(dag.parents) for parent in ends), TAIL)
    for node, parents in enumerate(dag.parents):
        marks.mark_unshielded(node, set(parents))
    apply_meek_rules(marks)
    return marks


def pag(mag: Admg, size: int) -> Marks:
    marks = Marks(size, ((a, b) for a, _, b in mag.edges()), CIRCLE)
    into = {node: parents | mag.spouses[node] for node, parents in mag.parents.items()}
    for node, sources in into.items():
        marks.mark_unshielded(node, sources)
    apply_ancestral_rules(marks, lambda _, a, b, c: a in into[b] and c in into[b])
    return marks


def has_independences_of(dag: Dag, admg: Admg) -> bool:
    """Whether the DAG has all that the other graph has: those of each node from the earlier ones, or of each pair."""
    if not any(admg.spouses.values()):
        earlier = set[int]()
        for node, parents in admg.parents.items():
            if earlier - parents and not is_separated(dag, {node}, earlier - parents, parents):
                return False
            earlier.add(node)
        return True
    mag = maximal_ancestral(admg)
    apart = ((a, b) for a, b in combinations(mag.parents, 2) if a not in mag.parents[b] and a not in mag.spouses[b])
    return all(is_separated(dag, {a}, {b}, mag.ancestors({a, b}) - {a, b}) for a, b in apart)
