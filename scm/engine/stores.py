"""Consumers that keep the draws."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from scm.engine.batches import Resident
from scm.engine.cards import fetch


@dataclass
class Store:
    """Puts a batch's lines into these arrays in turn, which begin at the draw `first`."""

    arrays: Sequence[np.ndarray]
    first: int

    def from_host(self, start: int, values: np.ndarray) -> None:
        line, draws = 0, slice(start - self.first, start - self.first + values.shape[1])
        for array in self.arrays:
            array[:, draws] = values[line : line + len(array)]
            line += len(array)

    def from_card(self, start: int, batch: Resident) -> None:
        fetch(batch, [(line, room[start - self.first :][: len(batch.window)]) for line, room in self._rooms()])

    def _rooms(self) -> list[tuple[int, np.ndarray]]:
        return list(enumerate(room for array in self.arrays for room in array))


@dataclass
class ArmStore(Store):
    """For arrays by variable, arm and draw. `places` has the batch's line for each variable and arm."""

    places: np.ndarray

    def from_host(self, start: int, values: np.ndarray) -> None:
        for array, lines in zip(self.arrays, np.split(self.places, np.cumsum([*map(len, self.arrays)]))):
            array[..., start - self.first : start - self.first + values.shape[1]] = values[lines]

    def _rooms(self) -> list[tuple[int, np.ndarray]]:
        return list(zip(self.places.ravel(), (room for array in self.arrays for arms in array for room in arms)))


class Kept:
    """Leaves draws from the first on, on the first of their cards."""

    def __init__(self) -> None:
        self._batches: list[Sequence[jax.Array]] = []

    def from_host(self, start: int, values: np.ndarray) -> None:
        raise NotImplementedError

    def from_card(self, start: int, batch: Resident) -> None:
        self._batches.append(jax.device_put(batch.lines, batch.lines[0].addressable_shards[0].device))

    def joined(self, streams: int, period: int) -> jax.Array:
        with jax.enable_x64(True):
            return _joined(self._batches, streams, period)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _joined(batches: Sequence[Sequence[jax.Array]], streams: int, period: int) -> jax.Array:
    return jnp.hstack([jnp.stack(lines) for lines in batches])[:, : streams * period].reshape(-1, streams, period)
