"""Other explanations of an outlier.

Where a solved draw has heavy tails, it can explain any value, but so may another such draw: its rival. That is a narrow
mode far out, which no sample of the rival's own distribution meets. So some units propose the rival there, and every
unit is weighted for that mixture (defensive importance sampling, Hesterberg 1995).
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from scm.equations.evaluation import filled, folded, less, total
from scm.equations.evaluation import formula as f
from scm.equations.expressions import Const, Draw, Expr, Law, Lookup, Op, Var, children, variables_in
from scm.equations.families import FAMILIES
from scm.inference.constraints import FALSE, TRUE, Constraint
from scm.inference.workspace import Pin, Workspace

_HEAVY, _BUMP = ("Cauchy", "StudentT"), FAMILIES["Cauchy"]
_USUAL = 0.25, 0.5, 0.75  # values that any standard draw may well have
_NEVER, _SELDOM = -100.0, math.log(0.01)  # A bump is of use where its log mass under the rival lies between these.
_DROP = 20.0  # in log density
_MOST_RIVALS, _MOST_COINS, _DEEPEST = 16, 2, 150
_MOST_BUMPS, _MOVING_COST = 16, 8  # A bump that moves with other noise counts as several.

# The lowest and the highest value of a draw at which a constraint holds.
Inverse = Callable[[Constraint, str], tuple[Expr, Expr] | None]


class Contest(NamedTuple):
    constraint: Constraint
    solved: list[str]
    rivals: list[str]


class _Bump(NamedTuple):
    share: Expr
    centre: Expr
    width: Expr


def contest(space: Workspace, constraint: Constraint, pins: Sequence[Pin]) -> Contest:
    """To be asked before the pins are applied."""
    expr, solved = constraint.expr, [name for name in {pin.name: 0 for pin in pins} if _is_real(space.free[name])]
    others = space.noise(expr).any & ~sum({space.bit(space.free[name]) for name in solved}) if solved else 0
    free = reversed(space.free.items()) if others else ()
    near = [(name, draw) for name, draw in free if others & space.bit(draw) and _is_real(draw)]
    heavy = [name for name, draw in near if draw.family.key in _HEAVY]
    rivals = heavy if len(heavy) > 1 else []  # Two are each other's rivals, whatever was solved for.
    for own in (space.free[name] for name in solved if near and _is_heavy(space, expr, space.free[name])):
        for name, draw in near[: 4 * _MOST_RIVALS]:
            meeting = _meeting(space, expr, space.bit(own) | space.bit(draw))
            rivals += [name] * (_is_heavy(space, meeting, own) and _is_heavy(space, meeting, draw))
    return Contest(constraint, solved, [*dict.fromkeys(rivals)][:_MOST_RIVALS])


def _is_real(draw: Draw) -> bool:
    return not draw.family.integer_range


def _is_heavy(space: Workspace, expr: Expr, draw: Draw) -> bool:
    """By its family, or perhaps through a curve such as exp."""
    bit, pending, seen = space.bit(draw), [expr], set[str]()
    while pending and draw.family.key not in _HEAVY:
        node = pending.pop()
        moving = [part for part in children(node) if space.noise(part).any & bit]
        match node:
            case Var(name):
                pending += [space.equations[name].expr] * (name not in seen and name not in space.free)
                seen.add(name)
            case Op("add" | "neg" | "if") | Lookup():
                pending += moving
            case Op("mul" | "div" as name, parts) if len(moving) == 1 and (name == "mul" or moving[0] is parts[0]):
                pending += moving
            case _:
                return True
    return draw.family.key in _HEAVY


def _meeting(space: Workspace, expr: Expr, bits: int) -> Expr:
    """The least part of the expression through which all this noise passes."""
    while True:
        if isinstance(expr, Var) and expr.name not in space.free:
            expr = space.equations[expr.name].expr
        names = [Var(name) for name in dict.fromkeys(variables_in(expr)) if Var(name) != expr]
        for parts in names, children(expr):
            if len(moving := [part for part in parts if space.noise(part).any & bits]) == 1:
                break
        else:
            return expr
        (expr,) = moving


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
        settings = [dict[str, Expr](zip([ordinary.name, *coins], [Const(usual), *sides])) for usual in _USUAL[::2]]
        (low, high), (other_low, other_high) = (
            [space.named(_with_values(space, end, values)) for end in ends] for values in settings
        )
        centre = space.named(f("mul", 0.5, f("add", low, other_high)))
        spread = f("mul", 2.0, f("abs", less(low, other_low)))
        width = space.named(spread if ends[0] == ends[1] else f("add", spread, f("abs", less(high, low))))
        log_mass = space.named(f("settled", f("add", _log_density(space.free[name], centre), f("log", width))))
        is_far = f("and", f("gt", log_mass, _NEVER), f("lt", log_mass, _SELDOM))
        if is_far != FALSE:
            yield _Bump(space.named(f("if", is_far, share, 0.0)), centre, width)


def _mixed(space: Workspace, name: str, bumps: Sequence[_Bump]) -> Expr:
    """A bump's proposals are dropped where the rival is far less likely than at its centre, and may be faulty."""
    draw, level = space.free[name], space.auxiliary("Uniform", FALSE, TRUE)
    offset, own = space.new(replace(draw, family=_BUMP, args=(FALSE, TRUE))), space.new(_log_density(draw, Var(name)))
    pins, densities, taken, is_kept = list[Pin](), list[Expr](), space.named(FALSE), space.named(TRUE)
    for whole_share, centre, width in bumps:
        share = space.named(f("div", whole_share, len(bumps)))
        before, taken = taken, space.named(f("add", taken, share))
        is_picked = space.named(f("and", f("ge", level, before), f("lt", level, taken)))
        pins.append(Pin(name, is_picked, f("add", centre, f("mul", width, offset)), None))
        is_near = space.named(f("gt", f("settled", own), f("add", _log_density(draw, centre), -_DROP)))
        is_kept = space.named(f("if", is_picked, is_near, is_kept))
        standard = Law("log_density", _BUMP, (FALSE, TRUE, f("div", less(Var(name), centre), width)))
        densities.append(f("if", f("and", share, is_near), f("div", f("mul", share, f("exp", standard)), width), 0.0))
    space.apply(pins)
    rest = space.named(f("log1p", f("neg", taken)))
    excess = less(f("log", total("add", densities)), f("add", rest, own))
    return f("if", is_kept, f("if", taken, f("neg", f("add", rest, f("softplus", excess))), 0.0), -math.inf)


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
    return filled(expr, values)
