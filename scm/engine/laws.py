"""The functions that a `Law` names. Continuous families are in their standard forms.

valid()                  1, or NaN where the family refuses its arguments
log_density(x)           or log probability
quantile(noise)
log_mass(low, high)      the log of P(low < X <= high)
within(low, high, share) the noise that lies this share of the way through that mass
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm import devices
from scm.engine import beta, noise, quantiles
from scm.engine.special import log, log1p, log_normal_tail, xp
from scm.equations import densities
from scm.equations.expressions import Call, Law
from scm.equations.families import Family
from scm.equations.operations import FUNCTIONS

Array = jax.Array
Tails = tuple[Array, Array]  # the logs of P(X <= x) and P(X > x)

_softplus = functools.partial(FUNCTIONS["softplus"], xp)


class _Library:
    """jax.numpy with the special functions that densities need, for `evaluate`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(jnp, name, None) or getattr(jax.scipy.special, name)


JAX = _Library()


def _rest(log_mass: Array) -> Array:
    return log(-jnp.expm1(log_mass))


def _from_upper(upper: Array) -> Tails:
    return _rest(upper), upper


def _symmetric(x: Array, far: Array) -> Tails:
    return jnp.where(x < 0, far, _rest(far)), jnp.where(x < 0, _rest(far), far)


def _clamped(is_before: Any, is_beyond: Any, tails: Tails) -> Tails:
    lower, upper = tails
    return (
        jnp.where(is_before, -jnp.inf, jnp.where(is_beyond, 0, lower)),
        jnp.where(is_before, 0, jnp.where(is_beyond, -jnp.inf, upper)),
    )


def _beta_tails(a: Any, b: Any, offset: Array) -> Tails:
    a, b, at = jnp.broadcast_arrays(a, b, jnp.where(jnp.isfinite(offset), offset, 0))
    point = beta.tail(a, b, beta.log_peak(a, b), at)
    return _clamped(offset == -jnp.inf, offset == jnp.inf, (beta.log_side(point, True), beta.log_side(point, False)))  # type: ignore[arg-type]


def _count_tails(k: Array, b: Any, rate: Array, most: Any = math.inf) -> Tails:
    """See counts.py."""
    is_inside = (k >= 0) & (k < most)
    a, b = jnp.where(is_inside, k + 1, 1), jnp.where(is_inside, b, 1)
    return _clamped(k < 0, k >= most, _beta_tails(a, b, log(jnp.where(is_inside, rate, 1) / a))[::-1])


def _truncated_tails(x: Array, loc: Array, scale: Array, low: Array, high: Array) -> Tails:
    a, z, b = (densities.standardized(xp, point, loc, scale) for point in (low, jnp.clip(x, low, high), high))
    whole = densities.log_normal_mass(xp, a, b)
    return densities.log_normal_mass(xp, a, z) - whole, densities.log_normal_mass(xp, z, b) - whole


def _uniform_tails(before: Array, size: Any) -> Tails:
    before = jnp.clip(before, 0, size)
    return log(before / size), log((size - before) / size)


def _geometric_tails(k: Array, log_failure: Array) -> Tails:
    return _clamped(k < 0, k == jnp.inf, _from_upper((k + 1) * log_failure))


_TAILS: dict[str, Callable[..., Tails]] = {
    "Normal": lambda x, *_: _symmetric(x, lax.optimization_barrier(log_normal_tail(-abs(x)))),
    "Laplace": lambda x, *_: _symmetric(x, -abs(x) - math.log(2)),
    "Logistic": lambda x, *_: (-_softplus(-x), -_softplus(x)),
    "Gumbel": lambda x, *_: _from_upper(-jnp.exp(-x))[::-1],
    "Cauchy": lambda x, *_: _symmetric(x, log(jnp.arctan(1 / abs(x)) / math.pi)),
    "Uniform": lambda x, *_: _uniform_tails(x, 1.0),
    "Exponential": lambda x, *_: _from_upper(-jnp.maximum(x, 0)),
    "TruncatedNormal": _truncated_tails,
    "Gamma": lambda x, a, _: _beta_tails(a, beta.HUGE, log(jnp.maximum(x, 0) / a)),
    "Beta": lambda x, a, b: _beta_tails(a, b, log(jnp.maximum(x, 0) * b) - log(jnp.maximum(1 - x, 0) * a)),
    "StudentT": lambda x, df, *_: _beta_tails(df / 2, df / 2, 2 * jnp.arcsinh(x / jnp.sqrt(df))),
    "DiscreteUniform": lambda k, low, high: _uniform_tails(k + 1 - low, high + 1 - low),
    "Binomial": lambda k, n, p: _count_tails(k, n - k, (n - k) * p / (1 - p), n),
    "BinomialLogits": lambda k, n, logits: _count_tails(k, n - k, (n - k) * jnp.exp(logits), n),
    "Poisson": lambda k, rate: _count_tails(k, beta.HUGE, rate),
    "NegativeBinomial2": lambda k, mean, size: _count_tails(k, size, mean),
    "Geometric": lambda k, p: _geometric_tails(k, log1p(-p)),
    "GeometricLogits": lambda k, logits: _geometric_tails(k, -_softplus(logits)),
}


