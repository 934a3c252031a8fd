"""References to steps, and the scope in which equations with lags are built."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from scm.equations.declarations import Equation, Scope, equation_range
from scm.equations.expressions import Column, Const
from scm.equations.labels import States
from scm.equations.ranges import Range
from scm.equations.schema import Schema, Shape

TIME = "t"
_TIMED = re.compile(r"([^\[]+)\[ *(?:(\d+)|t *(?:- *(\d+))?) *\]((?:\[\d+\])*)", re.DOTALL)


class Moment(NamedTuple):
    """A reference such as V[t-1][2]. It has a `step` or else a `lag`."""

    base: str
    step: int | None
    lag: int
    component: str

    @property
    def series(self) -> str:
        return f"{self.base}[t]{self.component}"

    @property
    def name(self) -> str:
        return (
            self.at(0) if self.step is not None else f"{self.base}[t{f'-{self.lag}' * bool(self.lag)}]{self.component}"
        )

    def step_from(self, now: int) -> int:
        return now - self.lag if self.step is None else self.step

    def at(self, now: int) -> str:
        return f"{self.base}[{self.step_from(now)}]{self.component}"


@functools.lru_cache(2**16)
def _parsed(name: str) -> Moment | None:
    found = _TIMED.fullmatch(name)
    return found and Moment(found[1], found[2] and int(found[2]), int(found[3] or 0), found[4])  # type: ignore[arg-type]


def moment(name: object, timed: Collection[str] | None = None) -> Moment | None:
    found = _parsed(name) if isinstance(name, str) else None
    return found if found and (timed is None or found.base in timed) else None


def timed_among(names: Iterable[str]) -> frozenset[str]:
    return frozenset(found.base for found in map(moment, names) if found and found.step is None)


class _View(Mapping[str, Any]):
    """Answers for a reference at any step with what is known of its series, or is guessed of one that is `coming`."""

    def __init__(
        self, known: Mapping[str, Any], timed: Collection[str], of_time: Any, coming: Mapping[str, Any]
    ) -> None:
        self._known, self._timed, self._of_time, self._coming = known, timed, of_time, coming

    def __getitem__(self, name: str) -> Any:
        if found := moment(name, self._timed):
            is_coming = not found.component and found.base in self._coming and found.series not in self._known
            return self._coming[found.base] if is_coming else self._known[found.series]
        return self._of_time if name == TIME else self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)


@dataclass(frozen=True)
class _Scope(Scope):
    def is_timed(self, name: str) -> bool:
        return name in self.schema.timed

    def canonical(self, name: str) -> str:
        found = moment(f"{name}[t]" if self.is_timed(name) else name, self.schema.timed)
        return found.name if found else name

    def shape(self, name: str) -> Shape:
        found = moment(name, self.schema.timed)
        return self.schema.shape(found.base + found.component if found else name)


def scope_of(
    types: Mapping[str, Equation],
    ranges: Mapping[str, Range],
    params: Collection[str],
    schema: Schema,
    coming: Mapping[str, States | None] | None = None,
) -> Scope:
    """A lag that t guards may be read before its series is built. It is then taken for 0, with the `coming` labels."""
    guesses = {base: Equation(Const(0), states) for base, states in (coming or {}).items()}
    equations = _View(types, schema.timed, Equation(Column(0)), guesses)
    return _Scope(equations, params, _View(ranges, schema.timed, (0, math.inf), dict.fromkeys(guesses, (0, 0))), schema)


def note_types(
    equations: Mapping[str, Equation], types: dict[str, Equation], ranges: dict[str, Range], scope: Scope, widens: bool
) -> None:
    """Joins each equation's range to that of its series. Bounds that still grow after the first round are dropped."""
    for name, equation in equations.items():
        series = found.series if (found := moment(name, scope.schema.timed)) else name
        new = equation_range(equation, scope.ranges)
        old = ranges.get(series, new)
        if new and old:
            far = not (new[0] >= 0 and new[1] <= 1) and widens
            low = min(old[0], new[0]) if new[0] >= old[0] or not far else -math.inf
            new = low, max(old[1], new[1]) if new[1] <= old[1] or not far else math.inf
        types.setdefault(series, equation)
        ranges[series] = old and new
