"""Expressions on arrays, with NumPy or JAX, outside the engine; and the folding of constants."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from scm.equations import densities
from scm.equations.expressions import Column, Const, Expr, Law, Lookup, Op, Param, Var, children, rewrite
from scm.equations.operations import OPERATIONS
from scm.equations.ranges import range_of
from scm.errors import SCMError

# Computes what has no formula in this package: a draw, Python code, or a tail. It takes the node and its children.
Other = Callable[[Any, Sequence[Any]], Any]


def _refuse(expr: Any, values: Sequence[Any]) -> Any:
    raise SCMError("expected arithmetic on numbers")


def evaluate(expr: Expr, xp: Any, values: Mapping[Any, Any], other: Other = _refuse) -> Any:
    """`values` holds variables and params by name, and columns by index."""
    match expr:
        case Const(value):
            return np.float64(value)
        case Param(name) | Var(name):
            return values[name]
        case Column(index):
            return values[index]
    return applied(expr, xp, [evaluate(child, xp, values, other) for child in children(expr)], other)


def applied(expr: Expr, xp: Any, below: Sequence[Any], other: Other = _refuse) -> Any:
    """The value of a node from those of its children."""
    match expr:
        case Op(name):
            return OPERATIONS[name](xp, *below)
        case Lookup(entries, indices):
            return _looked_up(xp, entries, below[: -len(indices)], below[-len(indices) :])
        case Law("valid", family):
            return densities.validity(family, xp, below)
        case Law("log_density", family):
            return densities.log_density(family, xp, below[:-1], below[-1])
        case Law("log_mass", family) if family.key == "Normal":
            ends = below[-2:]
            return xp.where(xp.isnan(ends[0]) | xp.isnan(ends[1]), xp.nan, densities.log_normal_mass(xp, *ends))
    return other(expr, below)


def _looked_up(xp: Any, table: np.ndarray, entries: Sequence[Any], indices: Sequence[Any]) -> Any:
    position = np.float64(0)
    for index, size in zip(indices, table.shape):
        position = position * size + OPERATIONS["guard"](xp, index, 0, size - 1)
    at = xp.where(xp.isnan(position), 0, position).astype(np.int32)
    if not entries:
        return xp.asarray(table.ravel(), position.dtype)[at] + 0 * position
    *entries, at = xp.broadcast_arrays(*entries, at)
    return xp.take_along_axis(xp.stack(entries), at[None], 0)[0] + 0 * position


def folded(expr: Expr) -> Expr:
    """The node, simplified as far as its constant children allow. A fault is left in place, to be explained."""
    below = children(expr)
    constants = [child for child in below if isinstance(child, Const)]
    if not constants:
        return expr
    if isinstance(expr, Op) and len(constants) < len(below):
        return _partly_folded(expr)
    if isinstance(expr, Lookup):
        at = [index.value for index in expr.indices if isinstance(index, Const)]
        if len(at) < len(expr.indices) or not all(i in range(size) for i, size in zip(at, expr.entries.shape)):
            return expr
        entry = expr.entries[tuple(map(int, at))]
        return entry if expr.entries.dtype == object else Const(entry.item())
    is_formula = isinstance(expr, Op) or (isinstance(expr, Law) and _has_formula(expr))
    if not is_formula or len(constants) < len(below):
        return expr
    with np.errstate(all="ignore"):
        value = float(applied(expr, np, [np.float64(constant.value) for constant in constants]))
    if math.isnan(value) or (
        math.isinf(value)
        and isinstance(expr, Op)
        and expr.name != "log"
        and all(math.isfinite(constant.value) for constant in constants)
    ):
        return expr
    return Const(int(value) if abs(value) < 2**53 and range_of(expr, {}) else value)


def _has_formula(law: Law) -> bool:
    return law.function in ("valid", "log_density") or (law.function, law.family.key) == ("log_mass", "Normal")


def _partly_folded(expr: Op) -> Expr:
    match expr:
        case Op("if", (Const(condition), then, otherwise)) if not math.isnan(condition):
            return then if condition else otherwise
        case Op("mul", args) if Const(0) in args:
            return Const(0.0 if any(isinstance(arg, Const) and isinstance(arg.value, float) for arg in args) else 0)
        case Op("add" | "mul", args):
            kept = tuple([arg for arg in args if arg != Const(int(expr.name == "mul"))])
            return kept[0] if len(kept) == 1 else Op(expr.name, kept)
        case Op("div", (numerator, Const(1))):
            return numerator
    return expr


def filled(expr: Expr, values: Mapping[Any, Expr]) -> Expr:
    """With these variables and params, by name, and these columns, by index, put in; and then folded."""

    def change(node: Expr) -> Expr:
        if isinstance(node, Var | Param):
            return values.get(node.name, node)
        return values.get(node.index, node) if isinstance(node, Column) else folded(node)

    return rewrite(expr, change)


def formula(name: str, *args: Expr | float) -> Expr:
    """An operation, folded. Plain numbers stand for constants."""
    return folded(Op(name, tuple([Const(arg) if isinstance(arg, int | float) else arg for arg in args])))


def less(left: Expr, right: Expr) -> Expr:
    return formula("add", left, formula("neg", right))


def total(name: str, args: Sequence[Expr]) -> Expr:
    """An operation on any number of arguments: add, mul, and, or or."""
    neutral = Const(int(name in ("mul", "and")))
    kept = [arg for arg in args if arg != neutral]
    return formula(name, *kept) if len(kept) > 1 else kept[0] if kept else neutral


def numbers(params: Mapping[str, float]) -> dict[Any, Expr]:
    """Params as constants. A whole one is an integer, by which Binomial(n, p) is finite."""
    return {name: Const(int(v) if v.is_integer() and abs(v) < 2**53 else v) for name, v in params.items()}
