"""The one runner: batches of draws, checked for faults, on a thread for each core or on cards."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

from scm import devices, limits
from scm.arguments import Words
from scm.engine.batches import Consumer, Job, Line, Resident, Streams
from scm.engine.blocks import Blocks
from scm.engine.cards import Cards
from scm.engine.layout import Layout
from scm.engine.lowering import NO_FEED, Feed, lower
from scm.equations.system import System
from scm.threads import in_threads

Taker = TypeVar("Taker", bound=Consumer)


class Fault(Exception):
    """Some variable is not a finite number in this draw."""

    def __init__(self, draw: int) -> None:
        self.draw = draw


class Plan:
    """Some variables of a system, ready to be drawn: in one stream, or in many of `per_stream` draws each.

    `reduced` is about how many draws will be summed up where they are drawn, which may make a card worth using.
    """

    def __init__(
        self,
        system: System,
        names: Sequence[str],
        dtype: np.dtype,
        feed: Feed = NO_FEED,
        raises: bool = True,
        per_stream: int = 0,
        reduced: int = 0,
    ) -> None:
        self.system, self.names, self.dtype, self.feed = system, list(names), dtype, feed
        self._options, self._steps = (raises, per_stream, reduced), 0
        lowered = lower(system, names, dtype, feed=feed)
        self.rows, self._is_checked, layout = len(lowered.rows), lowered.is_checked and raises, Layout.of(lowered)
        self.devices = devices.current(self.rows * reduced)
        self.is_on_cards = devices.are_cards(self.devices)
        self._machine = (
            Cards(layout, dtype, len(feed.lines), per_stream, self.devices)
            if self.is_on_cards
            else Blocks(layout, dtype, feed, per_stream, self.devices[0])
        )
        self.period = per_stream and -(-per_stream // self._machine.span) * self._machine.span

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.system, self.names, self.dtype, self.feed, *self._options), {"_steps": self._steps}

    def later(self, steps: int) -> "Plan":
        """The same equations on the noise of so many steps later."""
        plan = object.__new__(Plan)
        plan.__dict__ = self.__dict__ | {"_steps": steps}
        return plan

    def stream(
        self, key: Words | Streams, start: int, stop: int, consumer: Callable[[], Taker], feed: Sequence[Line] = ()
    ) -> list[Taker]:
        """Hand draws `start` to `stop` to a new consumer on each thread, and return those in their draws' order.

        A caller of many streams has threads of its own, so those take one.
        """
        cuts = self._machine.cuts(start, stop, 1 if self.period else limits.cores())
        consumers, halt = [consumer() for _ in cuts[1:]], threading.Event()

        def work(at: int) -> None:
            checked = _Checked(consumers[at], len(self.names), self._is_checked, key)
            with jax.enable_x64(True), jax.debug_nans(False), jax.debug_infs(False):
                self._machine.run(Job(key, cuts[at], cuts[at + 1], feed, self._steps), checked, halt)

        in_threads(work, range(len(consumers)), len(consumers), halt)
        return consumers


@dataclass(slots=True)
class _Checked:
    """Passes on the first `count` lines, unless the one after them shows a fault."""

    consumer: Consumer
    count: int
    is_checked: bool
    key: Words | Streams

    def from_host(self, start: int, values: np.ndarray) -> None:
        if self.is_checked and values[-1].max() != 0:
            self._raise(start, values[-1])
        self.consumer.from_host(start, values[: self.count])

    def from_card(self, start: int, batch: Resident) -> None:
        if self.is_checked and _has_fault(batch.lines[-1]):
            self._raise(start, np.asarray(batch.lines[-1])[batch.window.start : batch.window.stop])
        self.consumer.from_card(start, Resident(batch.lines[: self.count], batch.window))

    def _raise(self, start: int, checks: np.ndarray) -> None:
        draws = start + np.flatnonzero(checks)
        if isinstance(self.key, Streams):
            draws = draws[draws % self.key.period < self.key.wanted]
        if len(draws):
            raise Fault(int(draws[0]))


_has_fault = jax.jit(lambda checks: (checks != 0).any())
