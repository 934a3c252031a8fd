"""Addressed noise: Philox4x32-10 (Salmon et al. 2011), keyed by seed and stream, counting draws at an address.

A uniform u is held as `u if u < 1/2 else u - 1`, so that both tails keep their precision in any float type.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm.arguments import Words, digest, words
from scm.engine import special

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


@functools.lru_cache(4096)
def address(owner: str, term: str) -> Words:
    """A term that ends in @ and a step, of an owner at that step, lies that far on from the one at step 0."""
    first, _, step = term.rpartition("@")
    if not first or not step.isdecimal() or f"[{step}]" not in owner:
        return words(digest(owner, term))
    high, low = words(digest(owner.replace(f"[{step}]", "[t]", 1), first))
    return high, (low + int(step)) & 0xFFFFFFFF


def philox(counter: Sequence[Any], key: Sequence[Any]) -> list[jax.Array]:
    """Four words of 32 bits. In 64-bit mode they ride in the low halves of wider lanes, which multiply faster."""
    lane = jax.dtypes.canonicalize_dtype(np.uint64).type
    a, b, c, d, first, second = (jnp.asarray(word, lane) for word in (*counter, *key))

    def multiply(word: jax.Array, multiplier: int) -> tuple[jax.Array, jax.Array]:
        if lane is np.uint32:
            return lax.mulhi(word, lane(multiplier)), word * lane(multiplier)
        product = (word & lane(0xFFFFFFFF)) * lane(multiplier)
        return product >> lane(32), product

    for _ in range(10):
        (high_a, low_a), (high_c, low_c) = multiply(a, _MULTIPLIERS[0]), multiply(c, _MULTIPLIERS[1])
        a, b, c, d = high_c ^ b ^ first, low_c, high_a ^ d ^ second, low_a
        first, second = first + lane(_KEY_STEPS[0]), second + lane(_KEY_STEPS[1])
    return [word & lane(0xFFFFFFFF) for word in (a, b, c, d)]


def uniforms(key: Sequence[Any], address: Sequence[Any], first_pair: Sequence[Any], size: int, dtype: Any) -> jax.Array:
    """An even number of consecutive draws. Draws 2i and 2i + 1 take the two halves of counter i.

    Where the key and the first pair, or the address, are columns, each of their rows gives an equal share of the draws.
    """
    lane = jax.dtypes.canonicalize_dtype(np.uint64)
    high, low = first_pair
    counters = jnp.asarray(low, lane) + lax.iota(lane, size // 2 // max(jnp.size(low), jnp.size(address[1])))
    a, b, c, d = (word.ravel() for word in philox([counters, high, address[1], address[0]], key))
    # XLA has no loop with two outputs on a CPU. Selecting along a new axis gets one: LLVM shares the rounds.
    is_even = lax.broadcasted_iota(np.int32, (size // 2, 2), 1) == 0
    pairs = jnp.where(is_even, _centred(a, b, dtype)[:, None], _centred(c, d, dtype)[:, None])
    return lax.optimization_barrier(pairs).reshape(size)


def uniforms_at(
    key: Sequence[Any], address: Sequence[Any], first_pair: Sequence[Any], draws: jax.Array, dtype: Any
) -> jax.Array:
    """The same draws, each by itself. A card's thread takes several in a row, so a pair still shares its rounds."""
    high, low = first_pair
    a, b, c, d = philox([low + (draws >> 1), high, address[1], address[0]], key)
    is_even = draws & 1 == 0
    return _centred(jnp.where(is_even, a, c), jnp.where(is_even, b, d), dtype)


def _centred(high: jax.Array, low: jax.Array, dtype: Any) -> jax.Array:
    """(The 64 bits as a signed integer + 1/2) / 2^64, which is never 0."""
    if high.dtype == np.uint64:
        return (lax.bitcast_convert_type((high << np.uint64(32)) | low, np.int64).astype(dtype) + 0.5) * 2.0**-64
    is_upper = high >= np.uint32(2**31)
    high, low = (jnp.where(is_upper, ~word, word).astype(dtype) for word in (high, low))
    return jnp.where(is_upper, -1, 1) * (high + (low + 0.5) * 2.0**-32) * 2.0**-32


def below(noise: jax.Array) -> jax.Array:
    """u."""
    return jnp.where(noise > 0, noise, 1 + noise)


def above(noise: jax.Array) -> jax.Array:
    """1 - u."""
    return below(-noise)


def log_below(noise: jax.Array) -> jax.Array:
    return special.log_near_one(below(noise), jnp.where(noise > 0, noise - 1, noise))


def log_above(noise: jax.Array) -> jax.Array:
    return log_below(-noise)


def from_normal(z: jax.Array) -> jax.Array:
    """The noise whose normal quantile is z."""
    return jnp.where(z < 0, 1, -1) * jnp.maximum(0.5 * lax.erfc(jnp.abs(z) * 0.5**0.5), 1e-300)


def normal(noise: jax.Array, is_staged: bool = True) -> jax.Array:
    """The standard normal's quantile of u."""
    tail = jnp.abs(noise)
    return special.normal_from_centre(2 * noise - jnp.where(noise > 0, 1, -1), 4 * tail * (1 - tail), is_staged)
