"""The one conditioning path: a system and evidence to a system whose units meet the evidence, with their weights."""

import functools
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from scm.equations.declarations import Equation
from scm.equations.evaluation import filled, folded, formula, numbers, total
from scm.equations.expressions import Address, Const, Draw, Expr, Law, Param, Var, rewrite
from scm.equations.operations import IMPOSSIBLE
from scm.equations.ranges import within
from scm.equations.standard import standardized
from scm.equations.system import System
from scm.inference.constraints import FALSE, Constraint, mentioned, observed
from scm.inference.proposals import propose
from scm.inference.rivals import Contest
from scm.inference.solving import inverse, requiring, solve
from scm.inference.workspace import Workspace

WEIGHT, VETO = "\0weight", "\0veto"
_UNBOUNDED = ("Normal", "Laplace", "Logistic", "Cauchy")


@dataclass(frozen=True)
class Conditioned:
    """The variable WEIGHT is the sum of the `log_weights`, or a multiple of IMPOSSIBLE that counts the failures.
    VETO is the same over just those weights that can be 0.

    Evidence on the `unsolved` variables could only be checked, which works if their values have point masses.
    """

    system: System
    log_weights: list[str]
    unsolved: list[str]
    has_density: bool  # false if some evidence determines the value of a continuous variable that is observed too

    def addresses(self, names: Iterable[str] = (WEIGHT,)) -> list[Address]:
        """Of the noise that these variables depend on."""
        equations = self.system.equations
        return sorted({draw.address for name in self.system.ancestors(names) for draw in equations[name].draws})


def is_possible(weight: Expr) -> Expr:
    return formula("gt", weight, IMPOSSIBLE / 2)


def conditioned(
    system: System,
    constraints: Sequence[Constraint],
    names: Iterable[str] = (),
    keeps_finite: bool = False,
    solves_bounds: bool = True,
    unknown_params: Collection[str] = (),
    is_sampled: bool = False,
) -> Conditioned:
    """The result holds `names`, and the variables of the constraints. If it `is_sampled`, outliers get rivals."""
    space, pending = _explicit(system, constraints, names, unknown_params)
    contests: list[Contest] | None = [] if is_sampled else None
    # The value of a continuous variable needs a draw of its own, so it chooses first.
    pending.sort(key=lambda item: item[0].high is not None or not space.noise(item[0].expr).smooth)
    log_weights, unsolved, has_density = [], [], True
    were_smooth = [bool(space.noise(constraint.expr).smooth) for constraint, _ in pending]
    for (constraint, space.subject), was_smooth in zip(pending, were_smooth):
        has_density &= not was_smooth or bool(space.noise(constraint.expr).smooth)
        if constraint.high and not solves_bounds:
            weights, is_unsolved = [requiring(constraint.event(space.ranges))], False
        else:
            weights, is_unsolved = solve(space, constraint, keeps_finite, contests)
        log_weights += [space.new(weight) for weight in weights if weight != FALSE]
        unsolved += [str(space.subject.about)] * is_unsolved
    space.subject = Equation(FALSE, about="the weight of the evidence")
    log_weights += map(space.new, propose(space, contests or [], functools.partial(inverse, space)))
    for name, parts in (WEIGHT, log_weights), (VETO, [w for w in log_weights if _may_rule_out(space, w.name)]):
        settled = space.named(total("add", [formula("settled", part) for part in parts]))
        space.new(formula("if", is_possible(settled), total("add", parts), settled), name)
    for name in space.unsettled if is_sampled else ():
        # This takes fewer rows, and is shared with other worlds.
        if all(map(space.is_untouched, system.equations[name].draws)):
            space.equations[name] = replace(
                space.equations[name], expr=filled(system.equations[name].expr, space.values)
            )
    params = {name: system.params[name] for name in unknown_params}
    return Conditioned(System(space.equations, params), [weight.name for weight in log_weights], unsolved, has_density)


def _may_rule_out(space: Workspace, name: str) -> bool:
    match space.equations[name].expr:
        case Const(value):
            return not math.isfinite(value)
        case Law("log_density", family):
            return family.key not in _UNBOUNDED
    return True


def substituted(system: System, constraints: Sequence[Constraint], names: Iterable[str]) -> System:
    """With the observed values put in, for noise that is known to meet the constraints."""
    return System(_explicit(system, constraints, names, ())[0].equations)


def _explicit(
    system: System, constraints: Sequence[Constraint], names: Iterable[str], unknown_params: Collection[str]
) -> tuple[Workspace, list[tuple[Constraint, Equation]]]:
    """The system with observed variables as constants, and what their equations must then meet."""
    seen, upstream = observed(constraints), system.ancestors(mentioned(constraints))
    informed = {draw.address for name in upstream for draw in system.equations[name].draws}
    space = Workspace()
    values = space.values = numbers(
        {name: value for name, value in system.params.items() if name not in unknown_params}
    )

    def explicit(node: Expr) -> Expr:
        if isinstance(node, Var | Param):
            return values.get(node.name, node)
        if isinstance(node, Draw) and node.address in informed:
            return standardized(node, space.variable_of)
        return folded(node)

    pending: list[tuple[Constraint, Equation]] = []
    affected, twins = set(upstream), dict[tuple[Expr, object], str]()
    for name in system.ancestors([*names, *upstream]):
        equation = system.equations[name]
        space.subject = Equation(FALSE, place=equation.place, about=name)
        expr = rewrite(equation.expr, explicit)
        # A twin whose parents are unchanged is the variable itself, not just equal to it but for rounding.
        twin = twins.setdefault((expr, equation.states), name) if equation.draws or equation.parents else name
        if twin != name and name not in seen:
            expr = values[name] = values.get(twin, Var(twin))
        if name in seen:
            pending.append((replace(seen[name], expr=expr), space.subject))
            expr = values[name] = _typed(seen[name].low, system.ranges[name] is not None)
        elif isinstance(expr, Const) and _is_sound(expr, equation):
            values[name] = expr
        elif equation.draws and twin == name:
            space.unsettled.append(name)
        if not affected.isdisjoint(equation.parents) or any(draw.address in informed for draw in equation.draws):
            affected.add(name)
        space.define(
            name, Equation(expr, equation.states, equation.latent, equation.place, name if name in affected else None)
        )
    order = {name: at for at, name in enumerate(space.equations)}
    others = [c for c in constraints if not (isinstance(c.expr, Var) and seen.get(c.expr.name) is c)]
    for constraint in sorted(
        others, key=lambda c: (c.high is not None, max(map(order.__getitem__, mentioned([c])), default=0))
    ):
        subject = Equation(FALSE, about=constraint.expr.name if isinstance(constraint.expr, Var) else "the condition")
        pending.append((replace(constraint, expr=rewrite(constraint.expr, explicit)), subject))
    return space, pending


def _typed(value: Expr, is_whole: bool) -> Expr:
    if not isinstance(value, Const):
        return value
    return Const(
        int(value.value) if is_whole and value.value % 1 == 0 and abs(value.value) < 2**53 else float(value.value)
    )


def _is_sound(constant: Const, equation: Equation) -> bool:
    value = constant.value
    return (
        within((value, value), 0, len(equation.states) - 1) and value % 1 == 0
        if equation.states
        else abs(value) < 2**53
    )
