"""Several submodels of one model as a single system, on shared noise."""

from collections.abc import Mapping
from dataclasses import replace

from scm.equations.expressions import Expr, Var, rewrite
from scm.equations.system import System


class Worlds:
    """Gathers what expressions need of each submodel. A variable that is the same in two of them is kept once."""

    def __init__(self, actual: System) -> None:
        self._actual = actual
        self._equations = dict(actual.equations)
        self._copies: dict[tuple[str, Expr], str] = {}

    @property
    def system(self) -> System:
        return System(self._equations, self._actual.params) if self._copies else self._actual

    def enter(self, submodel: System, label: str, names: set[str]) -> dict[str, str]:
        """Add these variables of a submodel and their ancestors. Returns the new name of each that differs."""
        renamed: dict[str, str] = {}
        for name in submodel.ancestors(names):
            equation = submodel.equations[name]
            if equation is self._actual.equations[name] and renamed.keys().isdisjoint(equation.parents):
                continue
            expr = rename(equation.expr, renamed)
            if (name, expr) not in self._copies:
                copy = f"{name}{{{label}}}"
                while copy in self._equations or copy in self._actual.params:
                    copy += "'"
                self._copies[name, expr] = copy
                self._equations[copy] = replace(equation, expr=expr)
            renamed[name] = self._copies[name, expr]
        return renamed


def rename(expr: Expr, names: Mapping[str, str]) -> Expr:
    return rewrite(expr, lambda node: Var(names.get(node.name, node.name)) if isinstance(node, Var) else node)
