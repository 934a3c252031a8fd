"""Several submodels of one model as a single system, on shared noise."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from scm.equations.declarations import Declaration
from scm.equations.expressions import Address, Const, Draw, Expr, Param, Var, rewrite
from scm.equations.system import System
from scm.errors import listing


class Worlds:
    """Gathers what expressions need of each submodel. A variable that is the same in two of them is kept once."""

    def __init__(self, actual: System) -> None:
        self._actual = actual
        self.equations = dict(actual.equations)
        self._copies: dict[tuple[str, Expr], str] = {}

    @property
    def system(self) -> System:
        return System(self.equations, self._actual.params, (), self._actual.schema) if self._copies else self._actual

    def enter(
        self, submodel: System, label: str, names: Iterable[str], borrowed: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Add these variables of a submodel and their ancestors. Returns the new name of each that differs.

        The submodel's variables in `borrowed` stand for variables that are here already.
        """
        renamed = dict(borrowed or {})
        if submodel is self._actual:
            return renamed
        params = {name: value for name, value in submodel.params.items() if value != self._actual.params.get(name)}
        for name in submodel.ancestors(names):
            equation, actual = submodel.equations[name], self._actual.equations.get(name)
            if name in renamed:
                continue
            expr = equation.expr
            if params or not renamed.keys().isdisjoint(equation.parents):
                expr = rename(expr, renamed, params)
            if actual and (expr is actual.expr or expr == actual.expr):
                continue
            if (name, expr) not in self._copies:
                copy = self._actual.fresh(f"{name}{{{label}}}", self.equations)
                self._copies[name, expr] = copy
                self.equations[copy] = replace(equation, expr=expr)
            renamed[name] = self._copies[name, expr]
        return renamed


def merged(parts: Sequence[tuple[System, str, Sequence[str]]]) -> tuple[System, list[str], list[list[int]]]:
    """From submodels with their labels and variables: one system, its distinct variables, and each part's places."""
    worlds, lines, places = Worlds(parts[0][0]), dict[str, int](), []
    for system, label, names in parts:
        renamed = worlds.enter(system, label, names)
        places.append([lines.setdefault(renamed.get(name, name), len(lines)) for name in names])
    return worlds.system, list(lines), places


def potential_outcomes(
    system: System, x: str, y: str, settings: Iterable[tuple[object, Declaration]]
) -> tuple[System, list[str]]:
    """The system with a copy of y under each labelled setting of x, and the copies' names."""
    arms = [(system.do({x: change}), f"{x}={label}", [y]) for label, change in settings]
    joint, names, places = merged([(system, "", []), *arms])
    return joint, [names[at] for (at,) in places[1:]]


def rename(expr: Expr, names: Mapping[str, str], params: Mapping[str, float] | None = None) -> Expr:
    def change(node: Expr) -> Expr:
        if isinstance(node, Var) and node.name in names:
            return Var(names[node.name])
        return Const(params[node.name]) if params and isinstance(node, Param) and node.name in params else node

    return rewrite(expr, change)


def coupling_note(system: System, groups: Iterable[Iterable[str]]) -> str:
    """What to tell of a result in which each group of variables is taken jointly, if that needs the quantile rule."""
    owners: dict[str, None] = {}
    for names in groups:
        draws: dict[Address, list[Draw]] = defaultdict(list)
        for name in system.ancestors(names):
            for draw in system.equations[name].draws:
                draws[draw.address].append(draw)
        owners |= {owner: None for (owner, _), found in draws.items() if any(d != found[0] for d in found[1:])}
    if not owners:
        return ""
    return (
        f"This rests on the quantile rule for {listing(owners, 6)}: a unit keeps its rank in the distribution under "
        "any treatment. The distributions alone do not settle it."
    )
