"""Reads a traced function back as expressions, so that it prints, saves and lowers as text does.

A value is a NumPy array of numbers, an array of expressions, or None where JAX did something that has no such form.
"""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from scm import limits
from scm.equations.expressions import Const, Expr, Lookup, Op, chained, children, lookup, negated, op
from scm.equations.operations import COMPARISONS, FUNCTIONS, OPERATIONS
from scm.equations.ranges import Range, range_of, within
from scm.equations.vectors import boxed

_MOST_NODES = 20_000
_MOST_ELEMENTS, _MOST_PRODUCTS = 20_000, 200_000
_REDUCTIONS = {"reduce_sum": "add", "reduce_prod": "mul", "reduce_max": "max", "reduce_min": "min"}
_ON_CONSTANTS = (*_REDUCTIONS, "dot_general", "iota", "cholesky", "triangular_solve", "rev", "pad", "cumsum")
_ELEMENTWISE = {
    **{name: name for name in [*FUNCTIONS, *COMPARISONS, "add", "mul", "neg", "div", "pow", "and", "or", "not"]},
    "logistic": "sigmoid",
}
del _ELEMENTWISE["round"]  # The primitive rounds halves either way; jnp.round is below.
_LIBRARY = {"remainder": "mod", "floor_divide": "floordiv", "round": "round", "softplus": "softplus"}


class _NoForm(Exception):
    """This step has no form as an expression."""


def inner_jaxpr(equation: Any) -> Any:
    """What a call to a jitted or custom-derivative function runs."""
    key = {"jit": "jaxpr", "pjit": "jaxpr", "custom_jvp_call": "call_jaxpr"}.get(equation.primitive.name)
    return key and equation.params[key]


