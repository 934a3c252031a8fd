"""Some units propose a rival in a bump about the value that would explain the evidence.

Every unit is weighted for that mixture (defensive importance sampling, Hesterberg 1995).
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from scm.equations.evaluation import filled, folded, less, total
from scm.equations.evaluation import formula as f
from scm.equations.expressions import Const, Draw, Expr, Law, Var, rewrite, variables_in
from scm.equations.families import FAMILIES
from scm.inference.constraints import FALSE, TRUE, Constraint
from scm.inference.rivals import Contest
from scm.inference.workspace import Pin, Workspace

_BUMP = FAMILIES["Cauchy"]
_USUAL = 0.25, 0.5, 0.75  # values that any standard draw may well have
_NEVER, _SELDOM = -100.0, math.log(0.01)  # A bump is of use where its log mass under the rival lies between these.
_DROP = 20.0  # in log density
_STEEP = 1e-3  # A curve makes a pole if a low draw is this near to the lowest, in the rival's units.
_SCALES, _RESOLVED = 4.0, 1e-11  # of the log distance from a pole; and the least distance, against its place
_MOST_COINS, _DEEPEST = 2, 150
_MOST_BUMPS, _MOVING_COST = 16, 8  # A bump that moves with other noise counts as several.

# The lowest and the highest value of a draw at which a constraint holds.
Inverse = Callable[[Constraint, str], tuple[Expr, Expr] | None]


class _Bump(NamedTuple):
    share: Expr
    centre: Expr
    width: Expr
    power: Expr | None  # at a pole


def propose(space: Workspace, contests: Sequence[Contest], inverse: Inverse) -> list[Expr]:
    """Gives the rivals that are still free their mixtures, and returns the log weights for those."""
    waiting = {name: Const(_USUAL[1]) for each in contests for name in each.rivals if name in space.free}
    log_weights = []
    for name in list(waiting):
        # A bump may follow the rivals before it, but not those after it, which follow it.
        del waiting[name]
        bumps, cost = list[_Bump](), 0
        for each in (each for each in contests if name in each.rivals and cost < _MOST_BUMPS):
            with contextlib.suppress(LookupError):
                bumps += _bumps(space, each, name, waiting, inverse)
            cost = sum(_MOVING_COST if space.noise(bump.centre).any else 1 for bump in bumps)
        if bumps:
            log_weights.append(_mixed(space, name, bumps))
    return log_weights


def _bumps(
    space: Workspace, each: Contest, name: str, waiting: Mapping[str, Expr], inverse: Inverse
) -> Iterator[_Bump]:
    """Where the rival stands if the solved draws are ordinary."""
    ordinary, first = space.new(Const(_USUAL[1])), len(space.equations)
    expr = _with_values(space, each.constraint.expr, {**waiting, **dict.fromkeys(each.solved, ordinary)})
    if not (ends := inverse(replace(each.constraint, expr=expr), name)):
        return
    # Where there are several roots, as for abs, the solver tosses coins. The mixture must have them all.
    added = itertools.islice(reversed(space.equations.items()), len(space.equations) - first)
    coins = [coin for coin, equation in added if isinstance(equation.expr, Draw)][:_MOST_COINS]
    share = 1 / (2 + sum(rival in waiting for rival in each.rivals))
    for sides in itertools.product((FALSE, TRUE), repeat=len(coins)):

        def at(value: float, sides: Sequence[Expr] = sides) -> list[Expr]:
            values = dict[str, Expr](zip([ordinary.name, *coins], [Const(value), *sides]))
            return [space.named(_with_values(space, end, values)) for end in ends]

        (low, high), (other_low, other_high) = at(_USUAL[0]), at(_USUAL[2])
        centre = space.named(f("mul", 0.5, f("add", low, other_high)))
        spread = f("mul", 2.0, f("abs", less(low, other_low)))
        width = space.named(spread if ends[0] == ends[1] else f("add", spread, f("abs", less(high, low))))
        is_far = f("lt", f("settled", _log_mass(space, name, centre, width)), _SELDOM)
        found: list[tuple[Expr, Expr, Expr, Expr | None]] = [(is_far, centre, width, None)]
        for place, power, low_draw in each.poles if name == each.rivals[-1] else ():
            pole, test = at(place)[0], f("lt", power, 1)
            if low_draw is not None:
                test = f("lt", f("settled", f("log", f("abs", less(at(low_draw)[0], pole)))), math.log(_STEEP))
            found.append((test, pole, Const(2.0), power))
        for test, centre, width, exponent in found:
            is_possible = f("gt", f("settled", f("add", _log_mass(space, name, centre, width), -_NEVER)), 0)
            if (is_of_use := f("and", test, is_possible)) != FALSE:
                yield _Bump(space.named(f("if", is_of_use, share, 0.0)), centre, width, exponent)


def _log_mass(space: Workspace, name: str, centre: Expr, width: Expr) -> Expr:
    """About what the rival's own distribution gives to a bump. It is NaN where there is no solution."""
    return f("add", _log_density(space.free[name], centre), f("log", width))


