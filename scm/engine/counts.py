"""Quantiles of the Poisson, the binomial and the negative binomial, for arguments that differ between units.

All three have P(k + 1) / P(k) = (start + growth k) / (k + 1), and a tail that is a Beta's.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm.engine import beta
from scm.engine import noise as uniform
from scm.engine.special import log, log1p

_SUMMED = 48

# P(K > k) is the lower tail of Beta(k + 1, b) at the offset log(rate / (k + 1)).
# For a count k, this gives b, that rate, and P(k + 1) over the offset's density.
AsBeta = Callable[[jax.Array], tuple[jax.Array, jax.Array, jax.Array]]


def negative_binomial(noise: jax.Array, mean: jax.Array, concentration: jax.Array) -> jax.Array:
    growth = mean / (concentration + mean)
    log_first = -concentration * log1p(mean / concentration)
    return _quantile(
        noise, log_first, concentration * growth, growth, jnp.inf, lambda k: (concentration, mean, 1 / (k + 1))
    )


def binomial(noise: jax.Array, trials: jax.Array, success: jax.Array, failure: jax.Array) -> jax.Array:
    is_mirrored = success > failure
    odds = jnp.minimum(success, failure) / jnp.maximum(success, failure)

    def as_beta(k: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        return trials - k, (trials - k) * odds, (1 + odds) / (k + 1)

    rarer = _quantile(
        jnp.where(is_mirrored, -noise, noise), -trials * log1p(odds), trials * odds, -odds, trials, as_beta
    )
    return jnp.where(is_mirrored, trials - rarer, rarer)


def _quantile(
    noise: jax.Array,
    log_first: jax.Array,
    start: jax.Array,
    growth: jax.Array,
    most: jax.Array | float,
    as_beta: AsBeta,
) -> jax.Array:
    """Adds up the first probabilities; then brackets the units that lie beyond them, or too far out for a sum."""
    mass, start, growth, noise = lax.optimization_barrier((jnp.exp(log_first), start, growth, noise))
    rest, count = uniform.below(noise), jnp.zeros_like(noise)
    for k in range(_SUMMED):
        rest = rest - mass
        count += rest > 0
        mass = mass * (start * (1 / (k + 1)) + growth * (k / (k + 1)))
    count = jnp.minimum(lax.optimization_barrier(count), most)
    is_precise = uniform.above(noise) > np.finfo(noise.dtype).eps ** 0.5
    is_known = ((count < _SUMMED) & is_precise) | (start == 0)
    count = jnp.where(start == 0, 0, count)

    def search() -> jax.Array:
        low, high = jnp.where(is_known, count - 1, -1), jnp.where(is_known, count, most)
        return _bracketed(noise, low, high, start, growth, as_beta)

    return lax.cond(is_known.all(), lambda: count, search)


def _bracketed(
    noise: jax.Array, low: jax.Array, high: jax.Array, start: jax.Array, growth: jax.Array, as_beta: AsBeta
) -> jax.Array:
    """Narrows low < quantile <= high: from the Cornish-Fisher guess, in doubling steps, and then by halves."""
    z, mean, skew = uniform.normal(noise), start / (1 - growth), (1 + growth) / (1 - growth)
    guess = jnp.ceil(mean + z * jnp.sqrt(mean / (1 - growth)) + skew * (z * z - 1) / 6 - 0.5)
    guess = jnp.where(jnp.isfinite(guess), guess, 0)

    def is_open(low: jax.Array, high: jax.Array) -> jax.Array:
        return high - low > 1

    def narrow(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        low, high, probe, stride, count = state
        active = is_open(low, high)
        k = jnp.where(active, jnp.clip(probe, low + 1, high - 1), 0)
        b, rate, share = as_beta(k)
        b, offset = jnp.where(active, b, 1), jnp.where(active, log(rate / (k + 1)), 0)
        point = beta.tail(k + 1, b, beta.log_peak(k + 1, b), offset)
        mass, following = jnp.exp(point.log_mass), jnp.exp(point.log_density) * share
        # F(k) - u, from whichever tail was computed. With P(k) and P(k + 1) it settles the neighbours too.
        surplus = jnp.where(point.is_lower, uniform.above(noise) - mass, mass - uniform.below(noise))
        surplus, following = lax.optimization_barrier((surplus, following))
        current = following * (k + 1) / (start + growth * k)
        reaches = surplus >= 0
        is_exact = jnp.where(reaches, surplus < current, surplus + following >= 0)
        new_high = jnp.where(reaches, k, jnp.where(is_exact, k + 1, high))
        new_low = jnp.where(reaches, jnp.where(is_exact, k - 1, low), k)
        low, high = jnp.where(active, new_low, low), jnp.where(active, new_high, high)
        reach = jnp.minimum(stride, jnp.floor((high - low) / 2))
        return low, high, jnp.where(reaches, high - reach, low + reach), 2 * stride, count + 1

    first: tuple[jax.Array, ...] = low, high, guess, jnp.ones((), noise.dtype), jnp.int32(0)
    low, high, *_ = lax.while_loop(lambda state: is_open(*state[:2]).any() & (state[4] < 130), narrow, first)
    return jnp.where(is_open(low, high), jnp.nan, high)
