"""Draws in host memory, and streams of them, with faults explained."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scm import limits
from scm.arguments import Words, checked_whole
from scm.engine.batches import Line, Streams, aligned
from scm.engine.diagnosis import diagnose
from scm.engine.runner import Fault, Plan, Taker
from scm.engine.stores import ArmStore, Kept, Store
from scm.equations.ranges import within
from scm.equations.system import System
from scm.equations.worlds import merged
from scm.errors import SCMError

MERGED_EQUATIONS, _MERGED_OUTPUTS = 20_000, 200


def checked_count(n: Any, least: int = 0) -> int:
    return checked_whole("n", n, least, limits.DRAWS)


def checked_dtype(dtype: Any) -> np.dtype:
    for choice in np.dtype("float64"), np.dtype("float32"):
        if choice.name == dtype or (not isinstance(dtype, str) and choice == dtype):
            return choice
    raise SCMError(f'dtype must be "float64" or "float32", but got {dtype!r}')


def stored_type(systems: Sequence[Any], names: Sequence[str], dtype: np.dtype) -> np.dtype:
    """One that holds all these variables in all these systems."""
    ranges = [system.ranges[name] for system in systems for name in names]
    if None in ranges:
        return dtype
    return np.dtype("int32" if all(within(bounds, -(2**31), 2**31 - 1) for bounds in ranges) else "int64")


def stream(
    plan: Plan, key: Words | Streams, start: int, stop: int, consumer: Callable[[], Taker], feed: Sequence[Line] = ()
) -> list[Taker]:
    try:
        return plan.stream(key, start, stop, consumer, feed)
    except Fault as fault:
        draw = fault.draw
    raise diagnose(plan, *(key.draw(draw) if isinstance(key, Streams) else (key, draw)), feed)


def drawn(plan: Plan, key: Words | Streams, n: int, feed: Sequence[Line] = ()) -> np.ndarray:
    """A line of `n` draws for each of the plan's variables."""
    limits.require_memory(len(plan.names) * n * plan.dtype.itemsize, f"a sample of {n:,} draws")
    lines = aligned((len(plan.names), n), plan.dtype, np.empty)
    stream(plan, key, 0, n, lambda: Store([lines], 0), feed)
    return lines


def drawn_in_streams(plan: Plan, keys: np.ndarray, n: int) -> np.ndarray:
    """By variable, stream and draw. Only the first `n` draws of each stream are checked."""
    return drawn(plan, Streams(keys, n, plan.period), len(keys) * plan.period).reshape(-1, len(keys), plan.period)


def kept_in_streams(plan: Plan, keys: np.ndarray, n: int) -> Any:
    """The same, left where it is drawn."""
    if not plan.is_on_cards:
        return drawn_in_streams(plan, keys, n)
    (kept,) = stream(plan, Streams(keys, n, plan.period), 0, len(keys) * plan.period, Kept)
    return kept.joined(len(keys), plan.period)


class Sampler:
    """Draws the same variables from each of several systems. Variables of one type share an array.

    Systems are merged, some at a time, so that what they share is computed once.
    """

    def __init__(self, systems: Sequence[System], names: Sequence[str], dtype: np.dtype) -> None:
        self._systems, self._dtype = systems, dtype
        self._groups: dict[np.dtype, list[str]] = {}
        self._places: dict[str, tuple[np.dtype, slice]] = {}
        for name in names:
            parts = systems[0].schema.scalars([name])
            group = self._groups.setdefault(kind := stored_type(systems, parts, dtype), [])
            self._places[name] = kind, slice(len(group), len(group) + len(parts))
            group += parts
        self._names = [name for names in self._groups.values() for name in names]
        self._merged = max(1, min(_MERGED_OUTPUTS // len(self._names), MERGED_EQUATIONS // len(systems[0].equations)))

    @functools.cached_property
    def _first_plan(self) -> tuple[Plan, np.ndarray]:
        return self._plan(self._systems[: self._merged])

    def _plan(self, systems: Sequence[System]) -> tuple[Plan, np.ndarray]:
        """With the plan's line for each variable in each system."""
        system, lines, places = merged([(system, f"arm {arm}", self._names) for arm, system in enumerate(systems)])
        return Plan(system, lines, self._dtype), np.transpose(places)

    def __call__(self, key: Words, start: int, stop: int) -> dict[str, np.ndarray]:
        """For each variable, an array by component, system and draw."""
        n = stop - start
        size = len(self._systems) * n * sum(kind.itemsize * len(names) for kind, names in self._groups.items())
        limits.require_memory(size, f"a sample of {n:,} draws")
        arrays = {kind: np.empty((len(names), len(self._systems), n), kind) for kind, names in self._groups.items()}
        for first in range(0, len(self._systems), self._merged):
            arms = slice(first, first + self._merged)
            plan, places = self._plan(self._systems[arms]) if first else self._first_plan
            store: Callable[[], Store]
            if places.shape[1] == 1 and len(plan.names) == len(places):
                store = functools.partial(Store, [array[:, first] for array in arrays.values()], start)
            else:
                store = functools.partial(ArmStore, [array[:, arms] for array in arrays.values()], start, places)
            stream(plan, key, start, stop, store)
        return {name: arrays[kind][lines] for name, (kind, lines) in self._places.items()}
