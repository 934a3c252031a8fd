"""Finds out why a draw is faulty, by running that draw again with the parts of its equation as variables."""

import math
from collections.abc import Sequence

import numpy as np

from scm.engine.lowering import largest_integer
from scm.engine.noise import Words
from scm.engine.runner import Plan
from scm.equations.expressions import Call, Const, Draw, Expr, Lookup, Op, children, entries_of, op
from scm.equations.system import Equation, System
from scm.errors import SCMError, error_at, listing

_SIGNS = {"add": "+", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "pow": "^"}


def diagnose(plan: Plan, key: Words, draw: int) -> SCMError:
    system = plan.system
    needed = system.ancestors(plan.names)
    values = dict(zip(needed, Plan(system, needed, plan.dtype).unit(key, draw)))
    name = next((name for name in needed if not math.isfinite(values[name])), None)
    if name is None:
        return SCMError(f"a value overflowed in draw {draw}")
    equation = system.equations[name]
    cause = _Probe(system, plan.dtype, key, draw).cause(equation)
    parents = [f"{parent}={_shown(values[parent], system.equations[parent])}" for parent in equation.parents]
    where = f" (in draw {draw}, where {listing(parents)})" if parents else ""
    return error_at(equation.place, f"in {name}: {cause}{where}")


def _shown(value: float, equation: Equation | None = None) -> str:
    return repr(equation.states[int(value)]) if equation and equation.states else f"{value:.12g}"


class _Probe:
    def __init__(self, system: System, dtype: np.dtype, key: Words, draw: int) -> None:
        self._system, self._dtype, self._key, self._draw = system, dtype, key, draw

    def cause(self, equation: Equation) -> str:
        expr = equation.expr
        (value,) = self._values([expr])
        if math.isfinite(value) and equation.states:
            return f"got {_shown(value)}, but expected the position of one of its {len(equation.states)} labels"
        if math.isfinite(value):
            most = largest_integer(self._dtype)
            return f"overflow: {value:.6g} is beyond {most:,}, the most that {self._dtype} counts exactly"
        while True:
            parts, values = self._used(expr)
            # An infinite argument is legitimate in places, so a NaN is followed first.
            faulty = [part for part, value in zip(parts, values) if math.isnan(value)]
            if not faulty and not isinstance(expr, Draw):
                faulty = [part for part, value in zip(parts, values) if math.isinf(value)]
            if not faulty:
                return self._explained(expr, values, self._values([expr])[0])
            expr = faulty[0]

    def _values(self, exprs: Sequence[Expr]) -> list[float]:
        if not exprs:
            return []
        probes = {f"\0{index}": Equation(op("mul", Const(1.0), expr)) for index, expr in enumerate(exprs)}
        system = System({**self._system.equations, **probes}, self._system.params)
        return Plan(system, list(probes), self._dtype).unit(self._key, self._draw)

    def _used(self, expr: Expr) -> tuple[list[Expr], list[float]]:
        """The parts that this draw's value came from, and their values."""
        parts = list(expr.indices if isinstance(expr, Lookup) else children(expr))
        values = self._values(parts)
        if isinstance(expr, Op) and expr.name == "if" and not math.isnan(values[0]):
            taken = 1 if values[0] else 2
            return [parts[taken]], [values[taken]]
        if isinstance(expr, Lookup) and all(v % 1 == 0 and 0 <= v < n for v, n in zip(values, expr.entries.shape)):
            entry = entries_of(expr)[np.ravel_multi_index(tuple(map(int, values)), expr.entries.shape)]
            return [entry], self._values([entry])
        return parts, values

    def _explained(self, expr: Expr, args: list[float], value: float) -> str:
        shown = listing(map(_shown, args))
        result = "is not a number" if math.isnan(value) else f"overflows {self._dtype} or is infinite"
        match expr:
            case Draw(family):
                for rule in family.rules:
                    if not rule.holds(*(got := family.arguments(rule, args))):
                        names = " and ".join(rule.names)
                        return f"{family.name}'s {names} must be {rule.expected}, but got {listing(map(_shown, got))}"
                return f"the draw from {family.name}({shown}) {result}"
            case Lookup(entries):
                sizes = listing(f"0 to {size - 1}" for size in entries.shape)
                return f"the table's index is {shown}, but expected whole numbers from {sizes}"
            case Op("match"):
                return f"got {_shown(args[0])}, but expected one of its labels: {listing(map(_shown, args[1:]))}"
            case Op(name) if name in _SIGNS:
                return f"{f' {_SIGNS[name]} '.join(map(_shown, args[:12]))} {result}"
            case Op(name):
                return f"{name}({shown}) {result}"
            case Call(kernel):
                why = ". An argument is invalid, or an index is out of range" * math.isnan(value)
                return f"{kernel.name}({listing(map(_shown, args[:-1]))}) {result}{why}"
        return f"the constant {value} is not a finite number"
