"""Draws of a timeline, a window of steps at a time. The usual windows share a plan, and differ only in noise."""

import bisect
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scm import limits
from scm.arguments import Words
from scm.engine import scanning
from scm.engine.batches import Line
from scm.engine.lowering import Feed
from scm.engine.runner import Fault, Plan
from scm.engine.sampling import stored_type, stream
from scm.engine.stores import Store
from scm.equations.declarations import Equation
from scm.equations.expressions import Column, Const, Expr, Var, op
from scm.equations.moments import TIME, Moment, moment
from scm.equations.system import System
from scm.equations.timeline import Timeline
from scm.graph.reachability import reach

_WINDOW_LINES = 200
_FEW_UNITS, _LONG_RUN = 128, 100_000  # A loop of its own is compiled for few units over so many variables times steps.


@dataclass(frozen=True)
class Source:
    """What a window reads from before it: t, a static variable, or a series at a step that may move with the window."""

    name: str
    step: int = 0
    moves: bool = False


@dataclass(frozen=True)
class Window:
    """`outputs` has each series or static variable with its first step and its number of steps."""

    first: int
    system: System
    names: list[str]
    sources: list[Source]
    outputs: list[tuple[str, int, int]]
    dtype: np.dtype

    @functools.cached_property
    def plan(self) -> Plan:
        return Plan(self.system, self.names, self.dtype, Feed(range(len(self.sources)), is_coming=True))


class Histories:
    """Draws the same variables from each of several timelines."""

    def __init__(self, timelines: Sequence[Timeline], names: Sequence[str], dtype: np.dtype, steps: int) -> None:
        self._parts = {name: timelines[0].parts(name) for name in names}
        self._kinds = {name: stored_type(timelines, parts, dtype) for name, parts in self._parts.items()}
        wanted = [part for parts in self._parts.values() for part in parts]
        self._courses, self._steps = [_Course(timeline, wanted, dtype, steps) for timeline in timelines], steps

    def __call__(self, key: Words, start: int, stop: int) -> dict[str, np.ndarray]:
        """For each variable, an array by step and component, timeline and draw."""
        first, arms, n = self._courses[0], len(self._courses), stop - start
        limits.require_memory(
            8 * n * arms * sum(map(first.length, first.needed)), f"{n:,} draws of {self._steps:,} steps"
        )
        arrays = {
            name: np.empty((first.length(parts[0]), len(parts), arms, n), self._kinds[name])
            for name, parts in self._parts.items()
        }
        for arm, course in enumerate(self._courses):
            store = {
                part: arrays[name][:, at, arm] for name, parts in self._parts.items() for at, part in enumerate(parts)
            }
            course.fill(store, key, start, stop)
        return {name: array.reshape(array.shape[0] * array.shape[1], arms, n) for name, array in arrays.items()}


