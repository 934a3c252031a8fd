"""Finds out why a draw is faulty, by running that draw again with the parts of its equation as variables."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from scm import devices
from scm.arguments import Words
from scm.engine.batches import Line
from scm.engine.lowering import largest_integer
from scm.engine.runner import Plan
from scm.engine.stores import Store
from scm.equations.declarations import Equation
from scm.equations.expressions import Call, Const, Draw, Expr, Law, Lookup, Op, Var, children, entries_of, op
from scm.equations.system import System
from scm.errors import SCMError, error_at, listing

_SIGNS = {"add": "+", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "pow": "^"}

Probe = Callable[[Sequence[Expr]], list[float]]  # the values of expressions in the faulty unit


def diagnose(plan: Plan, key: Words, draw: int, feed: Sequence[Line]) -> SCMError:
    def probe(exprs: Sequence[Expr]) -> list[float]:
        if not exprs:
            return []
        probes = {f"\0{index}": Equation(op("mul", Const(1.0), expr)) for index, expr in enumerate(exprs)}
        with devices.using(plan.devices):  # Another device might round its way past the fault.
            own = Plan(system.with_equations(probes), list(probes), plan.dtype, plan.feed, raises=False)
        values = np.empty((len(probes), 1))
        own.stream(key, draw, draw + 1, lambda: Store([values], draw), feed)
        return values[:, 0].tolist()

    system = plan.system
    needed = [name for name in system.ancestors(plan.names) if not system.equations[name].about or name in plan.names]
    name = next((n for n, value in zip(needed, probe([*map(Var, needed)])) if not math.isfinite(value)), None)
    if name is None:
        return SCMError(f"a value overflowed in draw {draw}")
    return explained(system, name, probe, plan.dtype, f"in draw {draw}, ")


def explained(system: System, name: str, probe: Probe, dtype: np.dtype, unit: str = "") -> SCMError:
    """Why this variable is not a finite number."""
    name, cause = _Search(system, dtype, probe).cause(name)
    equation = system.equations[name]
    parents = [parent for parent in equation.parents if "\0" not in parent]
    shown = [f"{p}={_shown(value, system.equations[p])}" for p, value in zip(parents, probe([*map(Var, parents)]))]
    where = f" ({unit}where {listing(shown)})" if shown else ""
    return error_at(equation.place, f"in {equation.about or name}: {cause}{where}")


def _shown(value: float, equation: Equation | None = None) -> str:
    is_label = equation and equation.states and math.isfinite(value)
    return repr(equation.states[int(value)]) if is_label else f"{value:.12g}"  # type: ignore[index, union-attr]


class _Search:
    def __init__(self, system: System, dtype: np.dtype, probe: Probe) -> None:
        self._system, self._dtype, self._values = system, dtype, probe

    def cause(self, name: str) -> tuple[str, str]:
        """The variable in which the fault of this one arises, and how."""
        expr: Expr = Var(name)
        while True:
            if isinstance(expr, Var):
                name, equation = expr.name, self._system.equations[expr.name]
                (value,) = self._values([expr := equation.expr])
                if math.isfinite(value):
                    return name, self._out_of_range(equation, value)
                continue
            parts, values = self._used(expr)
            # An infinite argument is legitimate in places, so a NaN is followed first.
            faulty = [part for part, value in zip(parts, values) if math.isnan(value)]
            if not faulty and not isinstance(expr, Draw | Law):
                faulty = [part for part, value in zip(parts, values) if math.isinf(value)]
            if not faulty:
                return name, self._explained(expr, values, self._values([expr])[0])
            expr = faulty[0]

    def _out_of_range(self, equation: Equation, value: float) -> str:
        if equation.states:
            return f"got {_shown(value)}, but expected the position of one of its {len(equation.states)} labels"
        most = largest_integer(self._dtype)
        return f"overflow: {value:.6g} is beyond {most:,}, the most that {self._dtype} counts exactly"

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
            case Draw(family) | Law(_, family):
                own = args[: len(args) - expr.more] if isinstance(expr, Law) else args
                for rule in family.rules:
                    if not rule.holds(*(got := family.arguments(rule, own))):
                        names = " and ".join(rule.names)
                        return f"{family.name}'s {names} must be {rule.expected}, but got {listing(map(_shown, got))}"
                what = "density of the evidence under" if isinstance(expr, Law) else "draw from"
                return f"the {what} {family.name}({listing(map(_shown, own))}) {result}"
            case Lookup(entries):
                sizes = listing(f"0 to {size - 1}" for size in entries.shape)
                return f"the table's index is {shown}, but expected whole numbers from {sizes}"
            case Op("match"):
                return f"got {_shown(args[0])}, but expected one of its labels: {listing(map(_shown, args[1:]))}"
            case Op("nonzero"):
                return "its noise has a factor of 0 here, so the evidence on it has no density"
            case Op(name) if name in _SIGNS:
                return f"{f' {_SIGNS[name]} '.join(map(_shown, args[:12]))} {result}"
            case Op(name):
                return f"{name}({shown}) {result}"
            case Call(kernel) if hasattr(kernel, "failure"):
                return kernel.failure
            case Call(kernel):
                why = ". An argument is invalid, or an index is out of range" * math.isnan(value)
                return f"{kernel.name}({listing(map(_shown, args[:-1]))}) {result}{why}"
        return f"the constant {value} is not a finite number"
