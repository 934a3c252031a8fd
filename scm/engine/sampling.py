"""Draws in host memory, and streams of them, with faults explained."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scm import limits
from scm.engine.diagnosis import diagnose
from scm.engine.noise import Words
from scm.engine.runner import Consumer, Fault, Plan
from scm.equations.ranges import within
from scm.equations.system import System, plain
from scm.errors import SCMError


def checked_count(n: Any, least: int = 0) -> int:
    count: Any = plain(n)
    if type(count) not in (int, float) or not least <= count <= limits.DRAWS or count % 1:
        raise SCMError(f"n must be a whole number from {least} to {limits.DRAWS:.0e}, but got {n!r}")
    return int(count)


def checked_dtype(dtype: Any) -> np.dtype:
    for choice in np.dtype("float64"), np.dtype("float32"):
        if choice.name == dtype or (not isinstance(dtype, str) and choice == dtype):
            return choice
    raise SCMError(f'dtype must be "float64" or "float32", but got {dtype!r}')


def stored_type(system: System, name: str, dtype: np.dtype) -> np.dtype:
    bounds = system.ranges[name]
    return dtype if bounds is None else np.dtype("int32" if within(bounds, -(2**31), 2**31 - 1) else "int64")


def stream(plan: Plan, key: Words, start: int, stop: int, consumer: Callable[[], Consumer]) -> list[Consumer]:
    try:
        return plan.stream(key, start, stop, consumer)
    except Fault as fault:
        draw = fault.draw
    raise diagnose(plan, key, draw)


class Sampler:
    """Draws the same variables from each of several systems. Variables of one type share an array."""

    def __init__(self, systems: Sequence[System], names: Sequence[str], dtype: np.dtype) -> None:
        self._systems, self._dtype = systems, dtype
        self._groups: dict[np.dtype, list[str]] = {}
        for name in names:
            kinds = {stored_type(system, name, dtype) for system in systems}
            self._groups.setdefault(dtype if dtype in kinds else max(kinds), []).append(name)

    @functools.cached_property
    def _first_plan(self) -> Plan:
        return self._plan(self._systems[0])

    def _plan(self, system: System) -> Plan:
        return Plan(system, [name for names in self._groups.values() for name in names], self._dtype)

    def __call__(self, key: Words, n: int) -> dict[str, np.ndarray]:
        """For each variable, an array with a line of `n` draws for each system."""
        size = len(self._systems) * n * sum(kind.itemsize * len(names) for kind, names in self._groups.items())
        limits.require_memory(size, f"a sample of {n:,} draws")
        arrays = [np.empty((len(names), len(self._systems), n), kind) for kind, names in self._groups.items()]
        for arm, system in enumerate(self._systems):
            store = functools.partial(_store, [array[:, arm] for array in arrays])
            stream(self._plan(system) if arm else self._first_plan, key, 0, n, lambda store=store: store)  # type: ignore[misc]
        return {name: line for names, array in zip(self._groups.values(), arrays) for name, line in zip(names, array)}


def _store(arrays: list[np.ndarray], start: int, values: np.ndarray) -> None:
    line, stop = 0, start + values.shape[1]
    for array in arrays:
        array[:, start:stop] = values[line : line + len(array)]
        line += len(array)
