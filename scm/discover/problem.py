"""What every method starts from, and what it ends with."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from scm import limits
from scm.arguments import checked_whole
from scm.discover.knowledge import Arrows, Knowledge, Tiers
from scm.discover.search import Search
from scm.errors import SCMError, unknown
from scm.graph import MixedGraph
from scm.independence.choice import test_for


class Options(TypedDict, total=False):
    """Of every method. docs/discovery.md explains them."""

    test: Any
    max_given: int | None
    categorical: Iterable[str] | None
    device: Any


class Discovery(MixedGraph):
    """A discovered graph. `separating_sets["A", "B"]` is the set that parted A and B, and `tests` counts all tests."""

    separating_sets: Mapping[tuple[str, str], frozenset[str]] = {}
    tests: int = 0
    test: str | None = None


def checked_alpha(alpha: Any) -> float:
    if not isinstance(alpha, numbers.Real) or not 0 < float(alpha) < 1:
        raise SCMError(f"alpha must be between 0 and 1, but got {alpha!r}")
    return float(alpha)


class Problem:
    def __init__(
        self,
        data: Any,
        alpha: float,
        options: Options,
        required: Arrows = (),
        forbidden: Arrows = (),
        tiers: Tiers = (),
    ) -> None:
        for name in options.keys() - Options.__annotations__:
            raise SCMError(unknown("option", name, Options.__annotations__))
        if (most := options.get("max_given")) is not None:
            most = checked_whole("max_given", most, 0, limits.GIVEN)
        alpha = checked_alpha(alpha)
        self.test, self.nodes = test_for(
            data, options.get("test", "auto"), options.get("categorical"), options.get("device")
        )
        self.knowledge = known = Knowledge(self.test.names, required, forbidden, tiers)
        self.search = Search(self.test, alpha, most, None if np.isnan(known.tiers).all() else known.tiers)
        for a, b in known.required:
            self.search.fixed[a, b] = self.search.fixed[b, a] = True

    def started(self) -> Search:
        """The search once each pair has been tested alone."""
        self.search.test_pairs()
        for a, b in self.knowledge.apart():
            self.search.adjacent[a, b] = self.search.adjacent[b, a] = False
        return self.search

    def result(self, edges: Iterable[tuple[int, str, int]], kind: str) -> Discovery:
        names = self.test.names
        found = discovery([(names[a], mark, names[b]) for a, mark, b in edges], self.nodes, kind)
        found.separating_sets, found.tests, found.test = self.search.separating_sets(), self.test.count, self.test.name
        return found


def discovery(edges: Iterable[tuple[str, str, str]], nodes: Sequence[str], kind: str) -> Discovery:
    """With its edges in the order of the nodes."""
    places = {node: at for at, node in enumerate(nodes)}
    mirror = str.maketrans("<>", "><")
    ordered = ((a, mark, b) if places[a] < places[b] else (b, mark[::-1].translate(mirror), a) for a, mark, b in edges)
    return Discovery(sorted(ordered, key=lambda edge: (places[edge[0]], places[edge[2]])), nodes, kind=kind)
