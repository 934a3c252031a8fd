"""A system while evidence is worked into it. Each draw that the evidence bears on is a variable of its own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from scm.equations.declarations import Equation
from scm.equations.evaluation import folded, formula, total
from scm.equations.expressions import Address, Column, Const, Draw, Expr, Law, Lookup, Op, Param, Var, children
from scm.equations.families import FAMILIES
from scm.equations.operations import OPERATIONS
from scm.equations.ranges import Range, range_of
from scm.inference.constraints import FALSE, TRUE


class Noise(NamedTuple):
    """Sets of addresses, as bits: all that a value depends on, and the continuous ones that move it gradually."""

    any: int
    smooth: int


class Pin(NamedTuple):
    """Where `when` holds, the draw `name` equals `low`, or lies from `low` to `high`."""

    name: str
    when: Expr
    low: Expr
    high: Expr | None


class Workspace:
    def __init__(self) -> None:
        self.equations: dict[str, Equation] = {}
        self.ranges: dict[str, Range] = {}
        self.free: dict[str, Draw] = {}  # the draws that evidence has not yet been solved for
        self.values: dict[str, Expr] = {}  # of the params, and of the variables that are settled
        self.unsettled: list[str] = []  # the other variables that have draws
        self.subject = Equation(FALSE, about="")  # gives each new variable its place, and what it is about
        self._draws: dict[Address, dict[Draw, str]] = defaultdict(dict)
        self._bits: dict[Address, int] = {}
        self._noises: dict[str, Noise] = {}

    def define(self, name: str, equation: Equation) -> Var:
        self.equations[name] = equation
        self.ranges[name] = (0, len(equation.states) - 1) if equation.states else range_of(equation.expr, self.ranges)
        return Var(name)

    def new(self, expr: Expr, name: str = "") -> Var:
        name = name or f"\0{len(self.equations)}"
        return self.define(name, Equation(expr, place=self.subject.place, about=self.subject.about))

    def named(self, expr: Expr) -> Expr:
        """An expression that is cheap to repeat."""
        return expr if isinstance(expr, Const | Var | Param | Column) else self.new(expr)

    def variable_of(self, draw: Draw) -> Var:
        siblings = self._draws[draw.address]
        if draw not in siblings:
            siblings[draw] = self.new(draw, f"\0{draw.address} {len(siblings)}").name
            self.free[siblings[draw]] = draw
        return Var(siblings[draw])

    def is_shared(self, draw: Draw) -> bool:
        return len(self._draws[draw.address]) > 1

    def is_untouched(self, draw: Draw) -> bool:
        return all(name in self.free for name in self._draws.get(draw.address, {}).values())

    def auxiliary(self, family: str, *args: Expr) -> Expr:
        """A draw of the method's own, which no equation of the model has."""
        return self.new(Draw(FAMILIES[family], args, "\0branch", str(len(self.equations))))

    def bit(self, draw: Draw) -> int:
        return self._bits.setdefault(draw.address, 1 << len(self._bits))

    def noise(self, *exprs: Expr) -> Noise:
        anything = smooth = 0
        for expr in exprs:
            found = self._of_variable(expr.name) if isinstance(expr, Var) else self._of_node(expr)
            anything, smooth = anything | found.any, smooth | found.smooth
        return Noise(anything, smooth)

    def _of_variable(self, name: str) -> Noise:
        pending = [name]
        while name not in self._noises:  # A loop, since a chain of variables may be long.
            equation = self.equations[pending[-1]]
            if unknown := [parent for parent in equation.parents if parent not in self._noises]:
                pending += unknown
            else:
                found = self.noise(equation.expr)
                self._noises[pending.pop()] = Noise(found.any, 0) if equation.states else found
        return self._noises[name]

    def _of_node(self, expr: Expr) -> Noise:
        if not (below := children(expr)):
            return Noise(0, 0)
        switches = expr.indices if isinstance(expr, Lookup) else below[:1] * (getattr(expr, "name", "") == "if")
        values = below[: -len(switches)] if isinstance(expr, Lookup) else below[len(switches) :]
        anything, smooth = self.noise(*values)
        if isinstance(expr, Draw):
            anything, smooth = anything | self.bit(expr), smooth | self.bit(expr)
        is_whole = (
            OPERATIONS[expr.name].kind in ("step", "truth")
            if isinstance(expr, Op)
            else (not isinstance(expr, Lookup) and range_of(expr, self.ranges))
        )
        return Noise(anything | self.noise(*switches).any, 0 if is_whole else smooth)

    def apply(self, pins: Sequence[Pin]) -> None:
        """Give the pinned draws their values, and carry the noise over to the draws of other submodels."""
        draws = {name: draw for pin in pins for draw, name in self._draws[self.free[pin.name].address].items()}
        exprs: dict[str, Expr] = dict(draws)
        for pin in pins:
            draw = draws[pin.name]
            ends = bounds_of(draw, pin.low, pin.low if pin.high is None else pin.high)
            share = _uniform(draw) if pin.high or draw.family.integer_range else Const(0.5)
            level = self.named(Law("within", draw.family, (*draw.args, *ends, share)))
            if pin.high is None:
                value = pin.low
            elif draw.family.key == "Normal":  # This reaches any distance into the tail.
                value = replace(draw, family=FAMILIES["TruncatedNormal"], args=(*draw.args, *ends))
            else:
                value = Law("quantile", draw.family, (*draw.args, level))
            for other, name in self._draws[draw.address].items():
                moved: Expr = Law("quantile", other.family, (*other.args, level))
                if other.family is draw.family and len(other.args) == len(draw.args):
                    is_same = [formula("close", a, b, a) for a, b in zip(other.args, draw.args) if a != b]
                    moved = folded(Op("if", (total("and", is_same), value, moved)))
                exprs[name] = (
                    exprs[name]
                    if pin.when == FALSE
                    else moved
                    if pin.when == TRUE
                    else Op("if", (pin.when, moved, exprs[name]))
                )
        changed = sum({self.bit(draw) for draw in draws.values()})
        self._noises = {name: noise for name, noise in self._noises.items() if not noise.any & changed}
        for name, expr in exprs.items():
            self.equations[name] = replace(self.equations[name], expr=expr)
            self.free.pop(name, None)


def bounds_of(draw: Draw, low: Expr, high: Expr) -> tuple[Expr, Expr]:
    """The ends as a Law takes them, without the lower one."""
    return (formula("add", low, -1) if draw.family.integer_range else low), high


def _uniform(draw: Draw) -> Draw:
    return replace(draw, family=FAMILIES["Uniform"], args=(FALSE, TRUE))
