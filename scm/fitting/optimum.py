"""The maximum of a log likelihood, and whether the data settle it."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from scm.equations.operations import IMPOSSIBLE
from scm.errors import SCMError, listing

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]  # a value with its gradient

_FLAT = 1e-6  # curvature in some direction, against that along the axes


def maximum(
    function: Function, start: np.ndarray, names: Sequence[str], rows: float, is_logit: np.ndarray
) -> np.ndarray:
    """`names` has one for each coordinate. A logit may run off to a probability of 0, and is then left there."""

    def is_sound(value: float, slope: np.ndarray) -> bool:
        return bool(value > IMPOSSIBLE / 2 and np.isfinite(value) and np.isfinite(slope).all())

    if not is_sound(*(first := function(start))):
        raise SCMError(
            "the data are impossible, or an argument is invalid, at the declared values, from which fit starts. "
            "Check them with log_prob(data), and set others with with_params()"
        )
    worst = -first[0] / rows + abs(first[0] / rows) + 1
    scales = np.where(is_logit | (start == 0), 1, np.abs(start))

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = function(scaled * scales)
        return (-value / rows, -slope * scales / rows) if is_sound(value, slope) else (worst, np.zeros(len(scaled)))

    options = {"maxiter": 3000, "ftol": 1e-14, "gtol": 1e-9, "maxcor": 30, "maxls": 60}
    point = optimize.minimize(loss, start / scales, jac=True, method="L-BFGS-B", options=options).x * scales
    for _ in range(100):  # Newton's steps finish the work, whatever the scales of the params.
        value, slope = function(point)
        curvature = _curvature(function, point)
        is_free = ~is_logit | (np.abs(np.diag(curvature)) > 1e-3)
        if not np.isfinite(curvature).all():
            break
        spreads = np.abs(np.diag(curvature))[is_free] ** 0.5 + 1e-150
        sizes, directions = np.linalg.eigh(curvature[np.ix_(is_free, is_free)] / np.outer(spreads, spreads))
        step = np.zeros(len(point))
        step[is_free] = (
            directions @ (directions.T @ (slope[is_free] / spreads) / np.maximum(np.abs(sizes), _FLAT)) / spreads
        )
        tries = (point + 0.5**k * step for k in range(40))
        better = (
            None
            if step @ slope < 1e-8
            else next((t for t in tries if is_sound(*(new := function(t))) and new[0] > value), None)
        )
        if better is not None:
            point = better
        elif step @ slope > 0.01:
            break
        elif len(sizes) and sizes[0] < _FLAT:
            loose = np.array(names)[is_free][np.abs(directions[:, sizes < _FLAT]).max(1) > 0.01]
            raise SCMError(
                f"the data do not settle {listing(dict.fromkeys(loose))}: other values fit as well or better. Add "
                "interventional data, start from other values, estimate fewer with only=[...], or give priors"
            )
        else:
            return point
    last = [f"{name}={value:.4g}" for name, value, is_hidden in zip(names, point, is_logit) if not is_hidden]
    raise SCMError(
        f"the likelihood has no smooth maximum near {listing(last) or 'these tables'}. "
        "A param may bound a support, or may tend to 0 or to infinity. Leave it out with only=[...], or give priors"
    )


def _curvature(function: Function, point: np.ndarray) -> np.ndarray:
    """Minus the Hessian, by central differences of the gradient."""
    steps = 1e-5 * np.maximum(np.abs(point), 1e-3)
    changes = np.array([function(point - move)[1] - function(point + move)[1] for move in np.diag(steps)]) / (
        2 * steps[:, None]
    )
    return (changes + changes.T) / 2
