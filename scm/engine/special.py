"""Elementary functions as plain arithmetic, where XLA's own call the C library once for each value."""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm.equations.densities import LOG_ROOT_TAU

_PI = Fraction("3.14159265358979323846264338327950288419716939937510")
_HAZARD_SERIES = [1, 1, -2, 10, -74, 706, -8162, 110410, -1708394, 29752066, -576037442, 12277827850, -285764591114]

# From experiments/fit_normal_quantile.py: numerator and denominator, constant term first.
_NORMAL = {
    64: (
        [1.2533141373155001, -0.4035293413040968, 1.272050996626007, -0.16420538538866278, 0.5124076428811589,
         -0.004872843888462353, 0.12209988307969873, 0.0076181239029834025, 0.019922153846362808,
         0.002027798654740992, 0.0023729838390359704, 0.0002891399782935797, 0.00017283896833480603,
         4.973985953736921e-05, -1.4913319333407863e-06, 4.941644665823209e-06],
        [1.0, -1.22886951337465, 1.711227390614141, -1.1497938512221473, 0.8149661112546085, -0.3301764543294301,
         0.1498503523395541, -0.03548644882936747, 0.01251912507794347, -0.0013697257674864225,
         0.0006933912846669572, -3.5368361011617563e-05, 5.723563672651306e-05, -7.034820818974553e-06,
         3.4936785078054125e-06],
    ),
    32: (
        [1.2533141167408897, 0.6669669548564727, 1.0101211505741252, 0.5114562780890705, 0.38390339120010664,
         0.15612116321515826, 0.056553022037616564, 0.038827235491885256],
        [1.0, -0.3747395877798022, 0.7276916430728873, -0.07653105074869969, 0.16985555525814497,
         -0.005112921320292025, 0.027396719627162502],
    ),
}  # fmt: skip


def polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
    """Horner's rule. A long one runs as two chains, which the processor overlaps."""
    if len(coefficients) < 7:
        return _horner(x, coefficients)
    return _horner(x * x, coefficients[::2]) + x * _horner(x * x, coefficients[1::2])


def _horner(x: Any, coefficients: Sequence[Any]) -> Any:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def atanh_remainder(s: jax.Array) -> jax.Array:
    """atanh(s) - s, for |s| < 0.18."""
    terms = 10 if s.dtype == np.float64 else 4
    return s * (s * s) * polynomial(s * s, [1 / (2 * k + 3) for k in range(terms)])


