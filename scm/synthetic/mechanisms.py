"""Random equations. Each takes its parents' values as numbers, and a noise."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from scm.equations.evaluation import formula, total
from scm.equations.expressions import Const, Expr
from scm.synthetic.linear import Random, weights

HIDDEN_UNITS, _FEATURES = 10, 20


def weighted(factors: Sequence[float] | np.ndarray, terms: Sequence[Expr], *more: Expr) -> Expr:
    return total("add", [*(formula("mul", float(factor), term) for factor, term in zip(factors, terms)), *more])


def linear(parents: Sequence[Expr], noise: Expr, random: Random) -> Expr:
    return weighted(weights(random, len(parents)), parents, noise)


def polynomial(parents: Sequence[Expr], noise: Expr, random: Random) -> Expr:
    """A cubic in each parent, which is clipped: powers of powers would leave nothing but outliers."""
    terms = [
        formula("pow", formula("clip", x, -3, 3), power) if power > 1 else x for x in parents for power in (1, 2, 3)
    ]
    return weighted((weights(random, len(parents), 3) / [1, 2, 6]).ravel(), terms, noise)


def mlp(parents: Sequence[Expr], noise: Expr, random: Random) -> Expr:
    return network(parents, noise, *network_weights(random, (), len(parents)))


def network_weights(random: Random, shape: tuple[int, ...], inputs: int) -> list[np.ndarray]:
    """Into the hidden units, their biases, and out of them."""
    inner, biases = weights(random, *shape, HIDDEN_UNITS, inputs), random.standard_normal((*shape, HIDDEN_UNITS))
    return [inner, biases, weights(random, *shape, HIDDEN_UNITS) * 2 / HIDDEN_UNITS**0.5]


def network(parents: Sequence[Expr], noise: Expr, inner: np.ndarray, biases: np.ndarray, outer: np.ndarray) -> Expr:
    hidden = [formula("tanh", weighted(row, parents, Const(float(bias)))) for row, bias in zip(inner, biases)]
    return weighted(outer, hidden, noise)


def standardized(expr: Expr, centre: float, spread: float) -> Expr:
    return formula("mul", 1 / float(spread), formula("add", expr, -float(centre)))


def gaussian_process(parents: Sequence[Expr], noise: Expr, random: Random) -> Expr:
    """Random Fourier features of a squared-exponential kernel with length 1 and amplitude 2."""
    frequencies, phases = random.standard_normal((_FEATURES, len(parents))), random.uniform(0, math.tau, _FEATURES)
    waves = [formula("cos", weighted(row, parents, Const(float(phase)))) for row, phase in zip(frequencies, phases)]
    return weighted(random.normal(0, 2 * (2 / _FEATURES) ** 0.5, _FEATURES), waves, noise)


def post_nonlinear(parents: Sequence[Expr], noise: Expr, random: Random) -> Expr:
    """A rising function, which bends within the range of its argument, of an additive equation."""
    inner = formula("mul", float(random.uniform(0.4, 0.8)), mlp(parents, noise, random))
    return formula("mul", 2, formula("softplus", inner))


def heteroscedastic(parents: Sequence[Expr], noise: Expr, random: Random) -> Expr:
    spread = formula("exp", formula("tanh", weighted(weights(random, len(parents)), parents)))
    return linear(parents, formula("mul", spread, noise), random)


CONTINUOUS: dict[str, Callable[[Sequence[Expr], Expr, Random], Expr]] = {
    each.__name__: each for each in (linear, polynomial, mlp, gaussian_process, post_nonlinear, heteroscedastic)
}
