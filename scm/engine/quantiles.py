"""Each family's quantile function. A draw is always the quantile of its one uniform noise."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm.engine import beta, counts, special
from scm.engine.noise import above, below, log_above, log_below
from scm.engine.special import hazard, log, log1p, log_normal_tail, xp
from scm.equations.densities import LOG_ROOT_TAU, standardized
from scm.equations.families import Family
from scm.equations.operations import FUNCTIONS

Array = jax.Array
_sigmoid, _softplus = (functools.partial(FUNCTIONS[name], xp) for name in ("sigmoid", "softplus"))

TAKES_NORMAL_NOISE = ("Normal", "LogNormal")


@dataclass(frozen=True)
class BetaLike:
    """A rising function of a Beta's quantile. The family's first `shape_count` arguments give the Beta's shapes."""

    shape_count: int
    shapes: Callable[..., tuple[Any, Any]]
    from_offset: Callable[..., Array]


def _sinh(x: Array) -> Array:
    grown = jnp.expm1(jnp.abs(x))
    return jnp.sign(x) * grown * (0.5 + 0.5 / (1 + grown))


BETA_LIKE = {
    "Gamma": BetaLike(1, lambda a: (a, beta.HUGE), lambda d, a, rate: a / rate * jnp.exp(d)),
    "Chi2": BetaLike(1, lambda df: (df / 2, beta.HUGE), lambda d, df: df * jnp.exp(d)),
    "Beta": BetaLike(2, lambda a, b: (a, b), lambda d, a, b: _sigmoid(d + log(a / b))),
    "StudentT": BetaLike(1, lambda df: (df / 2, df / 2), lambda d, df, loc, s: loc + s * jnp.sqrt(df) * _sinh(d / 2)),
}


def _through_beta(family: BetaLike, noise: Array, *args: Array) -> Array:
    a, b = (
        jnp.broadcast_to(shape, noise.shape).astype(noise.dtype) for shape in family.shapes(*args[: family.shape_count])
    )
    return family.from_offset(beta.quantile_offset(a, b, noise), *args)


def _truncated_normal(noise: Array, loc: Array, scale: Array, low: Array, high: Array) -> Array:
    """Works with the log of each tail's mass, so the bounds may lie any distance out."""

    def log_mass(inner: Array, outer: Array, share: Array, rest: Array) -> Array:
        log_inner, log_outer = lax.optimization_barrier((log_normal_tail(inner), log_normal_tail(outer)))
        return log_outer + log(share + rest * jnp.exp(log_inner - log_outer))

    a, b = standardized(jnp, low, loc, scale), standardized(jnp, high, loc, scale)
    lower, upper = log_mass(a, b, below(noise), above(noise)), log_mass(-b, -a, above(noise), below(noise))
    lower, upper = lax.optimization_barrier((lower, upper))
    distance = _normal_distance(jnp.minimum(lower, upper))
    return jnp.clip(loc + scale * jnp.where(lower < upper, -distance, distance), low, high)


def _normal_distance(log_tail: Array) -> Array:
    """The z >= 0 whose upper tail has this log."""
    tail = jnp.exp(jnp.maximum(log_tail, -45))
    near = special.normal_from_centre(1 - 2 * tail, 4 * tail * (1 - tail))

    def with_far_ones() -> Array:
        level = -jnp.minimum(log_tail, -45) - LOG_ROOT_TAU
        z = jnp.sqrt(2 * level - log(2 * level))
        for _ in range(3):
            z += (level - 0.5 * z * z - log(hazard(z))) / hazard(z)
        return jnp.where(log_tail < -45, z, near)

    return lax.cond(jnp.any(log_tail < -45), with_far_ones, lambda: near)


def _bernoulli(noise: Array, success: Array, failure: Array) -> Array:
    return jnp.where(noise > 0, noise > failure, -noise < success)


