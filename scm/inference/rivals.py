"""Finds the draws that compete with a solved one to explain the evidence.

A draw with heavy tails can explain any outlier, but so may another such draw: its rival. That is a narrow mode far out,
which no sample of the rival's own distribution meets. Where the solved draw's density has a pole, the weights have one
too, and any draw that could bring it there is a rival.
"""

from collections.abc import Sequence
from typing import NamedTuple

from scm.equations.evaluation import formula as f
from scm.equations.expressions import Draw, Expr, Lookup, Op, Var, children, variables_in
from scm.inference.constraints import FALSE, TRUE, Constraint
from scm.inference.workspace import Pin, Workspace

_HEAVY, _MOST_RIVALS = ("Cauchy", "StudentT"), 16


class Pole(NamedTuple):
    """The solved draw's value there. Its mass within a distance d goes as d to this power."""

    place: float
    power: Expr
    low_draw: float | None = None  # if it takes a curve to make this a pole


class Contest(NamedTuple):
    constraint: Constraint
    solved: list[str]
    rivals: list[str]
    poles: list[Pole]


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
    poles = _poles(space, expr, space.free[solved[0]]) if near and constraint.high is None else []
    return Contest(
        constraint, solved, [*dict.fromkeys(rivals)][:_MOST_RIVALS] or [near[0][0] for _ in poles[:1]], poles
    )


def _poles(space: Workspace, expr: Expr, draw: Draw) -> list[Pole]:
    if (key := draw.family.key) in ("Gamma", "Beta"):
        shapes = enumerate(draw.args[: 1 + (key == "Beta")])
        return [Pole(float(place), shape) for place, shape in shapes if f("lt", shape, 1) != FALSE]
    pole = {"Normal": Pole(-40.0, TRUE, -3.0), "Exponential": Pole(1e-300, TRUE, 0.002)}.get(key)
    return [pole] if pole and _is_heavy(space, expr, draw) else []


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
