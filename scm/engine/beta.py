"""The tails and the quantile of Beta(a, b). Gamma, Student's t and the counts all reduce to them.

A point x is given by its offset d = logit(x) - log(a / b) from the mode of the logit's density, which is log-concave.
Nothing cancels in that coordinate when a or b is huge, so a Gamma is simply the case b = HUGE.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm.engine import noise as uniform
from scm.engine.special import atanh_remainder, log, log1p, polynomial

HUGE = 1e25
_UNROLLED = 4
_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]


class Tail(NamedTuple):
    log_mass: jax.Array  # of the side on which the continued fraction converges
    is_lower: jax.Array
    log_density: jax.Array  # of the offset
    slope: jax.Array  # of the log density


def _stirling_error(x: jax.Array) -> jax.Array:
    """lgamma(x) less Stirling's formula. A small x is first moved up by 10."""
    small, moved = jnp.minimum(x, 10), jnp.where(x < 10, x + 10, x)
    rising = math.prod(small + i for i in range(1, 10)) / (small + 10) ** 9
    correction = (small + 0.5) * log(1 + 10 / small) - 10 - log(jnp.asarray(rising))
    return polynomial((1 / moved) ** 2, _STIRLING) / moved + jnp.where(x < 10, correction, 0)


def log_peak(a: jax.Array, b: jax.Array) -> jax.Array:
    """The log density at the offset 0."""
    errors = lax.optimization_barrier([_stirling_error(x) for x in (a + b, a, b)])
    return lax.optimization_barrier(0.5 * log(a * (b / (a + b)) / math.tau) + errors[0] - errors[1] - errors[2])


def _deviance(excess: jax.Array, logarithm: jax.Array) -> jax.Array:
    """v - log(1 + v), from both of those."""
    is_small = jnp.abs(excess) < 0.29
    small = jnp.where(is_small, excess, 0)
    s = small / (2 + small)
    return jnp.where(is_small, s * small - 2 * atanh_remainder(s), excess - logarithm)