def steps(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        if inner := inner_jaxpr(equation):
            yield from steps(inner.jaxpr)


def is_arithmetic_on_truths(equation: Any, operator: str = "add") -> bool:
    """Whether this is `a + b` or `a * b` on two booleans, which JAX turns into `a or b` and `a and b`."""
    if equation.primitive.name != {"add": "or", "mul": "and"}[operator] or not equation.source_info.traceback:
        return False
    callers = {frame.function_name for frame in equation.source_info.traceback.frames}
    return not callers.isdisjoint([f"_operator_{operator}", f"_operator_r{operator}"])


def read(closed: Any, inputs: Sequence[Expr], ranges: Mapping[str, Range]) -> list[Expr | None]:
    """The expression of each element of each output."""
    results = _Reader(ranges).run(closed, [_boxed(expr) for expr in inputs])
    return [
        expr
        for result, aval in zip(results, closed.out_avals)
        for expr in ([None] * aval.size if result is None else _expressions(result).ravel())
    ]


def _boxed(value: Any) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else np.array(value, object if isinstance(value, Expr) else None)


def _numbers(value: Any) -> np.ndarray | None:
    try:
        array = np.asarray(value)
    except TypeError:  # a random key
        return None
    return array.astype(float if array.dtype.kind == "f" else int) if array.dtype.kind in "fiub" else None


def _expressions(array: np.ndarray) -> np.ndarray:
    return array if array.dtype == object else _boxed(np.frompyfunc(Const, 1, 1)(array))


class _Reader:
    def __init__(self, ranges: Mapping[str, Range]) -> None:
        self._ranges = ranges
        self._measured: dict[int, tuple[Expr, int, int]] = {}

    def run(self, closed: Any, inputs: Sequence[np.ndarray | None]) -> list[np.ndarray | None]:
        jaxpr = closed.jaxpr
        values = dict(zip(jaxpr.constvars, map(_numbers, closed.consts))) | dict(zip(jaxpr.invars, inputs))

        def value(variable: Any) -> np.ndarray | None:
            return _numbers(variable.val) if isinstance(variable, Literal) else values.get(variable)

        for equation in jaxpr.eqns:
            operands: list[Any] = [value(variable) for variable in equation.invars]
            if (inner := inner_jaxpr(equation)) and not _library_name(equation):
                values.update(zip(equation.outvars, self.run(inner, operands)))
            elif len(equation.outvars) == 1 and all(operand is not None for operand in operands):
                try:
                    values[equation.outvars[0]] = self._bounded(_boxed(self._step(equation, operands)))
                except _NoForm:
                    continue
        return [value(variable) for variable in jaxpr.outvars]

    def _bounded(self, array: np.ndarray) -> np.ndarray:
        """A value that is used twice is written twice, so a tree can outgrow its jaxpr exponentially."""
        for expr in array.flat if array.dtype == object else ():
            size, depth = self._measure(expr)
            if size > _MOST_NODES or depth > limits.NESTING // 2:
                raise _NoForm
        return array

    def _measure(self, expr: Expr) -> tuple[int, int]:
        if id(expr) not in self._measured:
            sizes, depths = zip((0, 0), *map(self._measure, children(expr)))
            self._measured[id(expr)] = expr, 1 + sum(sizes), 1 + max(depths)
        return self._measured[id(expr)][1:]

    def _step(self, equation: Any, operands: list[np.ndarray]) -> Any:
        name, params, result = equation.primitive.name, equation.params, equation.outvars[0].aval
        x = operands[0] if operands else np.zeros(())
        match name:
            case "copy" | "copy_p" | "device_put":
                return x
            case "reshape" | "squeeze" if name == "squeeze" or params["dimensions"] is None:
                return x.reshape(result.shape)
            case "broadcast_in_dim":
                sizes = dict(zip(params["broadcast_dimensions"], x.shape))
                return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(result.ndim)]), result.shape)
            case "slice":
                bounds = params["start_indices"], params["limit_indices"], params["strides"] or [1] * x.ndim
                return x[tuple(map(slice, *bounds))]
            case "concatenate" | "stack":
                parts = list(map(_expressions, operands)) if any(o.dtype == object for o in operands) else operands
                return getattr(np, name)(parts, params.get("dimension", params.get("axis")))
            case "dynamic_slice":
                return self._lookup(x, [_expressions(start).item() for start in operands[1:]], result.shape)
            case "convert_element_type":
                return self._converted(x, equation.invars[0].aval.dtype.kind, result.dtype.kind)
            case "select_n" if len(operands) == 3:
                return self._each("if", result, x, operands[2], operands[1])
            case "sub":
                return self._each("add", result, x, self._each("neg", result, operands[1]))
            case "integer_pow" | "square":
                return self._each("pow", result, x, np.array(params.get("y", 2)))
            case "transpose":
                return x.transpose(params["permutation"])
            case "reduce_sum" | "reduce_prod" | "reduce_max" | "reduce_min" if x.size and x.dtype == object:
                last = np.moveaxis(x, params["axes"], range(-len(params["axes"]), 0))
                return _joined(_REDUCTIONS[name], last.reshape(*result.shape, -1))
            case "dot_general" if (
                x.size and not params["dimension_numbers"][1][0] and object in (x.dtype, operands[1].dtype)
            ):
                return self._matrix_product(operands, params["dimension_numbers"][0], result)
            case "or" | "and" if is_arithmetic_on_truths(equation, arithmetic := "add" if name == "or" else "mul"):
                return self._each(arithmetic, result, *operands)
            case "eq" | "ne" if x is operands[1] or any(o.dtype == float and np.isinf(o).any() for o in operands):
                raise _NoForm  # The function looks for NaN or infinity, which an expression would report as a fault.
            case "and" | "or" | "xor" | "not" if result.dtype != bool and (
                name == "not" or not self._are_bits(operands)
            ):
                raise _NoForm
            case "div" if result.dtype.kind != "f":
                raise _NoForm
        if operation := _ELEMENTWISE.get(name) or _library_name(equation):
            return self._each(operation, result, *operands)
        if all(operand.dtype != object for operand in operands):
            return _computed(equation, operands)
        raise _NoForm

    def _are_bits(self, operands: Sequence[np.ndarray]) -> bool:
        return all(within(range_of(e, self._ranges), 0, 1) for array in operands for e in _expressions(array).flat)

    def _matrix_product(self, operands: Sequence[np.ndarray], axes: Sequence[Sequence[int]], result: Any) -> np.ndarray:
        size = math.prod(operands[0].shape[axis] for axis in axes[0])
        left, right = (np.moveaxis(o, own, range(-len(own), 0)).reshape(-1, size) for o, own in zip(operands, axes))
        if result.size * size > _MOST_PRODUCTS:
            raise _NoForm
        products = np.frompyfunc(lambda *pair: op("mul", *pair), 2, 1)(_expressions(left)[:, None], _expressions(right))
        return _joined("add", products.reshape(*result.shape, size))

    def _converted(self, x: np.ndarray, source: str, target: str) -> Any:
        if target not in "fiub":
            raise _NoForm
        if x.dtype != object:
            return _numbers(x.astype({"f": float, "b": bool}.get(target, int)))
        if target == "b" and not self._are_bits([x]):
            return np.frompyfunc(lambda expr: op("ne", expr, Const(0)), 1, 1)(x)
        return np.frompyfunc(lambda expr: op("trunc", expr), 1, 1)(x) if source == "f" and target in "iu" else x

    def _each(self, name: str, result: Any, *operands: np.ndarray) -> np.ndarray:
        if all(operand.dtype != object for operand in operands):
            with np.errstate(all="ignore"):
                value = OPERATIONS[name](np, *(operand.astype(float) for operand in operands))
                return np.asarray(value).astype(float if result.dtype.kind == "f" else int)
        if max(operand.size for operand in operands) > _MOST_ELEMENTS:
            raise _NoForm
        build = np.frompyfunc(functools.partial(self._operation, name), len(operands), 1)
        return _boxed(build(*map(_expressions, operands)))

    def _operation(self, name: str, *args: Expr) -> Expr:
        match name, args:
            case "neg", (value,):
                return negated(value)
            case "add" | "mul" | "and" | "or", (left, right):
                return chained(name, left, right)
            # JAX counts a negative index from the end. Where there can be none, the test is dropped.
            case "if", (Op("lt", (index, Const(0))), _, plain) if plain is index and within(
                range_of(index, self._ranges), 0, np.inf
            ):
                return index
        return Op(name, args)

    def _lookup(self, table: np.ndarray, starts: list[Expr], shape: tuple[int, ...]) -> np.ndarray:
        varying = [axis for axis, start in enumerate(starts) if not isinstance(start, Const)]
        window = tuple(
            slice(int(start.value), int(start.value) + size) if isinstance(start, Const) else slice(None)
            for start, size in zip(starts, shape)
        )
        table = np.moveaxis(table[window], varying, range(-len(varying), 0))
        kept = tuple(size for axis, size in enumerate(shape) if axis not in varying)
        if not varying or any(shape[axis] != 1 for axis in varying) or table.shape[: len(kept)] != kept:
            raise _NoForm
        indices, results = tuple(starts[axis] for axis in varying), np.empty(kept, object)
        for position in np.ndindex(kept):
            entries = table[position]
            is_symbolic = entries.dtype == object
            results[position] = (
                lookup(list(entries.flat), entries.shape, indices) if is_symbolic else Lookup(entries.copy(), indices)
            )
        return results.reshape(shape)


