"""The inverses of the rising functions."""

import math
from collections.abc import Callable
from typing import NamedTuple

from scm.equations.evaluation import formula as f
from scm.equations.evaluation import less
from scm.equations.expressions import Const, Expr, Op
from scm.inference.constraints import TINY


class Rising(NamedTuple):
    """The inverse, the log of its slope, and the open interval of the function's values."""

    inverse: Callable[[Expr], Expr]
    log_slope: Callable[[Expr], Expr]
    low: float = -math.inf
    high: float = math.inf


def _log_rest(y: Expr) -> Expr:
    return f("log", f("neg", f("expm1", f("neg", y))))


_RISING = {
    "exp": Rising(lambda y: f("log", y), lambda y: f("neg", f("log", y)), 0),
    "expm1": Rising(lambda y: f("log1p", y), lambda y: f("neg", f("log1p", y)), -1),
    "log": Rising(lambda y: f("exp", y), lambda y: y),
    "log1p": Rising(lambda y: f("expm1", y), lambda y: y),
    "sigmoid": Rising(lambda y: f("logit", y), lambda y: f("neg", f("log", f("mul", y, less(Const(1), y)))), 0, 1),
    "logit": Rising(lambda y: f("sigmoid", y), lambda y: less(y, f("mul", 2, f("softplus", y)))),
    "softplus": Rising(lambda y: f("add", y, _log_rest(y)), lambda y: f("neg", _log_rest(y)), 0),
    "tanh": Rising(
        lambda y: f("mul", 0.5, less(f("log1p", y), f("log1p", f("neg", y)))),
        lambda y: f("neg", f("log1p", f("neg", f("pow", y, 2)))),
        -1,
        1,
    ),
}


def _power(power: float) -> Rising:
    return Rising(
        lambda y: f("mul", f("sign", y), f("pow", f("abs", y), 1 / power)),
        lambda y: f("add", -math.log(power), f("mul", 1 / power - 1, f("log", f("abs", y)))),
        -math.inf if power % 2 == 1 else -TINY,
    )


def rising(expr: Op) -> Rising | None:
    """The operation as a rising function of its first argument, if it is one."""
    match expr:
        case Op("pow", (base, Const(power))) if power > 0 and (
            power % 2 or (isinstance(base, Op) and base.name == "abs")
        ):
            return _power(power)
    return _power(0.5) if expr.name == "sqrt" else _RISING.get(expr.name)


def reduced(expr: Op) -> Expr | None:
    """The operation in terms of those that can be inverted directly."""
    match expr.name, expr.args:
        case "log2" | "log10", (x,):
            return f("mul", 1 / math.log(int(expr.name[3:])), f("log", x))
        case "div", (numerator, denominator) if numerator != Const(1):
            return f("mul", numerator, f("div", 1, denominator))
        case "pow", (base, Const(power)) if power < 0:
            return f("div", 1, f("pow", base, -power))
        case "pow", (base, Const(power)) if power > 0:
            return f("pow", f("abs", base), power)
        case "pow", (Const(base), power) if base > 0:
            return f("exp", f("mul", math.log(base), power))
        case "abs", (x,):
            return f("if", f("ge", x, 0), x, f("neg", x))
        case "relu", (x,):
            return f("max", x, 0.0)
        case "clip", (x, low, high):
            return f("if", f("le", x, low), low, f("min", x, high))
        case "max" | "min", (first, *others):
            rest = f(expr.name, *others) if others[1:] else others[0]
            return f("if", f("gt" if expr.name == "max" else "lt", first, rest), first, rest)
        case "lt" | "le", (left, right):
            return f({"lt": "gt", "le": "ge"}[expr.name], right, left)
    return None
