"""Ways to an effect: adjustment, the front door and instruments."""

from collections.abc import Iterator, Set

from scm.graph.dag import Dag
from scm.graph.reachability import reach, shortest
from scm.graph.separation import connected, is_separated, open_path, walk_rules
from scm.graph.separators import Cuts


class Effect:
    """The total effect of some treatments on some outcomes, or the direct one.

    An adjustment set holds no `forbidden` node, and separates the two in the graph `backdoors`.
    """

    def __init__(self, dag: Dag, treatments: Set[int], outcomes: Set[int], is_direct: bool = False) -> None:
        self.dag, self.treatments, self.outcomes = dag, treatments, outcomes
        below = dag.descendants(treatments) - treatments
        self.causal = set(outcomes) if is_direct else below & dag.ancestors(outcomes, treatments)
        walls = frozenset() if is_direct else treatments
        self.forbidden = reach(sorted(self.causal), lambda node: [c for c in dag.children[node] if c not in walls])
        self.backdoors = dag.without_arrows(treatments, self.causal)

    def cuts(self, allowed: Set[int], forced: Set[int]) -> Cuts | None:
        if not self.forbidden.keys().isdisjoint(forced):
            return None
        return Cuts(self.backdoors, self.treatments, self.outcomes, allowed - self.forbidden.keys(), forced)

    def optimal(self, observed: Set[int]) -> set[int] | None:
        """The O-set: the parents of the causal nodes (Henckel, Perkovic and Maathuis 2022), and where latents link
        those nodes to others, the colliders that they can take with their parents (Runge 2021).
        """
        dag, x, y = self.dag, self.treatments, self.outcomes
        allowed = observed - self.forbidden.keys() - x - y
        canonical = dag.ancestors(x | y) & allowed
        if not is_separated(self.backdoors, x, y, canonical):
            return None
        usable = canonical | (allowed - connected(dag, x, canonical))
        relevant, inner = dag.ancestors(usable | y), usable | self.causal | y

        def onward(state: int) -> list[int]:
            """As in separation.py, ~node has been entered by an arrowhead."""
            node = ~state if state < 0 else state
            if node not in observed:
                return [~child for child in dag.children[node] if child in relevant] + dag.parents[node] * (state >= 0)
            return dag.parents[node] if state < 0 and node in inner else []

        states = reach([~node for node in (self.causal | y) & observed], onward)
        found = {
            node for state in states if (node := ~state if state < 0 else state) in (usable if state < 0 else allowed)
        }
        return found if is_separated(self.backdoors, x, y, found) else canonical

    def instruments(self, observed: Set[int]) -> Iterator[tuple[int, set[int]]]:
        """Each ancestral instrument, with the separator nearest to the outcome (van der Zander et al. 2015)."""
        allowed = observed - self.forbidden.keys() - self.treatments - self.outcomes
        for node in sorted(allowed):
            given = next(Cuts(self.backdoors, self.outcomes, {node}, allowed).minimal(), None)
            if given is not None and not is_separated(self.dag, {node}, self.treatments, given):
                yield node, given


class FrontDoor:
    """Pearl's criterion, searched as by Jeong, Tian and Bareinboim (2022)."""

    def __init__(self, dag: Dag, treatments: Set[int], outcomes: Set[int], observed: Set[int]) -> None:
        self._dag, self._x, self._y = dag, treatments, outcomes
        self._allowed = observed - outcomes - connected(dag.without_arrows(treatments), treatments, set())

    def sets(self, is_minimal: bool) -> Iterator[set[int]]:
        """Branches on the nodes that a set must hold and those that it may."""
        pending: list[Iterator[tuple[set[int], set[int]]]] = [iter([(set(), set(self._allowed))])]
        while pending:
            if (branch := next(pending[-1], None)) is None:
                pending.pop()
                continue
            needed, allowed = branch
            if (largest := self._largest(allowed)) is None or not needed <= largest:
                continue
            if not is_minimal:
                yield largest
                pending.append(_dropping_each(sorted(largest - needed), needed, largest))
            elif path := self._fault(needed):  # Only one of its nodes can mend it.
                pending.append(_taking_each([n for n in path if n in largest and n not in needed], needed, largest))
            elif all(self._largest(needed - {node}) is None for node in needed):
                yield needed

    def _largest(self, allowed: set[int]) -> set[int] | None:
        """Drops each node that has a backdoor path to an outcome, in one walk (Wienobst et al. 2024).

        The walk may climb into a node of the set only once that node has been dropped.
        """
        rules, kept, awaited = walk_rules(self._dag, self._x, self._x, None), set(allowed), set[int]()

        def onward(state: int) -> list[int]:
            node, steps = ~state if state < 0 else state, rules(state)
            kept.discard(node)
            awaited.update(kept.intersection(steps))
            return [step for step in steps if step not in kept] + [node] * (node in awaited)

        reach(self._y, onward)
        return None if self._bypass(kept) else kept

    def _bypass(self, chosen: Set[int]) -> list[int] | None:
        return shortest(sorted(self._x), lambda node: [] if node in chosen else self._dag.children[node], self._y)

    def _fault(self, chosen: set[int]) -> list[int] | None:
        return self._bypass(chosen) or open_path(self._dag.without_arrows(chosen), chosen, self._y, self._x)


def _taking_each(nodes: list[int], needed: set[int], allowed: set[int]) -> Iterator[tuple[set[int], set[int]]]:
    return ((needed | {node}, allowed.difference(nodes[:at])) for at, node in enumerate(nodes))


def _dropping_each(nodes: list[int], needed: set[int], allowed: set[int]) -> Iterator[tuple[set[int], set[int]]]:
    return ((needed.union(nodes[:at]), allowed - {node}) for at, node in enumerate(nodes))