def _mixed(space: Workspace, name: str, bumps: Sequence[_Bump]) -> Expr:
    """A bump's proposals are dropped where the rival is far less likely than at its centre, and may be faulty."""
    draw, level = space.free[name], space.auxiliary("Uniform", FALSE, TRUE)
    offset, own = space.new(replace(draw, family=_BUMP, args=(FALSE, TRUE))), space.new(_log_density(draw, Var(name)))
    pins, densities, taken, is_kept = list[Pin](), list[Expr](), space.named(FALSE), space.named(TRUE)
    for bump in bumps:
        share = space.named(f("div", bump.share, len(bumps)))
        before, taken = taken, space.named(f("add", taken, share))
        is_picked = space.named(f("and", f("ge", level, before), f("lt", level, taken)))
        step, density = (_about_a_pole if bump.power else _about_a_mode)(bump, offset, less(Var(name), bump.centre))
        pins.append(Pin(name, is_picked, f("add", bump.centre, step), None))
        least = f("settled", f("add", _log_density(draw, bump.centre), -_DROP))
        is_near = space.named(f("gt", f("settled", own), least))
        is_kept = space.named(f("if", is_picked, is_near, is_kept))
        densities.append(f("if", f("and", share, is_near), f("mul", share, density), 0.0))
    space.apply(pins)
    rest = space.named(f("log1p", f("neg", taken)))
    excess = less(f("log", total("add", densities)), f("add", rest, own))
    return f("if", is_kept, f("if", taken, f("neg", f("add", rest, f("softplus", excess))), 0.0), -math.inf)


def _about_a_mode(bump: _Bump, offset: Expr, distance: Expr) -> tuple[Expr, Expr]:
    """The step from the centre for a Cauchy offset, and the density of such steps at a distance."""
    return f("mul", bump.width, offset), f("div", _cauchy(f("div", distance, bump.width)), bump.width)


def _about_a_pole(bump: _Bump, offset: Expr, distance: Expr) -> tuple[Expr, Expr]:
    """Here the log of the step is Cauchy. Steps too short to resolve go to one point, which has all their mass."""
    least, gap = f("max", f("mul", _RESOLVED, f("abs", bump.centre)), 1e-290), f("abs", distance)
    offset_at = lambda gap: f("div", f("log", f("div", bump.width, gap)), _SCALES)
    length = f("mul", bump.width, f("exp", f("mul", -_SCALES, f("abs", offset))))
    step = f("mul", f("sign", offset), f("if", f("lt", length, least), f("mul", 0.5, least), length))
    assert bump.power
    lump = f("div", f("mul", 0.5, least, f("pow", 2.0, bump.power)), bump.power)  # its mass over its density
    inner = f("div", f("atan", f("div", 1.0, offset_at(least))), f("mul", math.pi, lump))
    outer = f("if", f("lt", gap, bump.width), f("div", _cauchy(offset_at(gap)), f("mul", _SCALES, gap)), 0.0)
    return step, f("if", f("lt", gap, least), inner, outer)


def _cauchy(at: Expr) -> Expr:
    return f("exp", Law("log_density", _BUMP, (FALSE, TRUE, at)))


def _log_density(draw: Draw, at: Expr) -> Expr:
    return folded(Law("log_density", draw.family, (*draw.args, at)))


def _with_values(space: Workspace, expr: Expr, values: dict[str, Expr], depth: int = 0) -> Expr:
    """With these draws set. What lies between them and the expression is copied, and added to `values`."""
    if depth > _DEEPEST:
        raise LookupError
    for name in variables_in(expr):
        if name not in values:
            old = space.equations[name].expr
            new = old if name in space.free else _with_values(space, old, values, depth + 1)
            values[name] = Var(name) if new == old else space.named(new)
    return filled(rewrite(expr, _unchecked), values)


def _unchecked(node: Expr) -> Expr:
    """A proposal need not check arguments, and bisection could not see through that."""
    return Const(1.0) if isinstance(node, Law) and node.function == "valid" else node
