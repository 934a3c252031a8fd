"""What a user knows before the data: required and forbidden arrows, and tiers in time."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from scm.errors import SCMError, unknown
from scm.graph import Graph
from scm.graph.structure import Nodes, as_edge, names_in

Arrows = Iterable[Sequence[str]]
Tiers = Iterable[Nodes]


class Knowledge:
    """By the places of `names`. A variable that is in no tier has NaN, which is neither before nor after any."""

    def __init__(self, names: Sequence[str], required: Arrows = (), forbidden: Arrows = (), tiers: Tiers = ()) -> None:
        self._names, self._places = names, dict(zip(names, count()))
        self.required, self.forbidden = self._arrows(required), self._arrows(forbidden)
        self.tiers = np.full(len(names), np.nan)
        if isinstance(tiers, str | set):
            raise SCMError(f'expected tiers in their order in time, such as [["A", "B"], ["C"]], but got {tiers!r}')
        for tier, members in enumerate(tiers):
            for name in names_in(members):
                if self.tiers[self._place(name)] < tier:
                    raise SCMError(f"{name} is in two tiers")
                self.tiers[self._place(name)] = tier
        for a, b in self.required:
            if not self.allows(a, b):
                raise SCMError(f"{names[a]} -> {names[b]} is required, but it is forbidden or runs back in time")
        if self.required:
            Graph([(names[a], names[b]) for a, b in sorted(self.required)])  # This refuses a cycle.

    def allows(self, a: int, b: int) -> bool:
        return (a, b) not in self.forbidden and not self.tiers[a] > self.tiers[b]

    def forces(self, a: int, b: int) -> bool:
        """Whether an edge between them can only be a -> b."""
        return (a, b) in self.required or not self.allows(b, a)

    def apart(self) -> list[tuple[int, int]]:
        return [(a, b) for a, b in sorted(self.forbidden) if not self.allows(b, a)]

    def _place(self, name: Any) -> int:
        if not isinstance(name, str) or name not in self._places:
            raise SCMError(unknown("variable", name, self._names))
        return self._places[name]

    def _arrows(self, arrows: Arrows) -> set[tuple[int, int]]:
        found = set()
        for a, mark, b in map(as_edge, arrows):
            if mark != "-->":
                raise SCMError(f"expected an arrow such as ('A', 'B'), but got {a} {mark} {b}")
            found.add((self._place(a), self._place(b)))
        return found
