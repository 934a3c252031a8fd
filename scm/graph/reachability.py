"""The one search that every graph criterion is a few rules over."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

State = TypeVar("State", bound=Hashable)


def reach(starts: Iterable[State], successors: Callable[[State], Iterable[State]]) -> dict[State, State | None]:
    """Every state that can be reached, nearest first, each with the state that it was reached from."""
    came_from: dict[State, State | None] = dict.fromkeys(starts)
    queue = list(came_from)
    for state in queue:
        for successor in successors(state):
            if successor not in came_from:
                came_from[successor] = state
                queue.append(successor)
    return came_from


def route(came_from: dict[State, State | None], end: State) -> list[State]:
    """The shortest sequence of states from a start to `end`."""
    states = [end]
    while (previous := came_from[states[-1]]) is not None:
        states.append(previous)
    return states[::-1]
