"""Causal order, and the cycle that prevents one."""

import graphlib
from collections.abc import Iterable, Mapping

from scm.errors import SCMError


class CycleError(SCMError):
    def __init__(self, cycle: list[str]) -> None:
        super().__init__(cycle)
        self.cycle = cycle

    def __str__(self) -> str:
        return f"a variable cannot be its own cause, but there is a cycle: {' -> '.join(self.cycle)}"


def topological_order(parents: Mapping[str, Iterable[str]]) -> list[str]:
    """The nodes with parents first. An order that is already causal is kept."""
    seen: set[str] = set()
    for node, its_parents in parents.items():
        if not seen.issuperset(its_parents):
            break
        seen.add(node)
    else:
        return list(parents)
    try:
        return list(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        raise CycleError(error.args[1]) from None
