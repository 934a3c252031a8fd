"""The distributions: their arguments, what those must satisfy, and the integers that they can give."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from scm import limits

# Published tables are rounded: their rows miss 1 by up to 3.5e-5. A row within this of 1 is rescaled.
SUM_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Rule:
    """What the named arguments must satisfy. `holds` takes floats or arrays."""

    names: tuple[str, ...]
    expected: str
    holds: Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Family:
    """A distribution in one parametrisation. A Categorical has one argument for each state."""

    key: str
    defaults: Mapping[str, float | None]
    rules: Sequence[Rule] = field(repr=False)
    integer_range: Callable[..., tuple[float, float]] | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return self.key.removesuffix("Logits")

    def __reduce__(self) -> tuple[Any, ...]:
        return _family_of, (self.key,)

    def arguments(self, rule: Rule, args: Sequence[Any]) -> Sequence[Any]:
        if self.name == "Categorical":
            return args
        return [arg for name, arg in zip(self.defaults, args) if name in rule.names]

    def accepts(self, args: Sequence[Any]) -> Any:
        return _all([rule.holds(*self.arguments(rule, args)) for rule in self.rules])


def _family_of(key: str) -> Family:
    return FAMILIES[key]


def _all(conditions: Sequence[Any]) -> Any:
    return functools.reduce(lambda a, b: a & b, conditions)


def _finite(name: str) -> Rule:
    return Rule((name,), "finite", lambda x: abs(x) < math.inf)


def _nonnegative(name: str) -> Rule:
    return Rule((name,), "finite and at least 0", lambda x: (x >= 0) & (x < math.inf))


def _positive(name: str) -> Rule:
    return Rule((name,), "finite and above 0", lambda x: (x > 0) & (x < math.inf))


def _shape(name: str) -> Rule:
    most = limits.SHAPE_ARGUMENT
    return Rule((name,), f"above 0 and at most {most:g}", lambda x: (x > 0) & (x <= most))


def _size(name: str) -> Rule:
    most = limits.SHAPE_ARGUMENT
    return Rule((name,), f"from 0 to {most:g}", lambda x: (x >= 0) & (x <= most))


def _whole(name: str) -> Rule:
    return Rule((name,), "a whole number", lambda x: x % 1 == 0)


def _counts(*_: Any) -> tuple[float, float]:
    return 0, math.inf


def _positions(*args: Any) -> tuple[float, float]:
    return 0, len(args) - 1


_PROBABILITY = Rule(("probs",), "in [0, 1]", lambda p: (p >= 0) & (p <= 1))
_LOGITS = Rule(("logits",), "a number", lambda x: x == x)
_ORDERED = Rule(("low", "high"), "in order", lambda low, high: low <= high)
_TRIALS = [_whole("total_count"), _size("total_count")]
_LOCATED = [_finite("loc"), _nonnegative("scale")]
_STANDARD = {"loc": 0, "scale": 1}

FAMILIES = {
    family.key: family
    for family in [
        *(
            Family(key, _STANDARD, _LOCATED)
            for key in ("Normal", "LogNormal", "Laplace", "Logistic", "Gumbel", "Cauchy")
        ),
        Family("HalfNormal", {"scale": 1}, [_nonnegative("scale")]),
        Family(
            "TruncatedNormal",
            {**_STANDARD, "low": -math.inf, "high": math.inf},
            [_finite("loc"), _positive("scale"), Rule(("low", "high"), "in order and apart", lambda a, b: a < b)],
        ),
        Family("Uniform", {"low": 0, "high": 1}, [_finite("low"), _finite("high"), _ORDERED]),
        Family("Exponential", {"rate": 1}, [_positive("rate")]),
        Family("Weibull", {"scale": None, "concentration": None}, [_nonnegative("scale"), _positive("concentration")]),
        Family("Pareto", {"scale": None, "alpha": None}, [_positive("scale"), _positive("alpha")]),
        Family("Gamma", {"concentration": None, "rate": 1}, [_shape("concentration"), _positive("rate")]),
        Family("Chi2", {"df": None}, [_shape("df")]),
        Family(
            "Beta",
            {"concentration1": None, "concentration0": None},
            [_shape("concentration1"), _shape("concentration0")],
        ),
        Family("StudentT", {"df": None, **_STANDARD}, [_shape("df"), *_LOCATED]),
        Family("Bernoulli", {"probs": None}, [_PROBABILITY], lambda _: (0, 1)),
        Family("BernoulliLogits", {"logits": None}, [_LOGITS], lambda _: (0, 1)),
        Family(
            "Categorical",
            {"probs": None},
            [
                Rule(("probs",), "at least 0 each", lambda *probs: _all([p >= 0 for p in probs])),
                Rule(("probs",), "numbers that sum to 1", lambda *probs: abs(sum(probs) - 1) <= SUM_TOLERANCE),
            ],
            _positions,
        ),
        Family(
            "CategoricalLogits",
            {"logits": None},
            [Rule(("logits",), "below infinity", lambda *logits: _all([x < math.inf for x in logits]))],
            _positions,
        ),
        Family(
            "DiscreteUniform",
            {"low": 0, "high": 1},
            [_whole("low"), _whole("high"), _ORDERED],
            lambda low, high: (low[0], high[1]),
        ),
        Family("Binomial", {"total_count": 1, "probs": None}, [*_TRIALS, _PROBABILITY], lambda n, _: (0, n[1])),
        Family("BinomialLogits", {"total_count": 1, "logits": None}, [*_TRIALS, _LOGITS], lambda n, _: (0, n[1])),
        Family("Poisson", {"rate": None}, [_size("rate")], _counts),
        Family("Geometric", {"probs": None}, [Rule(("probs",), "in (0, 1]", lambda p: (p > 0) & (p <= 1))], _counts),
        Family("GeometricLogits", {"logits": None}, [_LOGITS], _counts),
        Family(
            "NegativeBinomial2",
            {"mean": None, "concentration": None},
            [_size("mean"), _shape("concentration")],
            _counts,
        ),
    ]
}
