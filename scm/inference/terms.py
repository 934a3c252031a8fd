"""What the solver asks about the parts of an expression: which to solve for, and whether it is a line in a draw."""

import math
from collections.abc import Iterator, Sequence

from scm.equations.evaluation import folded, formula, total
from scm.equations.expressions import Column, Const, Expr, Lookup, Op, Var, entries_of, rewrite, variables_in
from scm.equations.operations import ROUNDING
from scm.equations.ranges import range_of
from scm.inference.constraints import FALSE, TRUE
from scm.inference.workspace import Workspace

_TRIED, _DEEPEST = 8, 120


class Terms:
    def __init__(self, space: Workspace) -> None:
        self._space = space

    def candidates(self, operation: str, parts: Sequence[Expr], frozen: int, is_smooth: bool) -> list[int]:
        """The places of the parts that have a noise to themselves, the most promising first.

        That is the equation's own noise, unless a parent's is far wider: a precise measurement then pins what it
        measures, and the weights stay even.
        """
        noises, seen = [self._space.noise(part) for part in parts], 0
        for noise in noises:
            frozen, seen = frozen | (seen & noise.any), seen | noise.any
        places = [at for at, noise in enumerate(noises) if (noise.smooth if is_smooth else noise.any) & ~frozen]

        def promise(at: int) -> float:
            width = self._width(parts[at], 12) if operation == "add" else 0
            is_own = any(name in self._space.free for name in variables_in(parts[at]))
            return 2 * (width or math.inf) if is_own else width

        return places if len(places) < 2 else sorted(places, key=promise)[::-1][:_TRIED]

    def _width(self, expr: Expr, depth: int) -> float:
        """The largest constant factor on a free draw nearby, or 0."""
        match expr:
            case Var(name) if name in self._space.free:
                return float(not self._space.free[name].family.integer_range)
            case Var(name) if depth > 0:
                return self._width(self._space.equations[name].expr, depth - 4)
            case Op("add" | "neg", parts):
                return max(self._width(part, depth) for part in parts)
            case Op("mul", parts) if len(others := [part for part in parts if not isinstance(part, Const)]) == 1:
                return abs(math.prod(p.value for p in parts if isinstance(p, Const))) * self._width(others[0], depth)
        return 0

    def may_vanish(self, expr: Expr, depth: int = 3) -> bool:
        """Whether it is plain to see that the expression is 0 with a probability of its own."""
        match expr:
            case Const(value):
                return value == 0
            case Column():
                return expr.has_zero
            case _ if bounds := range_of(expr, self._space.ranges):
                return bounds[0] <= 0 <= bounds[1]
            case Var(name):
                return depth > 0 and self.may_vanish(self._space.equations[name].expr, depth - 1)
            case Op("relu"):
                return True
            case Op("if", (_, *parts)) | Op("mul" | "neg" | "abs" | "sqrt" | "min" | "max" | "clip", (*parts,)):
                return any(self.may_vanish(part, depth) for part in parts)
            case Lookup():
                return any(self.may_vanish(entry, depth) for entry in entries_of(expr))
        return False

    def substituted(self, test: Expr, old: Expr, new: Expr) -> Expr:
        def change(node: Expr) -> Expr:
            if node == old:
                return new
            is_part = isinstance(node, Var) and node.name[0] == "\0" and node.name not in self._space.free
            if is_part and range_of(node, self._space.ranges) == (0, 1):
                return rewrite(self._space.equations[node.name].expr, lambda n: new if n == old else folded(n))  # type: ignore[union-attr]
            return folded(node)

        return rewrite(test, change)

    def movers(self, expr: Expr, frozen: int) -> list[str]:
        """The latest free continuous draws that move the expression."""
        bits = self._space.noise(expr).smooth & ~frozen
        return [name for name, draw in reversed(self._space.free.items()) if self._space.bit(draw) & bits][:_TRIED]

    def as_lines(self, expr: Expr, frozen: int) -> Iterator[tuple[str, Expr, Expr]]:
        """Free continuous draws in which the expression is linear, each with the intercept and the slope."""
        space = self._space
        for name in self.movers(expr, frozen):
            try:
                intercept, slope = self._line(expr, name, {}, 0)
            except LookupError:
                continue
            if slope != FALSE:
                yield name, space.named(intercept), space.named(slope)

    def _line(self, expr: Expr, name: str, known: dict[str, tuple[Expr, Expr]], depth: int) -> tuple[Expr, Expr]:
        space, bit = self._space, self._space.bit(self._space.free[name])
        if not space.noise(expr).any & bit:
            return expr, FALSE

        def line(part: Expr) -> tuple[Expr, Expr]:
            return self._line(part, name, known, depth + 1)

        match expr:
            case _ if depth > _DEEPEST:
                pass
            case Var(other):
                if other != name and other not in known:
                    intercept, slope = line(space.equations[other].expr)
                    known[other] = space.named(intercept), space.named(slope)
                return known.get(other, (FALSE, TRUE))
            case Op("add", parts):
                intercepts, slopes = zip(*map(line, parts))
                slope = total("add", slopes)
                cancels = isinstance(slope, Const) and abs(slope.value) < ROUNDING * max(abs(s.value) for s in slopes)
                return total("add", intercepts), FALSE if cancels else slope
            case Op("neg", (part,)):
                return line(Op("mul", (Const(-1), part)))
            case Op("mul" | "div" as operation, parts):
                moving = [at for at, part in enumerate(parts) if space.noise(part).any & bit]
                if moving == [0] or (operation == "mul" and len(moving) == 1):
                    (at,) = moving
                    intercept, slope = (formula(operation, *parts[:at], p, *parts[at + 1 :]) for p in line(parts[at]))
                    return intercept, slope
        raise LookupError
