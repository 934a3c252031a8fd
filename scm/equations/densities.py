"""Each family's log density, or log probability, written once for NumPy and JAX alike.

The continuous families are here in their standard forms, to which `standard.py` reduces them.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from scm.equations.families import Family
from scm.equations.operations import FUNCTIONS

LOG_ROOT_TAU = 0.5 * math.log(math.tau)
TABULAR = ("Bernoulli", "Categorical")

_sigmoid, _softplus = FUNCTIONS["sigmoid"], FUNCTIONS["softplus"]


def _special(xp: Any, name: str) -> Any:
    if hasattr(xp, name):
        return getattr(xp, name)
    from scipy import special

    return getattr(special, name)


def _log_beta(xp: Any, a: Any, b: Any) -> Any:
    gammaln = _special(xp, "gammaln")
    return gammaln(a) + gammaln(b) - gammaln(a + b)


def _times(xp: Any, count: Any, logarithm: Any) -> Any:
    """0 times log 0 is 0."""
    return count * xp.where(count == 0, xp.maximum(logarithm, -1e300), logarithm)


def _on(xp: Any, is_inside: Any, value: Any) -> Any:
    return xp.where(is_inside, value, -math.inf)


def log_between(xp: Any, below_low: Any, above_low: Any, below_high: Any, above_high: Any) -> Any:
    """The log of the mass between two points, from the logs of their tails. It is taken from the nearer end."""
    is_left = below_high < above_low
    outer, inner = xp.where(is_left, below_high, above_low), xp.where(is_left, below_low, above_high)
    has_mass = inner < outer
    return _on(xp, has_mass, outer + xp.log(-xp.expm1(xp.where(has_mass, inner - outer, -1.0))))


def log_normal_mass(xp: Any, low: Any, high: Any) -> Any:
    low, high = xp.broadcast_arrays(low, high)
    return log_between(xp, *_special(xp, "log_ndtr")(xp.stack([low, -low, high, -high])))


def standardized(xp: Any, bound: Any, loc: Any, scale: Any) -> Any:
    """An infinite bound becomes a distant one, which has a derivative."""
    is_finite = xp.isfinite(bound)
    return xp.where(is_finite, (xp.where(is_finite, bound, 0) - loc) / scale, xp.sign(bound) * 1e15)


def _truncated_normal(xp: Any, x: Any, loc: Any, scale: Any, low: Any, high: Any) -> Any:
    mass = log_normal_mass(xp, standardized(xp, low, loc, scale), standardized(xp, high, loc, scale))
    return _on(xp, (x >= low) & (x <= high), -0.5 * ((x - loc) / scale) ** 2 - LOG_ROOT_TAU - xp.log(scale) - mass)


def masses(family: Family, xp: Any, args: Sequence[Any]) -> list[Any]:
    """The probability of each state of one of the TABULAR families."""
    if family.name == "Bernoulli":
        (p,) = args
        return [1 - p, p] if family.key == "Bernoulli" else [_sigmoid(xp, -p), _sigmoid(xp, p)]
    if family.key == "CategoricalLogits":
        top = functools.reduce(xp.maximum, args)
        args = [xp.exp(logit - top) for logit in args]
    total = sum(args)
    return [weight / total for weight in args]


def _picked(xp: Any, k: Any, values: Sequence[Any], otherwise: float) -> Any:
    return functools.reduce(lambda rest, pair: xp.where(k == pair[0], pair[1], rest), enumerate(values), otherwise)


def _categorical_logits(xp: Any, k: Any, *logits: Any) -> Any:
    top = functools.reduce(xp.maximum, logits)
    return _picked(xp, k, logits, -math.inf) - top - xp.log(sum(xp.exp(logit - top) for logit in logits))


def _binomial(xp: Any, k: Any, n: Any, log_success: Any, log_failure: Any) -> Any:
    ways = xp.where((k == 0) | (k == n), 0, -xp.log1p(n) - _log_beta(xp, k + 1, xp.maximum(n - k, 0) + 1))
    return _on(xp, (k >= 0) & (k <= n), ways + _times(xp, k, log_success) + _times(xp, n - k, log_failure))


def _negative_binomial(xp: Any, k: Any, mean: Any, size: Any) -> Any:
    ways = -xp.log(size + k) - _log_beta(xp, size, k + 1)
    return _on(xp, k >= 0, ways - size * xp.log1p(mean / size) + _times(xp, k, xp.log(mean / (size + mean))))


def _student_t(xp: Any, x: Any, df: Any, *_: Any) -> Any:
    return -(df + 1) / 2 * xp.log1p(x * x / df) - 0.5 * xp.log(df) - _log_beta(xp, df / 2, 0.5 + 0 * df)


def _beta(xp: Any, x: Any, a: Any, b: Any) -> Any:
    value = _times(xp, a - 1, xp.log(x)) + _times(xp, b - 1, xp.log1p(-x)) - _log_beta(xp, a, b)
    return _on(xp, (x >= 0) & (x <= 1), value)


_DENSITIES: dict[str, Callable[..., Any]] = {
    "Normal": lambda xp, x, *_: -0.5 * x * x - LOG_ROOT_TAU,
    "Laplace": lambda xp, x, *_: -abs(x) - math.log(2),
    "Logistic": lambda xp, x, *_: -abs(x) - 2 * xp.log1p(xp.exp(-abs(x))),
    "Gumbel": lambda xp, x, *_: -x - xp.exp(-x),
    "Cauchy": lambda xp, x, *_: -xp.log1p(x * x) - math.log(math.pi),
    "Uniform": lambda xp, x, *_: _on(xp, (x >= 0) & (x <= 1), 0 * x),
    "Exponential": lambda xp, x, *_: _on(xp, x >= 0, -x),
    "TruncatedNormal": _truncated_normal,
    "Gamma": lambda xp, x, a, _: _on(xp, x >= 0, _times(xp, a - 1, xp.log(x)) - x - _special(xp, "gammaln")(a)),
    "Beta": _beta,
    "StudentT": _student_t,
    "Bernoulli": lambda xp, k, p: xp.log(_picked(xp, k, [1 - p, p], 0)),
    "BernoulliLogits": lambda xp, k, x: _on(xp, (k == 0) | (k == 1), -_softplus(xp, xp.where(k == 1, -x, x))),
    "Categorical": lambda xp, k, *probs: xp.log(_picked(xp, k, probs, 0) / sum(probs)),
    "CategoricalLogits": _categorical_logits,
    "DiscreteUniform": lambda xp, k, low, high: _on(xp, (k >= low) & (k <= high), -xp.log1p(high - low)),
    "Binomial": lambda xp, k, n, p: _binomial(xp, k, n, xp.log(p), xp.log1p(-p)),
    "BinomialLogits": lambda xp, k, n, x: _binomial(xp, k, n, -_softplus(xp, -x), -_softplus(xp, x)),
    "Poisson": lambda xp, k, rate: _on(xp, k >= 0, _times(xp, k, xp.log(rate)) - rate - _special(xp, "gammaln")(k + 1)),
    "Geometric": lambda xp, k, p: _on(xp, k >= 0, _times(xp, k, xp.log1p(-p)) + xp.log(p)),
    "GeometricLogits": lambda xp, k, x: _on(xp, k >= 0, _times(xp, k, -_softplus(xp, x)) - _softplus(xp, -x)),
    "NegativeBinomial2": _negative_binomial,
}


def log_density(family: Family, xp: Any, args: Sequence[Any], x: Any) -> Any:
    """Minus infinity outside the support, and NaN where an argument is invalid."""
    is_possible = xp.isfinite(x) & (x == xp.floor(x)) if family.integer_range else xp.isfinite(x)
    value = _on(xp, is_possible, _DENSITIES[family.key](xp, x, *args))
    return xp.where(family.accepts(args) & ~xp.isnan(x), value, xp.nan)


def validity(family: Family, xp: Any, args: Sequence[Any]) -> Any:
    return xp.where(family.accepts(args), 1.0, xp.nan)
