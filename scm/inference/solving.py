"""Solves one constraint for a draw, by undoing the operations between them.

The draw then takes the value, or keeps to the interval, that the constraint leaves it. The unit's weight is the
density or the probability of that, with the Jacobian. What cannot be solved weighs 1 or 0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from scm.equations.evaluation import folded, less, total
from scm.equations.evaluation import formula as f
from scm.equations.expressions import Const, Expr, Law, Lookup, Op, Var, entries_of, lookup, walk
from scm.equations.ranges import range_of, within
from scm.inference import monotone, rivals, roots
from scm.inference.constraints import FALSE, HIGHEST, LOWEST, TINY, TRUE, Constraint, equality
from scm.inference.terms import Terms
from scm.inference.workspace import Pin, Workspace, bounds_of

_DEEPEST = 80
_ROUNDINGS = {"floor": (0, 1), "ceil": (-1, 0), "round": (-0.5, 0.5)}


@dataclass(frozen=True)
class Goal:
    """The bounds that a part of the constraint must keep, and the noise that they depend on, which is `frozen`.

    Bounds are exact until arithmetic on real numbers has rounded them. Only exact ones can be put to a count.
    """

    low: Expr
    high: Expr | None
    frozen: int = 0
    is_exact: bool = True
    depth: int = 0


@dataclass
class Solution:
    """`atom` says whether the value may have a probability of its own, or is None if that cannot be told.

    `dense` says whether a unit's weight is a density. Where both hold, the unit is outweighed.
    """

    log_weights: list[Expr]
    pins: list[Pin] = field(default_factory=list)
    atom: Expr | None = FALSE
    dense: Expr = FALSE


def requiring(event: Expr) -> Expr:
    return f("if", event, 0.0, -math.inf)


def solve(
    space: Workspace, constraint: Constraint, keeps_finite: bool, contests: list[rivals.Contest] | None
) -> tuple[list[Expr], bool]:
    """Pins draws in `space`. Returns the log weights, and whether the value of a continuous variable went unsolved.

    With `keeps_finite`, it leaves alone the draws that a sum over their values handles better. It adds to `contests`.
    """
    expr, goal = constraint.expr, Goal(constraint.low, constraint.high)
    needs_density = goal.high is None and bool(space.noise(expr).smooth)
    tests_a_value = any(isinstance(n, Op) and n.name == "eq" and space.noise(*n.args).smooth for n in walk(expr))
    for is_numerical in (False, True)[: 1 + needs_density]:
        found = _Solver(space, keeps_finite, is_numerical).solution(expr, goal)
        if found and (found.dense == FALSE or found.atom is not None):
            if contests is not None:
                contests.append(rivals.contest(space, constraint, found.pins))
            space.apply(found.pins)
            is_outweighed = FALSE if FALSE in (found.dense, found.atom) else f("and", found.dense, found.atom)  # type: ignore[arg-type]
            return [*found.log_weights, requiring(f("not", is_outweighed))], tests_a_value and not found.pins
    return [requiring(constraint.event(space.ranges))], needs_density


def inverse(space: Workspace, constraint: Constraint, name: str) -> tuple[Expr, Expr] | None:
    """The ends between which the free draw `name` meets the constraint. Nothing is pinned."""
    bit = space.bit(space.free[name])
    for is_numerical in False, True:
        found = _Solver(space, False, is_numerical).solution(
            constraint.expr, Goal(constraint.low, constraint.high, ~bit)
        )
        if pins := [pin for pin in (found.pins if found else ()) if pin.name == name]:
            low, high = pins[0].low, pins[0].high or pins[0].low
            for pin in pins[1:]:
                low, high = f("if", pin.when, pin.low, low), f("if", pin.when, pin.high or pin.low, high)
            return None if space.noise(low, high).any & bit else (low, high)
    return None


class _Solver:
    def __init__(self, space: Workspace, keeps_finite: bool, is_numerical: bool) -> None:
        self._space, self._keeps_finite, self._is_numerical = space, keeps_finite, is_numerical
        self._terms = Terms(space)

    def solution(self, expr: Expr, goal: Goal) -> Solution | None:
        """None only for the value of a continuous expression that cannot be solved."""
        space, goal = self._space, replace(goal, depth=goal.depth + 1)
        noise = space.noise(expr)
        if goal.high is not None and goal.is_exact and range_of(expr, space.ranges):
            goal = replace(goal, low=f("ceil", goal.low), high=f("floor", goal.high))
        found = self._undone(expr, goal) if noise.any & ~goal.frozen and goal.depth < _DEEPEST else None
        if goal.high is None and noise.smooth:
            return found or (self._by_bisection(expr, goal) if self._is_numerical else None)
        if not found or (not found.pins and goal.high is None):
            found = Solution([requiring(Constraint(expr, goal.low, goal.high).event(space.ranges))], atom=None)
        return found if goal.high else replace(found, atom=self._may_equal(expr, goal.low))

    def _undone(self, expr: Expr, goal: Goal) -> Solution | None:
        space = self._space
        match expr:
            case Var(name):
                return (
                    self._pinned(name, goal) if name in space.free else self.solution(space.equations[name].expr, goal)
                )
            case Lookup(entries, indices) if entries.dtype == object:
                return self._table(expr, [space.named(index) for index in indices], goal)
            case Op("add" | "mul" as name, parts):
                return self._sum_or_product(name, parts, goal) or self._collected(expr, goal)
            case Op("neg", (inner,)):
                low, high = (goal.low, None) if goal.high is None else (goal.high, f("neg", goal.low))
                return self.solution(inner, replace(goal, low=f("neg", low), high=high))
            case Op("if", (condition, then, otherwise)):
                return self._conditional(condition, then, otherwise, goal)
            case Op(_, (inner, *_)) if function := monotone.rising(expr):
                return self._through(function, inner, goal)
            case Op() if simpler := monotone.reduced(expr):
                return self.solution(simpler, goal)
            case Op() if goal.high is None:
                return self._at_point(expr, goal)
        return None

    def _pinned(self, name: str, goal: Goal) -> Solution | None:
        space, draw = self._space, self._space.free[name]
        if space.bit(draw) & (goal.frozen | space.noise(*draw.args).any):
            return None
        if draw.family.integer_range:
            is_summed = space.is_shared(draw) or (goal.high and within(space.ranges[name], -1e4, 1e4))
            if not goal.is_exact or (self._keeps_finite and is_summed):
                return None
        low, high = space.named(goal.low), goal.high and space.named(goal.high)
        if high is None:
            weight = folded(Law("log_density", draw.family, (*draw.args, low)))
        else:
            weight = folded(Law("log_mass", draw.family, (*draw.args, *bounds_of(draw, low, high))))
        return Solution(
            [weight], [Pin(name, TRUE, low, high)], dense=Const(int(not high and not draw.family.integer_range))
        )

    def _sum_or_product(self, name: str, parts: Sequence[Expr], goal: Goal) -> Solution | None:
        space = self._space
        is_whole = range_of(Op(name, tuple(parts)), space.ranges) is not None
        is_smooth = bool(space.noise(*parts).smooth)
        for at in self._terms.candidates(name, parts, goal.frozen, is_smooth):
            rest = space.named(total(name, [*parts[:at], *parts[at + 1 :]]))
            noise = space.noise(rest).any
            inner = replace(goal, frozen=goal.frozen | noise, is_exact=goal.is_exact and is_whole and name == "add")
            if name == "mul":
                found = self._scaled(parts[at], rest, inner)
            else:
                found = self.solution(
                    parts[at], replace(inner, low=less(goal.low, rest), high=goal.high and less(goal.high, rest))
                )
            # A point mass that another noise spreads out is none: that other noise must be solved for.
            if found and found.pins and not (is_smooth and goal.high is None and noise and found.atom is None):
                return found
        return None

    def _scaled(self, part: Expr, factor: Expr, goal: Goal) -> Solution | None:
        space = self._space
        if self._terms.may_vanish(factor):
            test = space.named(f("eq", factor, 0))
            zero = self.solution(Const(0.0), goal)
            return self._joined([(test, zero), (f("not", test), self._divided(part, factor, goal))])
        return self._divided(part, factor, goal)

    def _divided(self, part: Expr, factor: Expr, goal: Goal) -> Solution | None:
        factor = self._space.named(f("nonzero", factor))
        low, high = f("div", goal.low, factor), goal.high and f("div", goal.high, factor)
        if high:
            low, high = f("min", low, high), f("max", low, high)
        return _with_slope(self.solution(part, replace(goal, low=low, high=high)), f("neg", f("log", f("abs", factor))))

    def _collected(self, expr: Expr, goal: Goal) -> Solution | None:
        """For a draw that enters more than once."""
        for name, intercept, slope in self._terms.as_lines(expr, goal.frozen):
            if found := self._sum_or_product("add", [intercept, Op("mul", (slope, Var(name)))], goal):
                return found
        return None

    def _through(self, function: monotone.Rising, inner: Expr, goal: Goal) -> Solution | None:
        goal = replace(goal, is_exact=False)
        if not self._space.noise(inner).smooth:
            return None
        if goal.high:
            low, high = (
                function.inverse(self._space.named(f("clip", end, function.low, function.high)))
                for end in (goal.low, goal.high)
            )
            found = self.solution(inner, replace(goal, low=low, high=high))
            return found if found and found.atom == FALSE else None
        value = self._space.named(goal.low)
        found = _with_slope(self.solution(inner, replace(goal, low=function.inverse(value))), function.log_slope(value))
        if found:
            ends = [(name, end) for name, end in (("gt", function.low), ("lt", function.high)) if math.isfinite(end)]
            found.log_weights += [requiring(f(name, value, end)) for name, end in ends]
        return found

    def _at_point(self, expr: Op, goal: Goal) -> Solution | None:
        space, value, first = self._space, self._space.named(goal.low), expr.args[0]
        if expr.name == "div":
            found = self.solution(expr.args[1], replace(goal, low=f("div", 1, value), is_exact=False))
            return _with_slope(found, f("mul", -2, f("log", f("abs", value))))
        if not goal.is_exact:
            return None
        if expr.name in ("gt", "ge"):
            gap = less(first, expr.args[1])
            least, most = (TINY, 0.0) if expr.name == "gt" else (0.0, -TINY)
            ends = f("if", value, least, LOWEST), f("if", value, HIGHEST, most)
            found, is_possible = (
                self.solution(gap, replace(goal, low=ends[0], high=ends[1])),
                f("eq", value, f("ne", value, 0)),
            )
        elif expr.name in _ROUNDINGS and space.noise(first).smooth:
            low, high = (f("add", value, end) for end in _ROUNDINGS[expr.name])
            found, is_possible = (
                self.solution(first, replace(goal, low=low, high=high)),
                f("eq", value, f("floor", value)),
            )
            found = found if found and found.atom == FALSE else None
        elif expr.name == "match":
            number = folded(lookup(expr.args[1:], (len(expr.args) - 1,), [value]))
            found, is_possible = self.solution(first, replace(goal, low=number)), TRUE
        elif expr.name == "not" and range_of(first, space.ranges) == (0, 1):
            found, is_possible = self.solution(first, replace(goal, low=less(TRUE, value))), TRUE
        else:
            return None
        return found and replace(found, log_weights=[*found.log_weights, requiring(is_possible)])

    def _conditional(self, condition: Expr, then: Expr, otherwise: Expr, goal: Goal) -> Solution | None:
        space = self._space
        test = space.named(condition if range_of(condition, space.ranges) == (0, 1) else f("ne", condition, 0))
        cases = [(test, then), (f("not", test), otherwise)]
        found = self._cases(cases, replace(goal, frozen=goal.frozen | space.noise(test).any))
        if found or goal.high or not space.noise(then, otherwise).smooth:
            return found
        return self._guessed(cases, goal)

    def _table(self, table: Lookup, indices: Sequence[Expr], goal: Goal) -> Solution | None:
        tests = [total("and", [f("eq", i, k) for i, k in zip(indices, at)]) for at in np.ndindex(table.entries.shape)]
        frozen = goal.frozen | self._space.noise(*indices).any
        found = self._cases(list(zip(map(self._space.named, tests), entries_of(table))), replace(goal, frozen=frozen))
        in_range = Lookup(np.zeros(table.entries.shape), tuple(indices))
        return found and replace(found, log_weights=[*found.log_weights, in_range])

    def _cases(self, cases: Sequence[tuple[Expr, Expr]], goal: Goal) -> Solution | None:
        solved = []
        # The branch with the fewest draws to choose from goes first.
        for test, expr in sorted(cases, key=lambda case: self._space.noise(case[1]).smooth.bit_count()):
            solved.append((test, found := self.solution(expr, goal)))
            if not found:
                return None
            goal = self._after(found, goal)
        return self._joined(solved)

    def _after(self, found: Solution, goal: Goal) -> Goal:
        """A later branch may not pin what this one's pins depend on: the equations would form a cycle."""
        sources = [
            part
            for pin in found.pins
            for part in (pin.when, pin.low, pin.high, *self._space.free[pin.name].args)
            if part
        ]
        return replace(goal, frozen=goal.frozen | self._space.noise(*sources).any)

    def _guessed(self, cases: Sequence[tuple[Expr, Expr]], goal: Goal) -> Solution | None:
        """For a test that the solved draw itself decides: pick a branch first, and then require its test."""
        space = self._space
        (test, flat), (other_test, other) = sorted(cases, key=lambda case: bool(space.noise(case[1]).smooth))
        is_censored = not space.noise(flat).any
        pick = self._may_equal(flat, goal.low) if is_censored else space.auxiliary("Bernoulli", Const(0.5))
        if pick is None:
            return None
        pick = space.named(pick)
        first = (
            self.solution(test, Goal(TRUE, None, goal.frozen, True, goal.depth))
            if is_censored
            else self.solution(flat, goal)
        )
        second = first and self.solution(other, self._after(first, goal))
        if not first or not second:
            return None
        if is_censored:
            first.atom = TRUE
        else:
            first.log_weights += [Const(math.log(2)), requiring(test)]
            second.log_weights.append(Const(math.log(2)))
        second.log_weights.append(self._once_pinned(other_test, other, goal.low))
        return self._joined([(pick, first), (f("not", pick), second)])

    def _once_pinned(self, test: Expr, expr: Expr, value: Expr) -> Expr:
        """The weight of a test, with the value put in for `expr`, so that it need not read the draw."""
        return requiring(self._terms.substituted(test, expr, value))

    def _joined(self, solved: Sequence[tuple[Expr, Solution | None]]) -> Solution | None:
        joined, atoms, denses = Solution([]), list[Expr | None](), []
        for test, found in solved:
            if not found:
                return None
            if test == FALSE:
                continue
            joined.log_weights += [f("if", test, weight, 0.0) for weight in found.log_weights if weight != FALSE]
            joined.pins += [pin._replace(when=self._space.named(_both(test, pin.when))) for pin in found.pins]
            atoms.append(found.atom and (found.atom if self._space.noise(test).any else _both(test, found.atom)))
            denses.append(_both(test, found.dense))
        joined.atom = None if None in atoms else total("or", atoms)  # type: ignore[arg-type]
        joined.dense = TRUE if all(found and found.dense == TRUE for _, found in solved) else total("or", denses)
        pins = [found.pins[0] for _, found in solved if found and len(found.pins) == 1]
        if len(pins) == len(solved) == 2 and all(
            p.name == pins[0].name and p.when == TRUE and not p.high for p in pins
        ):
            joined.pins = [pins[0]._replace(low=self._space.named(f("if", solved[0][0], pins[0].low, pins[1].low)))]
        return joined

    def _by_bisection(self, expr: Expr, goal: Goal) -> Solution | None:
        for name in self._terms.movers(expr, goal.frozen):
            found = roots.root(self._space, expr, name, goal.low)
            if found and (pinned := self._pinned(name, replace(goal, low=found[0]))):
                return _with_slope(pinned, f("neg", found[1](pinned.pins[0].low)))
        return None

    def _may_equal(self, expr: Expr, value: Expr) -> Expr | None:
        space = self._space
        if space.noise(value).any:
            return None
        if not space.noise(expr).any:
            return equality(expr, value, space.ranges)
        if bounds := range_of(expr, space.ranges):
            return total(
                "and", [f("eq", value, f("floor", value)), Constraint(value, *map(Const, bounds)).event(space.ranges)]
            )
        match expr:
            case Var(name) if isinstance(inner := space.equations[name].expr, Lookup | Op):
                return self._may_equal(inner, value)
            case Op("if", (_, *options)):
                found = [self._may_equal(option, value) for option in options]
            case Lookup(entries) if entries.size <= 64:
                found = [self._may_equal(option, value) for option in entries_of(expr)]
            case _:
                return None
        return None if None in found else total("or", found)  # type: ignore[arg-type]


def _both(first: Expr, second: Expr) -> Expr:
    return FALSE if FALSE in (first, second) else total("and", [first, second])


def _with_slope(found: Solution | None, log_slope: Expr) -> Solution | None:
    return found and replace(found, log_weights=[*found.log_weights, f("if", found.dense, log_slope, 0.0)])
