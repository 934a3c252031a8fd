"""The public causal diagram: names, validation and the criteria's explanations."""

import functools
from collections.abc import Iterable, Iterator, Set
from itertools import combinations, pairwise
from typing import Any

from scm.errors import SCMError, listing
from scm.graph import equivalence, identification, separation
from scm.graph.dag import Dag
from scm.graph.effects import Effect, FrontDoor
from scm.graph.identification import Identification
from scm.graph.mixed import MixedGraph
from scm.graph.ordering import topological_order
from scm.graph.reachability import components, reach, route
from scm.graph.results import Independence, Instrument, Path, Verdict
from scm.graph.separators import Cuts
from scm.graph.structure import Edge, Nodes


class Graph(MixedGraph):
    """An acyclic causal diagram, with latent nodes and bidirected edges.

    Where `x` and `y` may be left out, they are the diagram's exposure and outcome.

    >>> graph = Graph([("Z", "X"), ("Z", "Y"), ("X", "Y")])
    >>> graph.is_backdoor("X", "Y", [])
    False: the backdoor path X <- Z -> Y is open
    >>> list(graph.adjustment_sets("X", "Y"))
    [{'Z'}]
    """

    def __init__(self, edges: Any = (), nodes: Nodes = (), latent: Nodes = (), **notes: Any) -> None:
        super().__init__(edges, nodes, latent, **notes)
        size, arrows = len(self.nodes), []
        for tail, mark, head in self.edges:
            if mark == "-->":
                arrows.append((self._numbers[tail], self._numbers[head]))
            elif mark == "<->":
                arrows += [(size, self._numbers[tail]), (size, self._numbers[head])]
                size += 1
            else:
                raise SCMError(f"a causal diagram has only --> and <->, but got {tail} {mark} {head}. Use MixedGraph")
        self._dag = Dag.from_arrows(size, arrows)
        if len(self._dag.order) < size:
            topological_order({node: self.parents(node) for node in self.nodes})  # This shows the cycle.

    def parents(self, node: str) -> tuple[str, ...]:
        return tuple(self._named(self._dag.parents[self._number(node)]))

    def children(self, node: str) -> tuple[str, ...]:
        return tuple(self._named(self._dag.children[self._number(node)]))

    def ancestors(self, nodes: Nodes) -> set[str]:
        """With the nodes themselves."""
        return set(self._named(self._dag.ancestors(self._numbered(nodes))))

    def descendants(self, nodes: Nodes) -> set[str]:
        """With the nodes themselves."""
        return set(self._named(self._dag.descendants(self._numbered(nodes))))

    # Separation

    def is_d_separated(self, x: Nodes, y: Nodes, given: Nodes = ()) -> bool:
        """Whether `given` blocks every path between `x` and `y` (Pearl, Causality, definition 1.2.3)."""
        return separation.is_separated(self._dag, *self._sides(x, y, given))

    def d_separated_from(self, x: Nodes, given: Nodes = ()) -> set[str]:
        sources, blocked = self._disjoint(x, given)
        return set(self.nodes).difference(self._named(separation.connected(self._dag, sources, blocked) | blocked))

    def open_paths(self, x: Nodes, y: Nodes, given: Nodes = ()) -> Iterator[Path]:
        """Lazily, each path between `x` and `y` that `given` leaves open."""
        return map(self._path, separation.open_paths(self._dag, *self._sides(x, y, given)))

    def separators(self, x: Nodes, y: Nodes, *, include: Nodes = (), exclude: Nodes = ()) -> Iterator[set[str]]:
        """Lazily, each minimal set of observed nodes that d-separates `x` from `y`; nothing if there is none."""
        left, right, allowed, forced = self._search(x, y, include, exclude)
        return self._sets(Cuts(self._dag, left, right, allowed, forced).minimal())

    def smallest_separator(self, x: Nodes, y: Nodes, *, include: Nodes = (), exclude: Nodes = ()) -> set[str]:
        """Raises if there is none."""
        left, right, allowed, forced = self._search(x, y, include, exclude)
        return self._found(
            Cuts(self._dag, left, right, allowed, forced).smallest(), "separates {} from {}", left, right
        )

    def markov_blanket(self, nodes: Nodes) -> set[str]:
        """The observed nodes that separate these from all other observed ones."""
        others = self._observed - (sources := self._numbered(nodes))
        return set(self._named(separation.connected(self._dag, sources, others) & others))

    def implied_independencies(self, *, one_per_pair: bool = False) -> Iterator[Independence]:
        """Lazily, each pair of observed nodes with each minimal set that separates it."""
        for a, b in combinations(sorted(self._observed), 2):
            if a not in self._dag.parents[b] and b not in self._dag.parents[a]:
                for cut in Cuts(self._dag, {a}, {b}, self._observed).minimal():
                    yield Independence(self.nodes[a], self.nodes[b], frozenset(self._named(cut)))
                    if one_per_pair:
                        break

    def ancestral(self, nodes: Nodes) -> "Graph":
        """The graph of these nodes and their ancestors: the first step of Lauritzen's test."""
        return self.without(set(self.nodes) - self.ancestors(nodes))

    def moralize(self) -> MixedGraph:
        """Undirected, with parents married: the second step. Nodes that bidirected edges join count as one child."""
        dag, size, pairs = self._dag, len(self.nodes), set[tuple[int, int]]()
        linked = lambda node: dag.children[node] if node >= size else [p for p in dag.parents[node] if p >= size]
        for district in components(range(size), linked):
            family = {member for node in district for member in (node, *dag.parents[node]) if member < size}
            pairs.update(combinations(sorted(family), 2))
        return MixedGraph(self._edges((a, "---", b) for a, b in sorted(pairs)), **self._notes(self.nodes), kind="graph")

    # Effects

    def is_backdoor(self, x: Nodes, y: Nodes, z: Nodes = ()) -> Verdict:
        """Whether `z` is observed, holds no descendant of `x`, and blocks every path to `y` that points into `x`."""
        treatments, outcomes, adjusted = self._causal_sides(x, y, z)
        if (refusal := self._refusal_of_latents(adjusted)) is not None:
            return refusal
        downstream = reach(sorted(treatments), self._dag.children.__getitem__)
        if (offender := next((node for node in downstream if node in adjusted), None)) is not None:
            path = self._path(route(downstream, offender))
            return Verdict(False, f"{path.nodes[-1]} is a descendant of {path.nodes[0]}: {path.text}")
        if leak := separation.open_path(self._dag.without_arrows(treatments), treatments, outcomes, adjusted):
            return Verdict(False, f"the backdoor path {self._path(leak).text} is open")
        if not adjusted:
            return Verdict(True, "no backdoor path is open")
        return Verdict(
            True, f"{{{self._listed(adjusted)}}} blocks every backdoor path and holds no descendant of the treatment"
        )

    def is_adjustment_set(self, x: Nodes, y: Nodes, z: Nodes = (), *, effect: str = "total") -> Verdict:
        """Whether adjusting for `z` gives the effect in every model of this graph (Shpitser et al. 2010)."""
        treatments, outcomes, adjusted = self._causal_sides(x, y, z)
        if (refusal := self._refusal_of_latents(adjusted)) is not None:
            return refusal
        target, is_total = self._effect(treatments, outcomes, effect), effect == "total"
        if (offender := next((node for node in target.forbidden if node in adjusted), None)) is not None:
            source = route(target.forbidden, offender)[0]
            role = "is a mediator" if source == offender else f"is a descendant of {self.nodes[source]}"
            place = f"lies on a causal path from {self._listed(treatments)} to {self._listed(outcomes)}"
            why = "" if source in outcomes else f": it {place}" if source == offender else f", which {place}"
            return Verdict(False, f"{self.nodes[offender]} {role}{why}")
        kind = "non-causal path" if is_total else "other path"
        if leak := separation.open_path(target.backdoors, treatments, outcomes, adjusted):
            path = self._path(leak)
            colliders = [node for node, junction in path.junctions.items() if junction == "collider"]
            cause = f", because adjusting opens the collider {listing(colliders)}" if colliders else ""
            return Verdict(False, f"the {kind if is_total else 'path'} {path.text} is open{cause}")
        if not adjusted:
            return Verdict(True, f"no {kind} is open")
        return Verdict(True, f"{{{self._listed(adjusted)}}} blocks every {kind}" + " and no causal one" * is_total)

    def adjustment_sets(
        self,
        x: Nodes | None = None,
        y: Nodes | None = None,
        *,
        include: Nodes = (),
        exclude: Nodes = (),
        effect: str = "total",
    ) -> Iterator[set[str]]:
        """Lazily, each minimal set of observed nodes whose adjustment gives the "total" or the "direct" effect.

        The empty set is yielded when no adjustment is needed. Nothing is yielded when no set works.
        """
        treatments, outcomes, allowed, forced = self._search(*self._defaults(x, y), include, exclude)
        cuts = self._effect(treatments, outcomes, effect).cuts(allowed, forced)
        return self._sets(cuts.minimal() if cuts else ())

    def smallest_adjustment_set(
        self,
        x: Nodes | None = None,
        y: Nodes | None = None,
        *,
        include: Nodes = (),
        exclude: Nodes = (),
        effect: str = "total",
    ) -> set[str]:
        """Raises if there is none."""
        treatments, outcomes, allowed, forced = self._search(*self._defaults(x, y), include, exclude)
        cuts = self._effect(treatments, outcomes, effect).cuts(allowed, forced)
        return self._found(cuts.smallest() if cuts else None, _ADJUSTS, treatments, outcomes)

    def optimal_adjustment_set(self, x: Nodes | None = None, y: Nodes | None = None) -> set[str]:
        """The one that gives the most precise estimate, where the graph alone can tell. Raises if there is none."""
        treatments, outcomes, _ = self._causal_sides(*self._defaults(x, y))
        observed = self._observed | treatments | outcomes
        return self._found(self._effect(treatments, outcomes).optimal(observed), _ADJUSTS, treatments, outcomes)

    def frontdoor_sets(
        self, x: Nodes | None = None, y: Nodes | None = None, *, minimal: bool = True
    ) -> Iterator[set[str]]:
        """Lazily, the sets of observed nodes that meet the front-door criterion (Pearl, definition 3.3.3)."""
        treatments, outcomes, _ = self._causal_sides(*self._defaults(x, y))
        return self._sets(FrontDoor(self._dag, treatments, outcomes, self._observed).sets(minimal))

    def instruments(self, x: Nodes | None = None, y: Nodes | None = None) -> list[Instrument]:
        """Each observed instrument for the total effect of one treatment, with a set to condition on."""
        treatments, outcomes, _ = self._causal_sides(*self._defaults(x, y))
        if len(treatments) + len(outcomes) > 2:
            raise SCMError(f"instruments take one treatment and one outcome, not {self._listed(treatments | outcomes)}")
        found = self._effect(treatments, outcomes).instruments(self._observed)
        return [Instrument(self.nodes[node], frozenset(self._named(given))) for node, given in found]

    def identify(self, x: Nodes | None = None, y: Nodes | None = None) -> Identification:
        """P(y | do(x)) as a formula in observed probabilities, or the hedge that shows that there is none."""
        treatments, outcomes, _ = self._causal_sides(*self._defaults(x, y))
        if hidden := (treatments | outcomes) - self._observed:
            raise SCMError(f"{self._listed(hidden)} is latent, so no formula in observed nodes can hold it")
        target = self._effect(treatments, outcomes)
        adjusted = next(target.cuts(self._observed, set()).minimal(), None)  # type: ignore[union-attr]
        if adjusted is not None and target.causal:
            result: Any = identification.by_adjustment(treatments, outcomes, adjusted)
        else:
            result = identification.identified(self._projection, treatments, outcomes)
        return Identification(self.nodes, tuple(sorted(treatments)), tuple(sorted(outcomes)), result)

    # Equivalence

    def project(self) -> "Graph":
        """The graph of the observed nodes, in which a bidirected edge stands for each latent common cause."""
        return Graph(self._edges(self._projection.edges()), **self._observed_notes(), kind=self.kind)

    def cpdag(self) -> MixedGraph:
        """The class of the DAGs that have this one's independences. An edge that they disagree on is undirected."""
        if not self._is_plain:
            raise SCMError("a CPDAG is of a graph without latents or bidirected edges. Use pag()")
        return MixedGraph(self._edges(equivalence.cpdag(self._dag).edges()), **self._notes(self.nodes), kind="pdag")

    def mag(self) -> "Graph":
        """The maximal ancestral graph, which has the same independences and ancestors among the observed nodes."""
        return Graph(
            self._edges(equivalence.maximal_ancestral(self._projection).edges()), **self._observed_notes(), kind="mag"
        )

    def pag(self) -> MixedGraph:
        """The class of the MAGs that have this graph's independences. A mark that they disagree on is a circle."""
        marks = equivalence.pag(equivalence.maximal_ancestral(self._projection), len(self.nodes))
        return MixedGraph(self._edges(marks.edges()), **self._observed_notes(), kind="pag")

    def is_markov_equivalent(self, other: "Graph") -> bool:
        """Whether both have the same independences among their observed nodes."""
        other = self._aligned(other)
        return self.cpdag() == other.cpdag() if self._is_plain and other._is_plain else self.pag() == other.pag()

    def can_mimic(self, other: "Graph") -> bool:
        """Whether the other graph has every independence among the observed nodes that this one has."""
        mine, theirs = self.project(), self._aligned(other)
        if mine._content()[1] >= theirs._content()[1]:
            return True
        return equivalence.has_independences_of(theirs._dag, mine._projection)

    def _aligned(self, other: "Graph") -> "Graph":
        """The other's projection, with its nodes in this one's order."""
        nodes, projected = self._named(sorted(self._observed)), require_graph(other).project()
        if odd := set(nodes) ^ set(projected.nodes):
            raise SCMError(f"the graphs must have the same observed nodes, but only one has {listing(sorted(odd))}")
        return Graph(projected.edges, nodes)

    @functools.cached_property
    def _observed(self) -> set[int]:
        return set(range(len(self.nodes))) - self._numbered(self.latent)

    @functools.cached_property
    def _projection(self) -> equivalence.Admg:
        return equivalence.projection(self._dag, self._observed)

    @property
    def _is_plain(self) -> bool:
        return len(self._observed) == len(self._dag.parents)

    def _observed_notes(self) -> dict[str, Any]:
        return self._notes(self._named(self._observed))

    def _number(self, node: str) -> int:
        return self._numbered([node]).pop()

    def _listed(self, numbers: Set[int]) -> str:
        return listing(self._named(sorted(numbers)))

    def _edges(self, edges: Iterable[tuple[int, str, int]]) -> list[Edge]:
        return [(self.nodes[a], mark, self.nodes[b]) for a, mark, b in edges]

    def _sets(self, sets: Iterable[set[int]]) -> Iterator[set[str]]:
        return (set(self._named(each)) for each in sets)

    def _found(self, found: set[int] | None, job: str, left: Set[int], right: Set[int]) -> set[str]:
        if found is None:
            raise SCMError("no allowed set of observed nodes " + job.format(self._listed(left), self._listed(right)))
        return set(self._named(found))

    def _disjoint(self, *groups: Nodes) -> list[set[int]]:
        sets = [self._numbered(nodes) for nodes in groups]
        for first, second in combinations(sets, 2):
            if not first.isdisjoint(second):
                raise SCMError(f"the sets of nodes must not overlap, but two hold {self._listed(first & second)}")
        return sets

    def _sides(self, x: Nodes, y: Nodes, z: Nodes = ()) -> list[set[int]]:
        sets = self._disjoint(x, y, z)
        if not sets[0] or not sets[1]:
            raise SCMError("expected at least one node on each side, but got none")
        return sets

    def _causal_sides(self, x: Nodes, y: Nodes, z: Nodes = ()) -> list[set[int]]:
        self._require_causal()
        return self._sides(x, y, z)

    def _require_causal(self) -> None:
        if self.kind == "mag":
            raise SCMError("an arrow of a MAG may hide a confounder, so ask this of the diagram that it came from")

    def _defaults(self, x: Nodes | None, y: Nodes | None) -> tuple[Nodes, Nodes]:
        if (x is None and not self.exposure) or (y is None and not self.outcome):
            raise SCMError("name the treatment and the outcome, since the diagram does not mark both")
        return self.exposure if x is None else x, self.outcome if y is None else y

    def _search(self, x: Nodes, y: Nodes, include: Nodes, exclude: Nodes) -> tuple[set[int], ...]:
        """The two sides, the nodes that a set may hold, and those that it must."""
        left, right, forced = self._sides(x, y, include)
        _, barred = self._disjoint(self._named(forced), exclude)
        if hidden := forced - self._observed:
            raise SCMError(f"{self._listed(hidden)} is latent, so no set can include it")
        return left, right, self._observed - barred, forced

    def _refusal_of_latents(self, adjusted: Set[int]) -> Verdict | None:
        hidden = self._named(sorted(adjusted - self._observed))
        return Verdict(False, f"{hidden[0]} is latent, so it cannot be adjusted for") if hidden else None

    def _effect(self, treatments: Set[int], outcomes: Set[int], effect: str = "total") -> Effect:
        self._require_causal()
        if effect not in ("total", "direct"):
            raise SCMError(f'effect must be "total" or "direct", but got {effect!r}')
        return Effect(self._dag, treatments, outcomes, effect == "direct")

    def _path(self, numbers: list[int]) -> Path:
        size, parents = len(self.nodes), self._dag.parents
        arrows = ["<->" if a >= size else "->" if a in parents[b] else "<-" for a, b in pairwise(numbers) if b < size]
        return Path(tuple(self._named(numbers)), tuple(arrows))


def require_graph(graph: Any) -> Graph:
    if not isinstance(graph, Graph):
        raise SCMError(f"expected a Graph, such as model.graph, but got {type(graph).__name__}")
    return graph


_ADJUSTS = "gives the effect of {} on {} by adjustment"
