"""Which expressions are integers, and between which bounds. Types, guards and finite supports follow from this."""

import math
from collections.abc import Mapping, Sequence

from scm.equations.expressions import Call, Column, Const, Draw, Expr, Law, Lookup, Op, Var
from scm.equations.operations import OPERATIONS

Interval = tuple[float, float]
Range = Interval | None  # None for a real number

_ANY: Interval = (-math.inf, math.inf)


def range_of(expr: Expr, variables: Mapping[str, Range]) -> Range:
    """Bounds on the values of `expr` if they are all integers. The bounds may be wider than the values."""
    match expr:
        case Const(value):
            return (value, value) if isinstance(value, int) else None
        case Var(name):
            return variables[name]
        case Op():
            return _of_operation(expr, variables)
        case Draw(family, args) if family.integer_range:
            only_counts_them = family.name == "Categorical"
            return family.integer_range(*(args if only_counts_them else [_interval(arg, variables) for arg in args]))
        case Lookup(entries) if entries.dtype == object:
            return _hull([range_of(entry, variables) for entry in entries.flat])
        case Lookup(entries) if entries.dtype.kind == "i":
            return int(entries.min()), int(entries.max())
        case Column(_, bounds):
            return bounds
        case Law("quantile", family, args):
            return range_of(Draw(family, args[:-1], "", ""), variables)
        case Call(kernel):
            return kernel.integer_range
    return None


def within(inner: Range, low: float, high: float) -> bool:
    return inner is not None and low <= inner[0] and inner[1] <= high


def _interval(expr: Expr, variables: Mapping[str, Range]) -> Interval:
    return (expr.value, expr.value) if isinstance(expr, Const) else range_of(expr, variables) or _ANY


def _hull(ranges: Sequence[Range]) -> Range:
    known = [bounds for bounds in ranges if bounds]
    return (min(low for low, _ in known), max(high for _, high in known)) if len(known) == len(ranges) else None


def _product(a: Interval, b: Interval) -> Interval:
    corners = [float(x) * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _of_operation(expr: Op, variables: Mapping[str, Range]) -> Range:
    match expr.name, OPERATIONS[expr.name].kind:
        case _, "truth":
            return 0, 1
        case "sign", _:
            return -1, 1
        case "match", _:
            return 0, len(expr.args) - 2
        case "floordiv", _:
            (low, high), divisor = (_interval(arg, variables) for arg in expr.args)
            return (min(low if low % 1 == 0 else low - 1, 0), max(high, 0)) if divisor[0] >= 1 else _ANY
        case _, "step":
            return range_of(expr.args[0], variables) or _ANY
        case "if", _:
            return _hull([range_of(branch, variables) for branch in expr.args[1:]])
        case "pow", _:
            return _of_power(*(range_of(arg, variables) for arg in expr.args))
        case _, "real":
            return None
    known = []
    for arg in expr.args:
        if (bounds := range_of(arg, variables)) is None:
            return None
        known.append(bounds)
    return _of_integers(expr.name, known)


def _of_power(base: Range, exponent: Range) -> Range:
    if base is None or exponent is None or exponent[0] != exponent[1] or not 0 <= exponent[0] <= 4:
        return None
    return _of_integers("mul", [(1, 1), *[base] * int(exponent[0])])


def _of_integers(name: str, args: list[Interval]) -> Range:
    lows, highs = zip(*args)
    match name:
        case "add":
            return sum(lows), sum(highs)
        case "neg":
            return -highs[0], -lows[0]
        case "mul":
            bounds = args[0]
            for factor in args[1:]:
                bounds = _product(bounds, factor)
            return bounds
        case "abs":
            return max(0, lows[0], -highs[0]), max(-lows[0], highs[0])
        case "min":
            return min(lows), min(highs)
        case "max":
            return max(lows), max(highs)
        case "relu":
            return max(lows[0], 0), max(highs[0], 0)
        case "clip":
            return min(max(lows[:2]), lows[2]), min(max(highs[:2]), highs[2])
        case "mod":
            return min(lows[1] + 1, 0), max(highs[1] - 1, 0)
    return _ANY
