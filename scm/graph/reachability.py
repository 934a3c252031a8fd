"""The one search that every graph criterion is a few rules over."""

from collections.abc import Callable, Container, Hashable, Iterable
from typing import TypeVar

State = TypeVar("State", bound=Hashable)


def reach(
    starts: Iterable[State], successors: Callable[[State], Iterable[State]], until: Container[State] = ()
) -> dict[State, State | None]:
    """Every state that can be reached, nearest first, each with the state that it was reached from.

    It stops at a state in `until`, which is then the last.
    """
    came_from: dict[State, State | None] = dict.fromkeys(starts)
    queue = list(came_from)
    for state in queue:
        for successor in successors(state):
            if successor not in came_from:
                came_from[successor] = state
                if until and successor in until:
                    return came_from
                queue.append(successor)
    return came_from


def route(came_from: dict[State, State | None], end: State) -> list[State]:
    """The shortest sequence of states from a start to `end`."""
    states = [end]
    while (previous := came_from[states[-1]]) is not None:
        states.append(previous)
    return states[::-1]


def shortest(
    starts: Iterable[State], successors: Callable[[State], Iterable[State]], ends: Container[State]
) -> list[State] | None:
    """A shortest route of one step or more to one of `ends`, if there is one."""
    came_from = reach(starts, successors, ends)
    last = next(reversed(came_from), None)
    return route(came_from, last) if last is not None and last in ends and came_from[last] is not None else None


def components(nodes: Iterable[State], neighbours: Callable[[State], Iterable[State]]) -> list[list[State]]:
    found, placed = [], set[State]()
    for node in nodes:
        if node not in placed:
            found.append(list(reach([node], neighbours)))
            placed.update(found[-1])
    return found
