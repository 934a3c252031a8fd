"""Quantile functions tabulated once, for arguments that are the same for every unit."""

import functools
import math

import numpy as np
from numpy.polynomial import chebyshev

from scm.engine.beta import HUGE

SEGMENTS, COEFFICIENTS, NORMAL_REACH = 64, 8, 9.25
_MOST_COUNTS = 2**13
_NEGLIGIBLE = 2.0**-66  # No noise lies this far out.


def thresholds(lower: np.ndarray, upper: np.ndarray) -> tuple[int, np.ndarray]:
    """Rows to bisect for -1 / noise, which rises with u, from the mass on each side of each boundary between states.

    Returns the number of bisection steps, and the rows padded to 2^steps - 1.
    """
    boundaries = lower.shape[-1]
    steps = max(boundaries.bit_length(), 1)
    rows = np.full((*lower.shape[:-1], 2**steps - 1), np.inf)
    with np.errstate(divide="ignore", over="ignore"):
        rows[..., :boundaries] = np.clip(np.where(lower <= upper, -1 / np.abs(lower), 1 / np.abs(upper)), -1e30, 1e30)
    return steps, rows.ravel()


def categorical(probs: np.ndarray) -> tuple[int, np.ndarray]:
    probs = probs / probs.sum(-1, keepdims=True)
    return thresholds(probs[..., :-1].cumsum(-1), probs[..., :0:-1].cumsum(-1)[..., ::-1])


@functools.lru_cache(256)
def counts(key: str, *args: float) -> tuple[int, int, np.ndarray] | None:
    """The lowest count that can come up, and the thresholds from there; or None if there would be too many."""
    from scipy import special

    if key == "Poisson":
        (mean,), variance, most = args, args[0], math.inf
    elif key == "NegativeBinomial2":
        (mean, size), most = args, math.inf
        variance, success, failure = mean + mean**2 / size, mean / (size + mean), size / (size + mean)
    else:
        most, p = args
        success, failure = (p, 1 - p) if key == "Binomial" else (special.expit(p), special.expit(-p))
        mean, variance = most * success, most * success * failure

    def masses(k: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if key == "Poisson":
            return special.gammaincc(k + 1, mean), special.gammainc(k + 1, mean)
        b = size if key == "NegativeBinomial2" else most - k
        if success < failure:
            return special.betaincc(k + 1, b, success), special.betainc(k + 1, b, success)
        return special.betainc(b, k + 1, failure), special.betaincc(b, k + 1, failure)

    reach = 12 * math.sqrt(variance) + 32
    while 2 * reach < _MOST_COUNTS:
        k = np.arange(max(0, math.floor(mean - reach)), min(most, math.ceil(mean + reach)))
        lower, upper = masses(k)
        if not len(k) or ((k[0] == 0 or lower[0] < _NEGLIGIBLE) and (k[-1] == most - 1 or upper[-1] < _NEGLIGIBLE)):
            kept = (lower >= _NEGLIGIBLE) & (upper >= _NEGLIGIBLE)
            first = int(k[0]) + int((lower < _NEGLIGIBLE).sum()) if len(k) else 0
            return first, *thresholds(lower[kept], upper[kept])
        reach *= 2
    return None


@functools.cache
def _grid() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Chebyshev points in [-1, 1] with two more to check at; and the matrices that fit and check a polynomial."""
    points, checks = chebyshev.chebpts1(COEFFICIENTS), np.array([-1.0, 0.0])
    fit = np.linalg.inv(np.vander(points, increasing=True))
    return np.concatenate([points, checks]), fit, np.vander(checks, COEFFICIENTS, increasing=True)


@functools.lru_cache(256)
def curve(a: float, b: float) -> np.ndarray | None:
    """A Beta's offset (see beta.py) as a piecewise polynomial in normal noise; None if that is not accurate."""
    from scipy import special

    points, fit, check = _grid()
    z = (np.arange(SEGMENTS)[:, None] + (points + 1) / 2) * (2 * NORMAL_REACH / SEGMENTS) - NORMAL_REACH
    left, right = np.split(special.ndtr(-np.abs(z)), 2)
    with np.errstate(all="ignore"):
        if b == HUGE:
            offsets = np.log(np.concatenate([special.gammaincinv(a, left), special.gammainccinv(a, right)]) / a)
        else:
            x = np.concatenate([special.betaincinv(a, b, left), special.betainccinv(a, b, right)])
            y = np.concatenate([special.betainccinv(b, a, left), special.betaincinv(b, a, right)])
            offsets = np.log(x * b / (y * a))
        centres = offsets[:, -1:]
        coefficients = (offsets[:, :COEFFICIENTS] - centres) @ fit.T
        coefficients[:, :1] += centres
        error = np.abs(coefficients @ check.T - offsets[:, COEFFICIENTS:])
        is_accurate = (error <= 1e-10 * np.abs(coefficients[:, 1:2])).all()
    return coefficients.ravel() if is_accurate else None