def _tails(family: Family, args: Sequence[Array], x: Array) -> Tails:
    if family.name in densities.TABULAR:
        masses = list(enumerate(densities.masses(family, xp, args)))
        lower, upper = (sum(jnp.where((k <= x) == side, mass, 0) for k, mass in masses) for side in (True, False))
        return log(jnp.asarray(lower)), log(jnp.asarray(upper))
    # An infinite end is kept away from the formulas, whose derivatives it would spoil.
    tails = _TAILS[family.key](jnp.where(jnp.isinf(x), 0.5, x), *args)
    return lax.optimization_barrier(_clamped(x == -jnp.inf, x == jnp.inf, tails))


def applied(function: str, family: Family, more: int, values: Sequence[Array]) -> Array:
    """`values` are the family's arguments and `more` further ones, all of one shape."""
    args, rest = values[: len(values) - more], values[len(values) - more :]
    if function == "valid":
        return densities.validity(family, xp, args)
    if function == "log_density":
        return densities.log_density(family, xp, args, *rest)
    is_valid = functools.reduce(lambda valid, value: valid & ~jnp.isnan(value), rest, family.accepts(args))
    if function == "quantile":
        level = jnp.where(is_valid, rest[0], 0.25)
        level = noise.normal(level) if family.key in quantiles.TAKES_NORMAL_NOISE else level
        return jnp.where(is_valid, quantiles.draw(family, level, args), jnp.nan)
    args = [jnp.where(is_valid, arg, 1) for arg in args]
    low, high = zip(*_tails(family, [arg[None] for arg in args], jnp.stack(rest[:2])))
    log_mass = jnp.where(rest[0] < rest[1], densities.log_between(xp, *low, *high), -jnp.inf)
    if function == "log_mass":
        return jnp.where(is_valid, log_mass, jnp.nan)
    below, above = jnp.exp(low[0]) + rest[2] * jnp.exp(log_mass), jnp.exp(high[1]) + (1 - rest[2]) * jnp.exp(log_mass)
    level = jnp.where(below < above, 1, -1) * jnp.maximum(jnp.minimum(below, above), 1e-300)
    return jnp.where(is_valid, level, jnp.nan)


def in_jax(expr: Call | Law, values: Sequence[Any]) -> Array:
    """For `evaluate`: Python code or a law, on arrays of any shape, in the caller's precision."""
    real = jax.dtypes.canonicalize_dtype(float)
    arrays = jnp.broadcast_arrays(*(jnp.asarray(value, real) for value in values))
    flat = [array.ravel() for array in arrays]
    if isinstance(expr, Law):
        return _law(expr.function, expr.family, expr.more, flat).reshape(arrays[0].shape)
    function, constants = expr.kernel.lowered(real == np.float64)
    return _call(function, constants.astype(real), flat).reshape(arrays[0].shape)


def in_numpy(expr: Call | Law, values: Sequence[Any]) -> np.ndarray:
    """The same for NumPy arrays. They are padded, so that few sizes are compiled."""
    arrays = np.broadcast_arrays(*values)
    size = arrays[0].size
    padded = [np.resize(array, max(64, 1 << (size - 1).bit_length())) for array in arrays]
    with jax.enable_x64(True), devices.usual_promotion():
        return np.asarray(in_jax(expr, padded))[:size].reshape(arrays[0].shape)


_law = jax.jit(applied, static_argnums=(0, 1, 2))
_call = jax.jit(lambda f, constants, args: jax.vmap(lambda *unit: f(constants, *unit))(*args), static_argnums=0)