def _joined(name: str, array: np.ndarray) -> np.ndarray:
    """An operation along the last axis. A weight of 0 makes no edge."""
    is_nought = lambda term: name == "add" and isinstance(term, Op) and term.name == "mul" and Const(0) in term.args
    rows = (
        [term for term in row if not is_nought(term)] or row[:1] for row in array.reshape(-1, array.shape[-1]).tolist()
    )
    return boxed([Op(name, tuple(row)) if row[1:] else row[0] for row in rows], array.shape[:-1])


def _computed(equation: Any, operands: Sequence[np.ndarray]) -> np.ndarray:
    """A step on constants alone, such as the Cholesky factor of a covariance. JAX would clamp an index."""
    if equation.primitive.name not in _ON_CONSTANTS:
        raise _NoForm
    with jax.enable_x64(True):
        typed = [jnp.asarray(operand, atom.aval.dtype) for operand, atom in zip(operands, equation.invars)]
        return _numbers(equation.primitive.bind(*typed, **equation.params))  # type: ignore[return-value]


def _library_name(equation: Any) -> str | None:
    """The operation that a call to one of JAX's own functions is, where its steps would read badly."""
    name = _LIBRARY.get(equation.params.get("name")) if equation.primitive.name in ("jit", "pjit") else None
    if name is None or (name == "round" and len(equation.params["jaxpr"].jaxpr.eqns) > 1):
        return None
    return name if is_from_library(equation) else None


def is_from_library(equation: Any) -> bool:
    return "jax/_src/" in inner_jaxpr(equation).jaxpr.debug_info.func_src_info.replace("\\", "/")
