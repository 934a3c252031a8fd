"""The one runner: cache-sized batches of draws, on a thread for each core."""

import collections
import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from scm import devices, limits
from scm.arguments import Words
from scm.engine import program
from scm.engine.layout import Layout
from scm.engine.lowering import NO_FEED, Feed, lower
from scm.engine.program import Branches, Frame, Streams
from scm.equations.system import System
from scm.threads import in_threads

Consumer = TypeVar("Consumer", bound=Callable[[int, np.ndarray], None])

_CPU_BLOCK = 1024
_LEAST_LINES, _LEAST_SPAN = 256, 128
_CPU_STATE_VALUES = 2**22
_DEVICE_STATE_VALUES = 2**22, 2**27  # the fewest and the most
_DEVICE_SHARE = 32  # The state takes one part in this many of a card's memory.
_THREAD_WORK = 2**18  # rows times draws that make a thread worth starting
_BATCH_WORK = 2**19  # rows times draws in one call: enough to hide the call's own cost

_idle_states: collections.deque[tuple[Frame, jax.Array]] = collections.deque(maxlen=4)
_idle_lock = threading.Lock()


class Fault(Exception):
    """Some variable is not a finite number in this draw."""

    def __init__(self, draw: int) -> None:
        self.draw = draw


class Line(NamedTuple):
    """Of a feed. Draw i takes `values[i // repeats]`."""

    values: np.ndarray
    repeats: int = 1
    first: int = 0  # the draw that counts as 0

    def between(self, start: int, stop: int) -> np.ndarray:
        start, stop = start - self.first, stop - self.first
        if self.repeats == 1:
            return self.values[start:stop]
        first, last = start // self.repeats, (stop - 1) // self.repeats
        counts: np.ndarray = np.diff(np.clip(np.arange(first, last + 2) * self.repeats, start, stop))
        return np.repeat(self.values[first : last + 1], counts)


