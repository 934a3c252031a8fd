"""The maximum of a log likelihood, and whether the data settle it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from scm.equations.operations import IMPOSSIBLE
from scm.errors import SCMError, listing

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]  # a value with its gradient

_FLAT = 1e-6  # curvature in some direction, against that along the axes
_DEPENDENT = 1e-5  # the same for the spread of the rows' gradients


class _Shape(NamedTuple):
    """The curvature of the free coordinates, each scaled by its `spread`, along its principal directions."""

    is_free: np.ndarray
    spreads: np.ndarray
    sizes: np.ndarray
    directions: np.ndarray

    def move(self, amounts: np.ndarray) -> np.ndarray:
        step = np.zeros(len(self.is_free))
        step[self.is_free] = self.directions @ amounts / self.spreads
        return step


def maximum(
    function: Function,
    scores: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    names: Sequence[str],
    rows: float,
    is_logit: np.ndarray,
) -> np.ndarray:
    """`scores` gives a random mixture of the rows' gradients, and `names` has one name for each coordinate.

    A logit may run off to a probability of 0, and is then left there.
    """
    if not _is_sound(*function(start)):
        raise SCMError(
            "the data are impossible, or an argument is invalid, at the declared values, from which fit starts. "
            "Check them with log_prob(data), and set others with with_params()"
        )
    point, shape = _climbed(function, start, rows, is_logit)
    if shape is None:
        last = [f"{name}={value:.4g}" for name, value, is_hidden in zip(names, point, is_logit) if not is_hidden]
        raise SCMError(
            f"the likelihood has no smooth maximum near {listing(last) or 'these tables'}. A param may bound a "
            "support, or may tend to 0 or to infinity. Leave it out with only=[...], or give priors"
        )
    # Where a flat ridge ends it looks curved, but the rows' gradients are still dependent.
    flat = shape.directions[:, shape.sizes < (-_FLAT * 100 if rows > 5 * len(point) else _FLAT)]
    if rows > 5 * len(point):
        mixtures = np.array([scores(point) for _ in range(len(point) + 20)])[:, shape.is_free]
        _, sizes, directions = np.linalg.svd(
            mixtures / (np.linalg.norm(mixtures, axis=0) + 1e-150), full_matrices=False
        )
        flat = np.hstack([flat, directions[sizes < _DEPENDENT].T])
    loose = np.zeros(len(point), bool)
    loose[shape.is_free] = (np.abs(flat) > 0.01).any(1)
    if loose.any():
        raise SCMError(
            f"the data do not settle {listing(dict.fromkeys(np.array(names)[loose]))}: other values fit as well or "
            "better. Add interventional data, start from other values, estimate fewer with only=[...], or give priors"
        )
    return point


def _is_sound(value: float, slope: np.ndarray) -> bool:
    return bool(value > IMPOSSIBLE / 2 and np.isfinite(value) and np.isfinite(slope).all())


def _climbed(
    function: Function, start: np.ndarray, rows: float, is_logit: np.ndarray
) -> tuple[np.ndarray, _Shape | None]:
    """Where the slope vanishes, with the shape there; or where the climb stuck."""
    worst = 2 * abs(function(start)[0] / rows) + 1
    scales = np.where(is_logit | (start == 0), 1, np.abs(start))

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = function(scaled * scales)
        return (-value / rows, -slope * scales / rows) if _is_sound(value, slope) else (worst, np.zeros(len(scaled)))

    options = {"maxiter": 3000, "ftol": 1e-14, "gtol": 1e-9, "maxcor": 30, "maxls": 60}
    point = optimize.minimize(loss, start / scales, jac=True, method="L-BFGS-B", options=options).x * scales
    for _ in range(100):  # Newton's steps finish the work, whatever the scales of the params.
        value, slope = function(point)
        if (shape := _shape(function, point, is_logit)) is None:
            break
        pulls = shape.directions.T @ (slope[shape.is_free] / shape.spreads)
        step = shape.move(pulls / np.maximum(np.abs(shape.sizes), _FLAT))
        tries = (point + 0.5**k * step for k in range(40 * int(step @ slope > 1e-8)))
        better = next((each for each in tries if _is_sound(*(new := function(each))) and new[0] > value), None)
        if better is None:
            return point, shape if step @ slope < 0.01 else None
        point = better
    return point, None


def _shape(function: Function, point: np.ndarray, is_logit: np.ndarray) -> _Shape | None:
    """From central differences of the gradient."""
    steps = 1e-5 * np.maximum(np.abs(point), 1e-3)
    changes = np.array([function(point - move)[1] - function(point + move)[1] for move in np.diag(steps)])
    changes /= 2 * steps[:, None]
    if not np.isfinite(changes).all():
        return None
    is_free = ~is_logit | (np.abs(np.diag(changes)) > 1e-3)
    curvature = (changes + changes.T)[np.ix_(is_free, is_free)] / 2
    spreads = np.abs(np.diag(curvature)) ** 0.5 + 1e-150
    return _Shape(is_free, spreads, *np.linalg.eigh(curvature / np.outer(spreads, spreads)))