def _swap(keep: jax.Array, first: jax.Array, second: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jnp.where(keep, first, second), jnp.where(keep, second, first)


def tail(a: jax.Array, b: jax.Array, peak: jax.Array, offset: jax.Array) -> Tail:
    # Mirrored so that the offset is negative, where its exponential cannot overflow.
    is_left = offset <= 0
    near, far = _swap(is_left, a, b)
    d = jnp.where(is_left, offset, -offset)
    p, q = near / (a + b), far / (a + b)
    total = q + p * jnp.exp(d)
    pull, x, log_total = lax.optimization_barrier(
        (-near * q * jnp.expm1(d) / total, p * jnp.exp(d) / total, log(total))
    )
    log_density = peak - near * _deviance(-pull / near, d - log_total) - far * _deviance(pull / far, -log_total)
    # The usual switch is at x = (a + 1) / (a + b + 2). It is moved a little away from the slower fraction.
    stays = pull + 1 - 2 * x + 3 * (far - near) / (a + b + 20) > 0
    first, second = _swap(stays, near, far)
    operands = first, second, jnp.where(stays, x, q / total), jnp.where(stays, pull, -pull), log_density
    *arguments, log_density = lax.optimization_barrier(operands)
    log_mass = lax.optimization_barrier(jnp.minimum(log_density - log(_fraction(*arguments)), 0))
    return Tail(log_mass, stays == is_left, log_density, jnp.where(is_left, pull, -pull))


def _fraction(a: jax.Array, b: jax.Array, x: jax.Array, pull: jax.Array) -> jax.Array:
    """Density over lower tail: the even part of the continued fraction (DiDonato and Morris 1992), from its far end."""
    # The depth that reaches 1e-13 at the switch, where the fraction is slowest, over shapes from 1e-3 to 1e6.
    depth = jnp.maximum(20, 2 + 9 * jnp.cbrt(jnp.max(lax.stop_gradient(jnp.minimum(a, b)))))
    passes = jnp.ceil(depth / _UNROLLED).astype(np.int32)

    def inverse(m: jax.Array) -> jax.Array:
        return 1 / (a + jnp.maximum(2 * m - 1, 0))

    def denominator(m: jax.Array, own: jax.Array, following: jax.Array) -> jax.Array:
        return m + m * ((b - m) * x * own) + (a + m) * following * (pull + 1 + m * (2 - x))

    def steps(index: jax.Array, value: jax.Array) -> jax.Array:
        m = ((passes - index) * _UNROLLED).astype(x.dtype)
        own = inverse(m)  # Divisions take most of the time, so each inverse serves two steps.
        for _ in range(_UNROLLED):
            numerator = ((a + (m - 1)) * own) * ((a + b + (m - 1)) * x * own) * (m * ((b - m) * x))
            m, own, following = m - 1, inverse(m - 1), own
            value = denominator(m, own, following) + numerator / value
        return value

    last = (passes * _UNROLLED).astype(x.dtype)
    return lax.fori_loop(np.int32(0), passes, steps, denominator(last, inverse(last), inverse(last + 1)))


def log_side(point: Tail, is_lower: jax.Array) -> jax.Array:
    other = log1p(-jnp.exp(jnp.where(point.is_lower == is_lower, -1, point.log_mass)))
    return jnp.where(point.is_lower == is_lower, point.log_mass, other)


def _guess(a: jax.Array, b: jax.Array, peak: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Paulson's cube-root approximation, between the bounds that the density's two asymptotes give."""
    z, spread_a, spread_b = lax.optimization_barrier(uniform.normal(noise)), 1 / (9 * a), 1 / (9 * b)
    low = (uniform.log_below(noise) + log(a) - peak - (a + b) * log1p(a / b)) / a
    high = -(uniform.log_above(noise) + log(b) - peak - (a + b) * log1p(b / a)) / b
    mean_a, mean_b = 1 - spread_a, 1 - spread_b
    root = z * jnp.sqrt(spread_a * mean_b**2 + spread_b * mean_a**2 - z * z * spread_a * spread_b)
    lead = mean_b**2 - z * z * spread_b
    cube = 3 * log((mean_a * mean_b + root) / lead)
    is_usable = jnp.isfinite(cube) & (lead > 0) & (mean_b > 0)
    is_left = jnp.where(jnp.minimum(a, b) < 0.2, uniform.below(noise) < b / (a + b), noise > 0)
    return lax.optimization_barrier(
        (jnp.clip(jnp.where(is_usable, cube, jnp.where(is_left, low, high)), low, high), low, high)
    )


def _step(
    a: jax.Array, b: jax.Array, slope: jax.Array, rate: jax.Array, newton: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The inverse series of a log tail whose derivative is `rate`, or Halley's step from afar; and the series' ratio.

    The derivatives of log(rate) follow from the density's. Each is taken times its power of Newton's step.
    """
    bend, own = -(a - slope) * ((b + slope) / (a + b)) * newton * newton, rate * newton
    first = slope * newton - own
    second = bend - own * first
    third = bend * newton * ((b - a + 2 * slope) / (a + b)) - own * (first * first + second)
    series = 1 - first / 2 + (2 * first**2 - second) / 6 - (6 * first**3 - 7 * first * second + third) / 24
    reach = jnp.maximum(jnp.abs(first), jnp.sqrt(jnp.sqrt(second * second + jnp.abs(third * newton))))
    return newton * jnp.where(reach < 0.5, series, 1 / jnp.clip(1 + first / 2, 0.25, 4)), reach


@jax.custom_jvp
def quantile_offset(a: jax.Array, b: jax.Array, noise: jax.Array) -> jax.Array:
    """Steps of the fifth order on the log of the smaller tail, which is concave. NaN where it does not converge."""
    peak, is_lower = log_peak(a, b), noise > 0
    start, low, high = _guess(a, b, peak, noise)
    target = log(jnp.abs(noise))
    tolerance = 2e-3 if noise.dtype == np.float64 else 3e-2

    def improve(state: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
        offset, _, count = state
        point = tail(a, b, peak, offset)
        side = lax.optimization_barrier(log_side(point, is_lower))
        miss = side - target
        rate = jnp.where(is_lower, 1, -1) * jnp.exp(point.log_density - side)
        step, reach = _step(a, b, point.slope, rate, -miss / rate)
        # A tail taken as 1 less the other cannot be told more finely than rounding allows.
        blur = jnp.where(point.is_lower == is_lower, 0, 500 * np.finfo(noise.dtype).eps / jnp.abs(noise))
        is_open = ~(jnp.maximum(jnp.abs(miss), reach) < tolerance + blur)
        return jnp.clip(offset + step, low, high), is_open, count + 1

    first = start, jnp.ones(noise.shape, bool), jnp.int32(0)
    offset, is_open, _ = lax.while_loop(lambda state: state[1].any() & (state[2] < 100), improve, first)
    return jnp.where(is_open, jnp.nan, offset)


@quantile_offset.defjvp
def _implicit_derivative(
    primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    a, b, noise = primals
    offset = quantile_offset(a, b, noise)

    def log_mass(a: jax.Array, b: jax.Array) -> tuple[jax.Array, Tail]:
        point = tail(a, b, log_peak(a, b), offset)
        return point.log_mass, point

    total = jnp.zeros_like(offset)
    for direction, tangent in zip(np.eye(2), tangents):
        seeds = tuple(jnp.full_like(a, weight) for weight in direction)
        _, change, point = jax.jvp(log_mass, (a, b), seeds, has_aux=True)
        total -= jnp.where(point.is_lower, 1, -1) * change * jnp.exp(point.log_mass - point.log_density) * tangent
    return offset, total