def _reduced(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The m in [sqrt(1/2), sqrt(2)) and the e with x = m 2^e."""
    integer, fraction_bits = np.dtype(f"i{x.dtype.itemsize}"), np.finfo(x.dtype).nmant
    bits = lax.bitcast_convert_type(x, integer)
    exponent = (bits - np.array(math.sqrt(0.5), x.dtype).view(integer)) >> fraction_bits
    mantissa = lax.bitcast_convert_type(bits - (exponent << fraction_bits), x.dtype)
    return mantissa, exponent.astype(np.int32).astype(x.dtype)


def _logarithm(excess: jax.Array, exponent: jax.Array) -> jax.Array:
    s = excess / (2 + excess)
    return exponent * math.log(2) + 2 * (s + atanh_remainder(s))


@jax.custom_jvp
def log_near_one(x: jax.Array, excess: jax.Array) -> jax.Array:
    """log(x) for a positive, finite x, where `excess` is x - 1 without its rounding."""
    mantissa, exponent = _reduced(x)
    return _logarithm(jnp.where(exponent == 0, excess, mantissa - 1), exponent)


log_near_one.defjvps(lambda tangent, _, x, excess: tangent / x, None)


def _on_any(x: jax.Array, logarithm: jax.Array) -> jax.Array:
    edge = jnp.where(x == 0, -jnp.inf, jnp.where(x > 0, jnp.inf, jnp.nan))
    return jnp.where((x > 0) & (x < jnp.inf), logarithm, edge)


def log(x: jax.Array) -> jax.Array:
    return _on_any(x, log_near_one(x, x - 1)) if x.dtype == np.float64 else jnp.log(x)


def log1p(x: jax.Array) -> jax.Array:
    return _on_any(1 + x, log_near_one(1 + x, x))


def normal_from_centre(centred: jax.Array, product: jax.Array, is_staged: bool = True) -> jax.Array:
    """The standard normal's quantile of u, from 2u - 1 and 4u(1 - u), which must be at least e^-45.

    A CPU is quicker in two stages, and a card in one.
    """
    numerator, denominator = _NORMAL[8 * product.dtype.itemsize]
    r = jnp.sqrt(3 - log_near_one(product, product - 1)) - math.sqrt(3)
    r = lax.optimization_barrier(r) if is_staged else r
    return centred * polynomial(r, numerator) / polynomial(r, denominator)


def hazard(z: jax.Array) -> jax.Array:
    """The normal's density over its upper tail, for z > 9."""
    return z * polynomial(1 / (z * z), [float(term) for term in _HAZARD_SERIES])


def log_normal_tail(x: jax.Array) -> jax.Array:
    """log Phi(x)."""
    far, near = jnp.maximum(-x, 9), jnp.maximum(x, -9)
    beyond = -0.5 * far * far - LOG_ROOT_TAU - log(hazard(far))
    return jnp.where(x < -9, beyond, log(0.5 * lax.erfc(-near * math.sqrt(0.5))))


def small_sin(x: jax.Array) -> jax.Array:
    """sin(x) for |x| <= pi / 2."""
    terms = 11 if x.dtype == np.float64 else 7
    return x * polynomial(x * x, [(-1) ** k / math.factorial(2 * k + 1) for k in range(terms)])


def _wave(x: jax.Array, phase: float, exact: Any) -> jax.Array:
    """sin(x + phase pi). Pi is taken off in parts so short that their multiples are exact (Cody and Waite)."""
    bits, rest = np.finfo(x.dtype).nmant // 2, _PI
    turns = jnp.round(x * (1 / math.pi) + phase)
    reduced = x
    for part in range(1, 5):
        piece = Fraction(round(rest * 2 ** (part * bits - 2)), 2 ** (part * bits - 2)) if part < 4 else rest
        reduced, rest = reduced - (turns - phase) * float(piece), rest - piece
    sign = 1 - 2 * (turns.astype(np.int32) & 1).astype(x.dtype)
    return lax.cond(jnp.any(jnp.abs(x) > 2.0**bits), lambda: exact(x), lambda: sign * small_sin(reduced))


def sin(x: jax.Array) -> jax.Array:
    return lax.platform_dependent(x, cpu=lambda x: _wave(x, 0.0, jnp.sin), default=jnp.sin)


def cos(x: jax.Array) -> jax.Array:
    return lax.platform_dependent(x, cpu=lambda x: _wave(x, 0.5, jnp.cos), default=jnp.cos)


def _whole(divisor: jax.Array, like: jax.Array) -> jax.Array:
    # XLA would multiply by a scalar's reciprocal, and 49 * (1 / 49) is not 1.
    return divisor if divisor.shape else lax.optimization_barrier(jnp.broadcast_to(divisor, like.shape))


def snapped(quotient: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """Made whole where it should be. A card divides float32 only to within two roundings, which floor would show."""
    near = lax.stop_gradient(quotient)
    is_whole = (jnp.round(near) * b == a) & jnp.isfinite(near)
    return quotient + jnp.where(is_whole, jnp.round(near) - near, 0)


class _Namespace:
    """jax.numpy with the functions above in place of its own."""

    log, log1p, sin, cos = map(staticmethod, (log, log1p, sin, cos))

    gammaln = staticmethod(lax.lgamma)

    def log_ndtr(self, x: jax.Array) -> jax.Array:
        return lax.optimization_barrier(log_normal_tail(x))

    def divide(self, a: jax.Array, b: jax.Array) -> jax.Array:
        quotient = a / _whole(b, a)
        if quotient.dtype != np.float32:
            return quotient
        return lax.platform_dependent(quotient, a, b, cpu=lambda quotient, *_: quotient, default=snapped)

    def __getattr__(self, name: str) -> Any:
        return getattr(jnp, name)


xp = _Namespace()
