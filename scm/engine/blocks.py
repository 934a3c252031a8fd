"""Runs a table on a CPU: one program, on blocks of draws that stay in cache."""

import collections
import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from scm import limits
from scm.engine import program
from scm.engine.batches import Consumer, Job, aligned, bundled, span_for
from scm.engine.layout import Layout
from scm.engine.lowering import Feed
from scm.engine.program import Branches, Frame

_BLOCK, _LEAST_BLOCK, _LEAST_LINES = 1024, 128, 256
_STATE_VALUES = 2**22
_THREAD_WORK = 2**18  # rows times draws that make a thread worth starting
_BATCH_WORK = 2**19  # rows times draws in one call: enough to hide the call's own cost

_idle_states: collections.deque[tuple[Frame, jax.Array]] = collections.deque(maxlen=4)
_idle_lock = threading.Lock()


class Blocks:
    def __init__(self, layout: Layout, dtype: np.dtype, feed: Feed, per_stream: int, device: Any) -> None:
        self._frame = frame = _frame(layout, dtype, len(feed.lines), per_stream, device)
        self.span, self._rows, self._outputs = frame.span, len(layout.lowered.rows), len(layout.lowered.outputs)
        branches = Branches(layout.shapes, layout.noises)
        compiled = program.program_for(branches.with_feed() if feed.is_coming else branches, frame, layout.sizes)
        self._run, self._tiles, self._is_fed = compiled.run, layout.most_tiles(frame.capacity), compiled.branches.is_fed
        arrays = layout.arrays(
            compiled.branches.shapes, compiled.branches.noises, compiled.sizes, frame.capacity, dtype
        )
        with jax.enable_x64(True):
            self._arrays = jax.device_put(arrays, device)

    def cuts(self, start: int, stop: int, most: int) -> list[int]:
        """Where the draws are best divided among threads."""
        block = self._frame.block
        first, last = start // block, -(-stop // block)
        workers = min((last - first) * block * self._rows // _THREAD_WORK, last - first, most)
        return [start, *((first + (last - first) * i // workers) * block for i in range(1, workers)), stop]

    def run(self, job: Job, consumer: Consumer, halt: threading.Event) -> None:
        block = self._frame.block
        tiles = max(1, min(self._tiles, _BATCH_WORK // (self._rows * block)))
        size = block * min(tiles, self._frame.capacity // max(len(job.feed), 1))
        job = job._replace(feed=bundled(job.feed)) if job.feed else job
        with self._state() as state:
            for at in range(job.start - job.start % block, job.stop, size):
                if halt.is_set():
                    return
                begin, end = max(job.start, at), min(job.stop, at + size)
                # No view outlives the call, since it would keep the next one from reusing the state's memory.
                consumer.from_host(begin, self._batch(state, job, at, end)[:, begin - at : end - at])

    def _batch(self, state: list[Any], job: Job, start: int, stop: int) -> np.ndarray:
        lines, tiles = self._outputs * self._tiles, -((start - stop) // self._frame.block)
        if self._is_fed:
            state[1:] = state[1:] or [aligned((self._frame.capacity, self._frame.block), self._frame.dtype)]
            rooms = state[1][: self._frame.capacity // tiles * tiles].reshape(-1, tiles * self._frame.block)
            for bundle in job.feed:
                bundle.fill(rooms[: len(bundle.values)], start, stop)
                rooms = rooms[len(bundle.values) :]
        head = program.header(self._frame, job.key, start, self._rows, tiles, lines, job.later)
        state[0] = self._run(state[0], *self._arrays, head, *state[1:])
        return np.asarray(state[0])[:lines].reshape(self._outputs, -1)

    @contextlib.contextmanager
    def _state(self) -> Iterator[list[jax.Array]]:
        """A state to run on, in a list that each call updates. A few are kept between runs."""
        frame = self._frame
        with _idle_lock:
            at = next((at for at, (kept, _) in enumerate(_idle_states) if kept == frame), None)
            state = [] if at is None else [_idle_states[at][1]]
            if at is not None:
                del _idle_states[at]
        shape = frame.capacity, frame.block
        state = state or [jax.device_put(np.zeros(shape, frame.storage), frame.device, may_alias=False)]
        yield state
        with _idle_lock:
            _idle_states.append((frame, state[0]))


def _frame(layout: Layout, dtype: np.dtype, fed: int, per_stream: int, device: Any) -> Frame:
    capacity = max(_LEAST_LINES, 1 << (max(layout.width, fed) + 8).bit_length())
    # Narrow lines stay in cache longer.
    storage = np.dtype("float32") if layout.lowered.is_tables else dtype
    # A longer block halves what each row costs to start, but a sample of 1,000 would pay for all of it.
    is_long = capacity == _LEAST_LINES and (storage.itemsize == 4 or per_stream > 0)
    block = max(_LEAST_BLOCK, min(_BLOCK << is_long, _STATE_VALUES // capacity))
    limits.require_memory(capacity * block * dtype.itemsize, "the working memory of this model")
    return Frame(capacity, block, storage, dtype, device, span_for(per_stream, block))
