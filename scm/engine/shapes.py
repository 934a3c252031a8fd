"""A shape is an expression with its numbers and its parents taken out. This evaluates one on a block of draws.

A shape is a nested tuple. Its leaves read the row's next slot, its next number, or its noise. At most one node
reads an array, which follows the row's numbers in the pool.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm.engine import laws, quantiles, special, tabulation
from scm.equations.families import FAMILIES
from scm.equations.operations import OPERATIONS

Shape = tuple[Any, ...]

SLOT: Shape = ("slot",)
NUMBER: Shape = ("number",)
NOISE: Shape = ("noise",)
AFFINE_TERMS, CHECKED_TERMS, INDEX_TERMS, UNROLLED_STEPS = 4, 8, 3, 3
COUNTED_THRESHOLDS = 3

_TERM: Shape = ("op", "mul", NUMBER, SLOT)
AFFINE: Shape = ("op", "add", NUMBER, *[_TERM] * AFFINE_TERMS, ("op", "mul", NUMBER, NOISE))
CHECK: Shape = ("check", *[SLOT] * (CHECKED_TERMS + 1))
INDEX: Shape = ("op", "add", *[_TERM] * INDEX_TERMS)


def accumulating(shape: Shape) -> Shape:
    """A slot plus a multiple of `shape`: how a sum of any length takes one row a term and one shape in all."""
    return "op", "add", SLOT, ("op", "mul", NUMBER, shape)


def _numbers_in(shape: Any) -> int:
    return (shape == NUMBER) + sum(_numbers_in(part) for part in shape if isinstance(part, tuple))


class Evaluation:
    def __init__(
        self, shape: Shape, slot: Callable[[int], jax.Array], pool: jax.Array, start: jax.Array, noise: jax.Array
    ) -> None:
        self._slot, self._pool, self._start, self._noise = slot, pool, start, noise
        self._slots_read = self._numbers_read = 0
        self._array_start = start + _numbers_in(shape)
        self.value = jnp.broadcast_to(self._evaluate(shape), noise.shape).astype(pool.dtype)

    def _evaluate(self, shape: Shape) -> jax.Array:
        match shape:
            case ("slot",):
                self._slots_read += 1
                return self._slot(self._slots_read - 1)
            case ("number",):
                self._numbers_read += 1
                return self._read(self._start + (self._numbers_read - 1))
            case ("noise",):
                return self._noise
            case ("check", *parts):
                return jnp.asarray(sum(0 * self._evaluate(part) for part in parts))
            case ("op", name, *parts):
                return OPERATIONS[name](special.xp, *map(self._evaluate, parts))
            case ("power", exponent, base):
                return lax.integer_pow(self._evaluate(base), exponent)
            case ("draw", key, *parts):
                return quantiles.draw(FAMILIES[key], self._noise, [self._evaluate(part) for part in parts])
            case ("law", function, key, more, *parts):
                args = [jnp.broadcast_to(self._evaluate(part), self._noise.shape) for part in parts]
                return laws.applied(function, FAMILIES[key], more, args)
            case ("curve", key, *parts):
                args = [self._evaluate(part) for part in parts]
                value = quantiles.BETA_LIKE[key].from_offset(self._curve(), *args)
                return jnp.where(FAMILIES[key].accepts(args), value, jnp.nan)
            case ("lookup", part):
                index = lax.stop_gradient(self._evaluate(part))
                return self._read(self._array_start + _integer(index)) + 0 * index
            case ("count", *thresholds):
                level = -1 / self._noise
                return jnp.asarray(sum((self._evaluate(part) < level).astype(level.dtype) for part in thresholds))
            case ("search", steps, *parts):
                return self._search(steps, *(lax.stop_gradient(self._evaluate(part)) for part in parts))
            case ("call", function, size, *parts):
                args = [jnp.broadcast_to(self._evaluate(part), self._noise.shape) for part in parts]
                constants = lax.stop_gradient(lax.dynamic_slice(self._pool, (self._array_start,), (size,)))
                return jax.vmap(lambda *unit: function(constants, *unit))(*args)
        raise AssertionError(shape)

    def _read(self, index: jax.Array) -> jax.Array:
        pool = lax.stop_gradient(self._pool) if index.ndim else self._pool
        if not index.ndim:
            return lax.dynamic_index_in_dim(pool, index, keepdims=False, allow_negative_indices=False)
        return pool.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def _curve(self) -> jax.Array:
        place = (self._noise + tabulation.NORMAL_REACH) * (tabulation.SEGMENTS / (2 * tabulation.NORMAL_REACH))
        segment = jnp.floor(place)
        first = self._array_start + _integer(segment) * tabulation.COEFFICIENTS
        coefficients = [self._read(first + power) for power in range(tabulation.COEFFICIENTS)]
        return lax.optimization_barrier(special.polynomial(2 * (place - segment) - 1, coefficients))

    def _search(self, steps: int | None, step_count: jax.Array, index: jax.Array) -> jax.Array:
        """How many of the thresholds in the row at `index` lie below the noise."""
        level, first = -1 / self._noise, self._array_start + _integer(index)

        def bisect(passed: jax.Array, stride: Any) -> jax.Array:
            return passed + jnp.where(self._read(first + passed + (stride - 1)) < level, stride, 0).astype(np.int32)

        passed = jnp.zeros(level.shape, np.int32)
        if steps:
            for step in reversed(range(steps)):
                passed = bisect(passed, 1 << step)
        else:
            last = _integer(step_count) - 1
            passed = lax.fori_loop(np.int32(0), last + 1, lambda i, passed: bisect(passed, 1 << (last - i)), passed)
        return passed.astype(index.dtype) + 0 * index


def _integer(value: jax.Array) -> jax.Array:
    """NaN becomes 0, so a faulty index stays in range."""
    return value.astype(np.int32)