class _Course:
    def __init__(self, timeline: Timeline, wanted: Sequence[str], dtype: np.dtype, steps: int) -> None:
        self._timeline, self._dtype, self._steps = timeline, dtype, steps
        parents: dict[str, list[str]] = {}
        for name, equation in timeline.equations.items():
            parents.setdefault(timeline.series_of(name), []).extend(map(timeline.series_of, equation.parents))
        timeline.require_steps(wanted, steps)
        found = reach(wanted, lambda name: parents.get(name, ()))
        self.needed = [name for name in timeline.types if name in found and timeline.due.get(name, 0) < steps]
        self._series = [name for name in self.needed if name not in timeline.due]
        self._window = functools.lru_cache(16)(self._built)

    def length(self, name: str) -> int:
        return 1 if name in self._timeline.due else self._steps

    def fill(self, store: dict[str, np.ndarray], key: Words, start: int, stop: int) -> None:
        """`store` has an array by step and draw for each variable that is wanted."""
        timeline, n = self._timeline, stop - start
        store |= {name: np.empty((self.length(name), n), self._dtype) for name in self.needed if name not in store}
        size, step = max(1, _WINDOW_LINES // max(len(self._series), 1)), 0
        usual: Window | None = None
        while step < self._steps:
            at = bisect.bisect_left(timeline.events, step)
            end = min([*timeline.events[at : at + 1], self._steps])  # of the usual steps from here on
            if step < timeline.longest_lag or end - step < size:
                length = min(size, self._steps - step)
                self._run(self._window(step, length), step, store, key, start, stop)
            elif not self._series:
                length = end - step
            elif n <= _FEW_UNITS and (end - step) * len(self._series) >= _LONG_RUN and not start:
                length = self._scan(self._window(step, 1), end - step, store, key, n)
            else:
                length, usual = size, usual or self._window(step, size)
                self._run(usual, step, store, key, start, stop)
            step += length

    def _run(self, window: Window, step: int, store: dict[str, np.ndarray], key: Words, start: int, stop: int) -> None:
        if not window.names:
            return
        later = step - window.first
        feed = [
            Line(np.array([step]), 2**62)
            if each.name == TIME
            else Line(store[each.name][each.step + later * each.moves], 1, start)
            for each in window.sources
        ]
        targets = [store[name][first + later : first + later + count] for name, first, count in window.outputs]
        consumer = functools.partial(Store, targets, start)
        if not later:
            stream(window.plan, key, start, stop, consumer, feed)
            return
        try:
            window.plan.later(later).stream(key, start, stop, consumer, feed)
        except Fault:  # Its own window has the right names and noise to explain the fault with.
            self._run(self._built(step, window.outputs[0][2]), step, store, key, start, stop)

    def _scan(self, window: Window, count: int, store: dict[str, np.ndarray], key: Words, n: int) -> int:
        """Returns how many steps it did. It stops at a fault, which a window then explains."""
        lines = {name: at for at, (name, _, _) in enumerate(window.outputs)}
        reads = [
            None
            if each.name == TIME
            else (lines[each.name], window.first - each.step)
            if each.moves
            else store[each.name][each.step]
            for each in window.sources
        ]
        done = scanning.scan(
            window.system, window.names, self._dtype, reads, [store[name] for name in lines], key, window.first, count
        )
        if done < count:
            self._run(self._built(window.first + done, 1), window.first + done, store, key, 0, n)
        return min(done + 1, count)

    def _built(self, first: int, length: int) -> Window:
        timeline, sources, equations = self._timeline, dict[str, Source](), dict[str, Equation]()

        def resolve(step: int, found: Moment | None) -> Expr:
            if found is None:
                sources[TIME] = Source(TIME)
                return op("add", Var(TIME), Const(step - first))
            name = found.at(step)
            if found.step_from(step) < first:
                source = Source(found.series, found.step_from(step), found.step is None)
                name = name if sources.setdefault(name, source) == source else f"{name} "
                sources[name] = source
            return Var(name)

        for step in range(first, first + length):
            equations |= timeline.equations_at(step, functools.partial(resolve, step), self.needed)
        outputs, names = [], []
        for name in self.needed:
            own = moment(name, timeline.schema.timed)
            steps = (
                [s for s in range(first, first + length) if own.at(s) in equations]
                if own
                else [0] * (name in equations)
            )
            for run in filter(len, np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)):
                outputs.append((name, int(run[0]), len(run)))
            names += [own.at(step) if own else name for step in steps]
        sources |= {
            p: Source(p) for e in equations.values() for p in e.parents if p in timeline.due and p not in equations
        }
        for at, (name, source) in enumerate(sources.items()):
            like = timeline.scope.equations[source.name]
            equations[name] = replace(
                like, expr=Column(at, (0, 2**32) if name == TIME else timeline.ranges[source.name])
            )
        system = System(equations or {"nothing": Equation(Const(0))}, timeline.params)
        return Window(first, system, names, list(sources.values()), outputs, self._dtype)
