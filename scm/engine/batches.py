"""What goes into a batch of draws and what takes it, on any device."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import jax
import numpy as np
from numpy.lib.stride_tricks import as_strided

from scm.arguments import Words

_LEAST_SPAN = 128


class Line(NamedTuple):
    """Of a feed. Draw i takes `values[i // repeats]`."""

    values: np.ndarray
    repeats: int = 1
    first: int = 0  # the draw that counts as 0

    def fill(self, room: np.ndarray, start: int, stop: int) -> None:
        """`room` begins at the draw `start`."""
        room = room[..., max(self.first - start, 0) : stop - start]
        start, stop = max(start - self.first, 0), stop - self.first
        if self.repeats == 1:
            room[:] = self.values[..., start:stop]
            return
        first, last = start // self.repeats, (stop - 1) // self.repeats
        counts: np.ndarray = np.diff(np.clip(np.arange(first, last + 2) * self.repeats, start, stop))
        room[:] = np.repeat(self.values[..., first : last + 1], counts, -1)


def bundled(feed: Sequence[Line]) -> list[Line]:
    """With neighbouring lines of one array, such as a table's columns, as one. Threads then queue less for copies."""
    found: list[Line] = []
    for _, run in itertools.groupby(
        feed, lambda line: (id(line.values.base), line.values.strides, line.values.dtype, *line[1:])
    ):
        lines = list(run)
        first, places = lines[0].values, np.array([line.values.ctypes.data for line in lines])
        is_even = len({*np.diff(places)}) == len({len(line.values) for line in lines}) == 1 and first.base is not None
        if is_even:
            strides = int(places[1] - places[0]), *first.strides
            found.append(
                lines[0]._replace(values=as_strided(first, (len(lines), len(first)), strides, writeable=False))
            )
        else:
            found += [line._replace(values=line.values[None]) for line in lines]
    return found


class Streams(NamedTuple):
    """Many streams as one run, in which each takes `period` places, and the first few of those are `wanted`."""

    keys: np.ndarray
    wanted: int
    period: int

    def draw(self, place: int) -> tuple[Words, int]:
        return tuple(self.keys[place // self.period].tolist()), place % self.period


class Job(NamedTuple):
    """Draws `start` to `stop`, on the noise of so many steps `later`."""

    key: Words | Streams
    start: int
    stop: int
    feed: Sequence[Line] = ()
    later: int = 0


class Resident(NamedTuple):
    """A batch that is still on its cards. Of each line, only the `window` was asked for."""

    lines: Sequence[jax.Array]
    window: range


class Consumer(Protocol):
    """Takes the index of a batch's first draw, and a line of values for each name."""

    def from_host(self, start: int, values: np.ndarray) -> None:
        """The values are valid only during the call."""

    def from_card(self, start: int, batch: Resident) -> None: ...


def span_for(per_stream: int, most: int) -> int:
    """How many consecutive places share a key, or 0 if all do."""
    return per_stream and min(most, max(_LEAST_SPAN, 1 << (per_stream - 1).bit_length()))


def fill_spans(spans: np.ndarray, key: Words | Streams, start: int, span: int) -> None:
    """For each `span` of places from `start` on: the two words of its key, and those of its first pair of draws."""
    keys, _, period = key if isinstance(key, Streams) else (np.array([key]), 0, 2**62)
    streams, draws = np.divmod(np.arange(start, start + len(spans) * span, span), period)
    spans[:, :2], spans[:, 2], spans[:, 3] = keys.take(streams, 0, mode="clip"), draws >> 33, draws >> 1


def aligned(shape: tuple[int, ...], dtype: np.dtype, make: Callable[..., np.ndarray] = np.zeros) -> np.ndarray:
    """An array that starts on a cache line, so that XLA reads it in place."""
    room = make((size := math.prod(shape)) + 16, dtype)
    first = -room.ctypes.data % 64 // room.itemsize
    return room[first : first + size].reshape(shape)
