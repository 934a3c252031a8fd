"""The operators and functions of expressions, each written once for NumPy and JAX alike.

A fault travels as NaN: every operation passes one on, except from a branch that is not taken.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

IMPOSSIBLE = -1e100  # the log weight of a draw that contradicts the evidence
ROUNDING = 1e-12  # the relative gap within which a computed real number equals an observed one

Kind = Literal["real", "closed", "step", "truth"]


@dataclass(frozen=True)
class Operation:
    """`apply(xp, *args)` computes it with the array module `xp`.

    The kind says what comes out: a "real" number; an integer if all arguments are ("closed"); always an integer
    ("step"); or 0 or 1 ("truth"). An arity of None means two or more arguments, folded from the left.
    """

    apply: Callable[..., Any]
    arity: int | None = 1
    kind: Kind = "real"

    def __call__(self, xp: Any, *args: Any) -> Any:
        return (
            functools.reduce(functools.partial(self.apply, xp), args) if self.arity is None else self.apply(xp, *args)
        )


def _library(name: str, arity: int | None = 1, kind: Kind = "real") -> Operation:
    return Operation(lambda xp, *args: getattr(xp, name)(*args), arity, kind)


def _truth(xp: Any, holds: Any, witness: Any) -> Any:
    return xp.where(xp.isnan(witness), witness, xp.asarray(holds, witness.dtype))


def _comparison(compare: Callable[[Any, Any], Any]) -> Operation:
    # The difference is also NaN when both sides have overflowed.
    return Operation(lambda xp, a, b: _truth(xp, compare(a, b), a - b), 2, "truth")


def _choose(xp: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    return xp.where(xp.isnan(condition), condition, xp.where(condition != 0, then, otherwise))


def _power(xp: Any, base: Any, exponent: Any) -> Any:
    return xp.where(xp.isnan(base) | xp.isnan(exponent), xp.nan, xp.power(base, exponent))


def _clip(xp: Any, x: Any, low: Any, high: Any) -> Any:
    return xp.where(low <= high, xp.minimum(xp.maximum(x, low), high), xp.nan)


def _sigmoid(xp: Any, x: Any) -> Any:
    small = xp.exp(xp.where(x > 0, -x, x))
    return xp.where(x > 0, 1, small) / (1 + small)


def _softplus(xp: Any, x: Any) -> Any:
    return xp.where(x > 0, x, 0) + xp.log1p(xp.exp(xp.where(x > 0, -x, x)))


def _match(xp: Any, x: Any, *numbers: Any) -> Any:
    position = x * xp.nan
    for index, number in enumerate(numbers):
        position = xp.where(x == number, index, position)
    return position


FUNCTIONS: dict[str, Operation] = {
    **{name: _library(name) for name in ("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt")},
    **{name: _library(name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")},
    **{name: _library(name, kind="step") for name in ("floor", "ceil", "round", "trunc", "sign")},
    "abs": _library("abs", kind="closed"),
    "min": _library("minimum", None, "closed"),
    "max": _library("maximum", None, "closed"),
    "clip": Operation(_clip, 3, "closed"),
    "relu": Operation(lambda xp, x: xp.maximum(x, 0), kind="closed"),
    "sigmoid": Operation(_sigmoid),
    "softplus": Operation(_softplus),
    "logit": Operation(lambda xp, p: xp.log(p) - xp.log1p(-p)),
    "xor": Operation(lambda xp, a, b: _truth(xp, (a != 0) != (b != 0), abs(a) + abs(b)), None, "truth"),
}

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

OPERATIONS: dict[str, Operation] = {
    **FUNCTIONS,
    **{name: _comparison(getattr(operator, name)) for name in COMPARISONS},
    "add": _library("add", None, "closed"),
    "mul": _library("multiply", None, "closed"),
    "neg": _library("negative", kind="closed"),
    "div": _library("divide", 2),
    "floordiv": _library("floor_divide", 2, "step"),
    "mod": _library("remainder", 2, "closed"),
    "pow": Operation(_power, 2),
    "not": Operation(lambda xp, a: _truth(xp, a == 0, a), kind="truth"),
    "and": Operation(lambda xp, a, b: _choose(xp, a, _truth(xp, b != 0, b), 0), None, "truth"),
    "or": Operation(lambda xp, a, b: _choose(xp, a, 1, _truth(xp, b != 0, b)), None, "truth"),
    "if": Operation(_choose, 3, "closed"),
    # The position of x among numbers: how a value becomes one of a variable's labels that spell numbers.
    "match": Operation(_match, 2, "step"),
    # x, if it is an integer from low to high. The engine puts it round indices, positions and counts.
    "guard": Operation(
        lambda xp, x, low, high: xp.where((x >= low) & (x <= high) & (x == xp.floor(x)), x, xp.nan), 3, "step"
    ),
    # Whether two numbers are equal but for rounding, given the size of what went into them.
    "close": Operation(lambda xp, a, b, size: _truth(xp, abs(a - b) <= ROUNDING * abs(size), a - b), 3, "truth"),
    "nonzero": Operation(lambda xp, x: xp.where(x == 0, xp.nan, x)),
    # A log weight that is finite. A fault counts as no evidence, since other evidence may rule its draw out.
    "settled": Operation(lambda xp, x: xp.where(xp.isnan(x), 0, xp.clip(x, IMPOSSIBLE, 1e50))),
}
