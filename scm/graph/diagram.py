"""The public causal diagram: names, validation and the criteria's explanations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

from scm.errors import SCMError, listing, unknown
from scm.graph.ordering import topological_order
from scm.graph.reachability import reach, route
from scm.graph.separation import Dag, minimal_separators, open_path

Nodes = str | Iterable[str]
Edge = tuple[str, str, str]


@dataclass(frozen=True)
class Verdict:
    """Truthy or falsy, with the reason."""

    holds: bool
    reason: str

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        return f"{self.holds}: {self.reason}"


class Graph:
    """An acyclic causal diagram, with latent nodes and bidirected edges.

    >>> graph = Graph([("Z", "X"), ("Z", "Y"), ("X", "Y")])
    >>> graph.is_backdoor("X", "Y", [])
    False: the backdoor path X <- Z -> Y is open
    >>> list(graph.adjustment_sets("X", "Y"))
    [{'Z'}]
    """

    def __init__(self, edges: Iterable[Sequence[str]] = (), nodes: Iterable[str] = (), latent: Nodes = ()) -> None:
        unique: dict[Edge, None] = {}
        for tail, mark, head in map(_edge, edges):
            if mark == "-->" or (head, mark, tail) not in unique:
                unique[tail, mark, head] = None
        self.edges = tuple(unique)
        self.nodes = tuple(dict.fromkeys([*nodes, *(node for edge in self.edges for node in edge[::2])]))
        self._numbers = {node: number for number, node in enumerate(self.nodes)}
        self.latent = frozenset(self.nodes[number] for number in self._numbered(latent))
        size, arrows = len(self.nodes), []
        for tail, mark, head in self.edges:
            if mark == "-->":
                arrows.append((self._numbers[tail], self._numbers[head]))
            else:
                arrows += [(size, self._numbers[tail]), (size, self._numbers[head])]
                size += 1
        self._dag = Dag.from_arrows(size, arrows)
        topological_order({node: self.parents(node) for node in self.nodes})

    def __repr__(self) -> str:
        edges = listing((" ".join(edge) for edge in self.edges), most=30)
        return f"Graph({len(self.nodes)} nodes: {edges or 'no edges'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def parents(self, node: str) -> tuple[str, ...]:
        (number,) = self._numbered(node)
        return tuple(self._named(self._dag.parents[number]))

    def children(self, node: str) -> tuple[str, ...]:
        (number,) = self._numbered(node)
        return tuple(self._named(self._dag.children[number]))

    def is_d_separated(self, x: Nodes, y: Nodes, given: Nodes = ()) -> bool:
        """Whether `given` blocks every path between `x` and `y` (Pearl, Causality, definition 1.2.3)."""
        return open_path(self._dag, *self._disjoint(x, y, given)) is None

    def is_backdoor(self, x: Nodes, y: Nodes, z: Nodes = ()) -> Verdict:
        """Whether `z` is observed, holds no descendant of `x`, and blocks every path to `y` that points into `x`."""
        treatments, outcomes, adjusted = self._disjoint(x, y, z)
        if hidden := [node for node in self._named(sorted(adjusted)) if node in self.latent]:
            return Verdict(False, f"{hidden[0]} is latent, so it cannot be adjusted for")
        downstream = reach(sorted(treatments), self._dag.children.__getitem__)
        if (offender := next((node for node in downstream if node in adjusted), None)) is not None:
            path = route(downstream, offender)
            return Verdict(
                False, f"{self.nodes[offender]} is a descendant of {self.nodes[path[0]]}: {self._drawn(path)}"
            )
        backdoors = self._dag.without_arrows(treatments, set(downstream))
        if leak := open_path(backdoors, treatments, outcomes, adjusted):
            return Verdict(False, f"the backdoor path {self._drawn(leak)} is open")
        if not adjusted:
            return Verdict(True, "no backdoor path is open")
        names = listing(self._named(sorted(adjusted)))
        return Verdict(True, f"{{{names}}} blocks every backdoor path and holds no descendant of the treatment")

    def adjustment_sets(self, x: Nodes, y: Nodes) -> Iterator[set[str]]:
        """Lazily, each minimal set of observed nodes whose adjustment gives the effect of `x` on `y`.

        The empty set is yielded when no adjustment is needed. Nothing is yielded when no set works.
        """
        treatments, outcomes, _ = self._disjoint(x, y, ())
        dag, (on_causal_path, forbidden) = self._dag, self._causal_nodes(treatments, outcomes)
        allowed = {self._numbers[node] for node in self.nodes if node not in self.latent} - set(forbidden)
        cuts = minimal_separators(dag.without_arrows(treatments, on_causal_path), treatments, outcomes, allowed)
        return (set(self._named(cut)) for cut in cuts)

    def is_adjustment_set(self, x: Nodes, y: Nodes, z: Nodes = ()) -> Verdict:
        """Whether adjusting for `z` gives the effect in every model of this graph (Shpitser et al. 2010)."""
        treatments, outcomes, adjusted = self._disjoint(x, y, z)
        if hidden := [node for node in self._named(sorted(adjusted)) if node in self.latent]:
            return Verdict(False, f"{hidden[0]} is latent, so it cannot be adjusted for")
        on_causal_path, forbidden = self._causal_nodes(treatments, outcomes)
        if (offender := next((node for node in forbidden if node in adjusted), None)) is not None:
            source = self.nodes[route(forbidden, offender)[0]]
            role = "is a mediator: it" if offender in on_causal_path else f"is a descendant of {source}, which"
            ends = f"{listing(self._named(sorted(treatments)))} to {listing(self._named(sorted(outcomes)))}"
            return Verdict(False, f"{self.nodes[offender]} {role} lies on a causal path from {ends}")
        if leak := open_path(self._dag.without_arrows(treatments, on_causal_path), treatments, outcomes, adjusted):
            parents = self._dag.parents
            colliders = [b for a, b, c in zip(leak, leak[1:], leak[2:]) if a in parents[b] and c in parents[b]]
            cause = f", because adjusting opens the collider {listing(self._named(colliders))}" if colliders else ""
            return Verdict(False, f"the non-causal path {self._drawn(leak)} is open{cause}")
        if not adjusted:
            return Verdict(True, "no non-causal path is open")
        return Verdict(
            True, f"{{{listing(self._named(sorted(adjusted)))}}} blocks every non-causal path and no causal one"
        )

    def _causal_nodes(self, treatments: set[int], outcomes: set[int]) -> tuple[set[int], dict[int, int | None]]:
        """The nodes after a treatment on a proper causal path; and the forbidden ones: those and all below."""
        dag = self._dag
        upstream = reach(outcomes, lambda node: (parent for parent in dag.parents[node] if parent not in treatments))
        on_path = dag.descendants(child for node in treatments for child in dag.children[node]) & set(upstream)
        return on_path, reach(sorted(on_path), lambda node: (c for c in dag.children[node] if c not in treatments))

    def _content(self) -> tuple[frozenset[object], ...]:
        edges = (edge if edge[1] == "-->" else frozenset(edge[::2]) for edge in self.edges)
        return frozenset(self.nodes), frozenset(edges), self.latent

    def _numbered(self, nodes: Nodes) -> set[int]:
        try:
            return {self._numbers[node] for node in ([nodes] if isinstance(nodes, str) else nodes)}
        except KeyError as error:
            raise SCMError(unknown("node", error.args[0], self.nodes)) from None

    def _named(self, numbers: Iterable[int]) -> list[str]:
        return [self.nodes[number] for number in numbers if number < len(self.nodes)]

    def _disjoint(self, x: Nodes, y: Nodes, z: Nodes) -> tuple[set[int], set[int], set[int]]:
        sets = self._numbered(x), self._numbered(y), self._numbered(z)
        if not sets[0] or not sets[1]:
            raise SCMError("expected at least one node on each side, but got none")
        for first, second in combinations(sets, 2):
            if shared := first & second:
                raise SCMError(f"the sets of nodes must not overlap, but two hold {listing(self._named(shared))}")
        return sets

    def _drawn(self, path: list[int]) -> str:
        text = self.nodes[path[0]]
        for before, after in pairwise(path):
            if after < len(self.nodes):
                arrow = "<->" if before >= len(self.nodes) else "->" if before in self._dag.parents[after] else "<-"
                text += f" {arrow} {self.nodes[after]}"
        return text


def _edge(edge: Sequence[str]) -> Edge:
    match edge:
        case (str(tail), str(head)) | (str(tail), "-->" | "->", str(head)):
            return tail, "-->", head
        case (str(tail), "<->", str(head)) if tail != head:
            return tail, "<->", head
    raise SCMError(f"expected an edge such as ('A', 'B') or ('A', '<->', 'B'), but got {edge!r}")