def _categorical(noise: Array, *weights: Array) -> Array:
    """Counts the states passed, from whichever end is nearer."""
    level = jnp.abs(noise) * sum(weights)
    from_below = sum((total < level).astype(noise.dtype) for total in accumulate(weights[:-1]))
    from_above = sum((total > level).astype(noise.dtype) for total in accumulate(weights[:0:-1]))
    return jnp.where(noise > 0, from_below, from_above) + 0 * level


def _categorical_logits(noise: Array, *logits: Array) -> Array:
    top = functools.reduce(jnp.maximum, logits)
    return _categorical(noise, *(jnp.exp(logit - top) for logit in logits))


def _cauchy(noise: Array, loc: Array, scale: Array) -> Array:
    return loc - scale * special.small_sin(math.pi * (0.5 - jnp.abs(noise))) / special.small_sin(math.pi * noise)


_QUANTILES: dict[str, Callable[..., Array]] = {
    "Normal": lambda z, loc, scale: loc + scale * z,
    "LogNormal": lambda z, loc, scale: jnp.exp(loc + scale * z),
    "HalfNormal": lambda u, scale: scale * special.normal_from_centre(below(u), above(u) * (1 + below(u))),
    "TruncatedNormal": _truncated_normal,
    "Uniform": lambda u, low, high: jnp.where(u > 0, low, high) + (high - low) * u,
    "Exponential": lambda u, rate: -log_above(u) / rate,
    "Laplace": lambda u, loc, scale: loc + scale * jnp.sign(u) * log(2 * jnp.abs(u)),
    "Logistic": lambda u, loc, scale: loc + scale * log(below(u) / above(u)),
    "Gumbel": lambda u, loc, scale: loc - scale * log(-log_below(u)),
    "Cauchy": _cauchy,
    "Weibull": lambda u, scale, concentration: scale * jnp.exp(log(-log_above(u)) / concentration),
    "Pareto": lambda u, scale, alpha: scale * jnp.exp(-log_above(u) / alpha),
    "Bernoulli": lambda u, p: _bernoulli(u, p, 1 - p),
    "BernoulliLogits": lambda u, logits: jnp.exp(-logits) * above(u) < below(u),
    "Categorical": _categorical,
    "CategoricalLogits": _categorical_logits,
    "DiscreteUniform": lambda u, low, high: jnp.where(u > 0, low, high + 1) + jnp.floor(u * (high - low + 1)),
    "Geometric": lambda u, p: jnp.floor(log_above(u) / log1p(-p)),
    "GeometricLogits": lambda u, logits: jnp.floor(-log_above(u) / _softplus(logits)),
}

# These loop until every unit is done, so they must be spared invalid arguments, and they want the widest floats.
_ITERATIVE: dict[str, Callable[..., Array]] = {
    **{key: functools.partial(_through_beta, family) for key, family in BETA_LIKE.items()},
    "Poisson": lambda u, rate: counts.negative_binomial(u, rate, jnp.asarray(beta.HUGE, u.dtype)),
    "NegativeBinomial2": counts.negative_binomial,
    "Binomial": lambda u, trials, p: counts.binomial(u, trials, p, 1 - p),
    "BinomialLogits": lambda u, trials, logits: counts.binomial(u, trials, _sigmoid(logits), _sigmoid(-logits)),
}


def draw(family: Family, noise: Array, args: Sequence[Array]) -> Array:
    """The family's quantile of the noise, or NaN for a unit whose arguments are invalid."""
    dtype, is_valid = noise.dtype, family.accepts(args)
    if family.integer_range:
        args = [lax.stop_gradient(arg) for arg in args]
    if family.key in _ITERATIVE:
        args = [jnp.where(is_valid, arg, 1) for arg in args]
    if family.key in _ITERATIVE or family.key == "TruncatedNormal":
        noise, *args = (value.astype(jax.dtypes.canonicalize_dtype(np.float64)) for value in (noise, *args))
    value = (_ITERATIVE.get(family.key) or _QUANTILES[family.key])(noise, *args)
    return jnp.where(is_valid, value.astype(dtype), jnp.nan)