class Plan:
    """Some variables of a system, ready to be drawn: in one stream, or in many of `per_stream` draws each."""

    def __init__(
        self,
        system: System,
        names: Sequence[str],
        dtype: np.dtype,
        feed: Feed = NO_FEED,
        raises: bool = True,
        per_stream: int = 0,
    ) -> None:
        self.system, self.names, self.dtype, self.feed = system, list(names), dtype, feed
        self._options, self._steps = (raises, per_stream), 0
        lowered = lower(system, names, dtype, feed=feed)
        layout = Layout.of(lowered)
        self.rows, self._outputs, self._is_checked = (
            len(lowered.rows),
            len(lowered.outputs),
            lowered.is_checked and raises,
        )
        self._frame = frame = _frame(layout, dtype, len(feed.lines), per_stream)
        self.period = -(-per_stream // frame.span) * frame.span if per_stream else 0
        branches = Branches(layout.shapes, layout.noises)
        compiled = program.program_for(branches.with_feed() if feed.is_coming else branches, frame, layout.sizes)
        self._run, self._tiles = compiled.run, layout.most_tiles(frame.capacity)
        self._is_fed = compiled.branches.is_fed
        arrays = layout.arrays(
            compiled.branches.shapes, compiled.branches.noises, compiled.sizes, frame.capacity, dtype
        )
        with jax.enable_x64(True):
            self._arrays = jax.device_put(arrays, frame.sharding())

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.system, self.names, self.dtype, self.feed, *self._options), {"_steps": self._steps}

    def later(self, steps: int) -> "Plan":
        """The same equations on the noise of so many steps later."""
        plan = object.__new__(Plan)
        plan.__dict__ = self.__dict__ | {"_steps": steps}
        return plan

    def stream(
        self, key: Words | Streams, start: int, stop: int, consumer: Callable[[], Consumer], feed: Sequence[Line] = ()
    ) -> list[Consumer]:
        """Hand draws `start` to `stop` to a new consumer on each thread, and return those in their draws' order.

        A consumer is called with the index of a batch's first draw and a line of values for each name. The values
        are valid only during the call. A caller of many streams has threads of its own, so those take one.
        """
        block = self._frame.block
        first, last = start // block, -(-stop // block)
        is_worth = (last - first) * block * self.rows // _THREAD_WORK if self._frame.is_cpu else 1
        workers = max(1, min(is_worth, last - first, 1 if self.period else limits.cores()))
        cuts = [start, *((first + (last - first) * i // workers) * block for i in range(1, workers)), stop]
        consumers, halt = [consumer() for _ in range(workers)], threading.Event()
        work = lambda at: self._work(key, cuts[at], cuts[at + 1], consumers[at], halt, feed)
        in_threads(work, range(workers), workers, halt)
        return consumers

    def unit(self, key: Words, draw: int, feed: Sequence[Line] = ()) -> list[float]:
        """The values in one draw, faulty or not."""
        with self._state() as state:
            offset = draw % self._frame.block
            return self._batch(state, key, draw - offset, draw + 1, feed)[: len(self.names), offset].tolist()

    def _work(
        self,
        key: Words | Streams,
        start: int,
        stop: int,
        consume: Callable[[int, np.ndarray], None],
        halt: threading.Event,
        feed: Sequence[Line],
    ) -> None:
        block = self._frame.block
        tiles = max(1, min(self._tiles, _BATCH_WORK // (self.rows * block))) if self._frame.is_cpu else self._tiles
        tiles = min(tiles, self._frame.capacity // max(len(feed), 1))
        with self._state() as state:
            for at in range(start - start % block, stop, tiles * block):
                if halt.is_set():
                    return
                begin, end = max(start, at), min(stop, at + tiles * block)
                values = self._batch(state, key, at, end, feed)[:, begin - at : end - at]
                if self._is_checked and values[-1].max() != 0:
                    for draw in (begin + np.flatnonzero(values[-1])).tolist():
                        if not isinstance(key, Streams) or draw % key.period < key.wanted:
                            raise Fault(draw)
                consume(begin, values[: len(self.names)])
                del values  # A view would keep the next call from reusing the state's memory.

    def _batch(self, state: list[Any], key: Words | Streams, start: int, stop: int, feed: Sequence[Line]) -> np.ndarray:
        lines, tiles = self._outputs * self._tiles, -((start - stop) // self._frame.block)
        if self._is_fed:
            state[1:] = state[1:] or [aligned((self._frame.capacity, self._frame.block), self._frame.dtype)]
            for room, line in zip(state[1][: len(feed) * tiles].reshape(-1, tiles * self._frame.block), feed):
                room[max(line.first - start, 0) : stop - start] = line.between(max(start, line.first), stop)
        head = program.header(self._frame, key, start, self.rows, tiles, lines, self._steps)
        state[0] = self._run(state[0], *self._arrays, head, *state[1:])
        if self._frame.is_cpu:
            return np.asarray(state[0])[:lines].reshape(self._outputs, -1)
        # Only what was asked for leaves the card, rounded up so that few slices are compiled.
        return np.asarray(_opening(state[0], lines, self._outputs, 4 ** -(-(stop - start).bit_length() // 2)))

    @contextlib.contextmanager
    def _state(self) -> Iterator[list[jax.Array]]:
        """A state to run on, in a list that each call updates. A few are kept between runs."""
        frame = self._frame
        with _idle_lock:
            at = next((at for at, (kept, _) in enumerate(_idle_states) if kept == frame), None)
            state = [] if at is None else [_idle_states[at][1]]
            if at is not None:
                del _idle_states[at]
        with jax.enable_x64(True), jax.debug_nans(False), jax.debug_infs(False):
            state = state or [
                jax.device_put(
                    np.zeros((frame.capacity, frame.block), frame.storage), frame.sharding(True), may_alias=False
                )
            ]
            yield state
        with _idle_lock:
            _idle_states.append((frame, state[0]))


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _opening(state: jax.Array, lines: int, outputs: int, draws: int) -> jax.Array:
    return state[:lines].reshape(outputs, -1)[:, :draws]


def aligned(shape: tuple[int, ...], dtype: np.dtype, make: Callable[..., np.ndarray] = np.zeros) -> np.ndarray:
    """An array that starts on a cache line, so that XLA reads it in place."""
    room = make((size := math.prod(shape)) + 16, dtype)
    first = -room.ctypes.data % 64 // room.itemsize
    return room[first : first + size].reshape(shape)


def _is_cpu(device: Any) -> bool:
    return device.platform == "cpu"


def _state_values(chosen: Sequence[Any]) -> int:
    memory = min((device.memory_stats() or {}).get("bytes_limit", 0) for device in chosen)
    return 1 << (int(np.clip(memory // (8 * _DEVICE_SHARE), *_DEVICE_STATE_VALUES)).bit_length() - 1)


def _frame(layout: Layout, dtype: np.dtype, fed: int, per_stream: int) -> Frame:
    chosen = devices.current()
    capacity = max(_LEAST_LINES, 1 << (max(layout.width, fed) + 8).bit_length())
    is_cpu = len(chosen) == 1 and _is_cpu(chosen[0])
    block = max(128, min(_CPU_BLOCK, _CPU_STATE_VALUES // capacity) if is_cpu else _state_values(chosen) // capacity)
    limits.require_memory(capacity * block * len(chosen) * dtype.itemsize, "the working memory of this model")
    # Narrow lines stay in cache longer.
    storage = np.dtype("float32") if layout.lowered.is_tables else dtype
    span = per_stream and min(block, max(_LEAST_SPAN, 1 << (per_stream - 1).bit_length()))
    block = max(span, _LEAST_SPAN * 2) if is_cpu and 0 < span < block else block  # One key a block is quicker.
    return Frame(capacity, block * len(chosen), storage, dtype, chosen, is_cpu, span)
