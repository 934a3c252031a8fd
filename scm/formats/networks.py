"""A discrete network, from whichever file, as a system of equations."""

import math
from collections.abc import Sequence

import numpy as np

from scm import limits
from scm.equations.declarations import Equation
from scm.equations.expressions import Const, Draw, Expr, Lookup, Var
from scm.equations.families import FAMILIES, SUM_TOLERANCE
from scm.equations.labels import States, as_states
from scm.equations.system import System
from scm.errors import Place, SCMError, listing, unknown


class Network:
    def __init__(self) -> None:
        self.states: dict[str, States] = {}
        self._equations: dict[str, Equation] = {}

    def declare(self, name: str, labels: Sequence[str]) -> None:
        if name in self.states:
            raise SCMError(f"the variable {name} is declared twice")
        self.states[name] = as_states(name, labels)

    def shape(self, name: str, parents: Sequence[str]) -> tuple[int, ...]:
        """Of the variable's table: its parents' sizes, then its own."""
        for each in [name, *parents]:
            if each not in self.states:
                raise SCMError(f"the table of {name} names an {unknown('variable', each, self.states)}")
        if name in self._equations:
            raise SCMError(f"{name} has two probability tables")
        if len(set(parents)) < len(parents):
            raise SCMError(f"the table of {name} names a parent twice: {listing(parents)}")
        shape = tuple(len(self.states[each]) for each in [*parents, name])
        if math.prod(shape) > limits.TABLE_ENTRIES or len(parents) > 30:
            raise SCMError(
                f"a table may have {limits.TABLE_ENTRIES:,} entries and 30 parents, but that of {name} has more"
            )
        return shape

    def row_name(self, parents: Sequence[str], index: Sequence[int]) -> str:
        return ", ".join(f"{parent}={self.states[parent][at]}" for parent, at in zip(parents, index))

    def define(self, name: str, parents: Sequence[str], table: np.ndarray, place: Place | None = None) -> None:
        is_valid = (table >= 0).all(-1) & (np.abs(table.sum(-1) - 1) <= SUM_TOLERANCE)
        if not is_valid.all():
            index = np.unravel_index(np.argmin(is_valid), is_valid.shape)
            row = f" for {self.row_name(parents, list(map(int, index)))}" if parents else ""
            raise SCMError(
                f"the probabilities of {name}{row} must be at least 0 and sum to 1, "
                f"but {listing(table[index].tolist())} sum to {table[index].sum():.6g}"
            )
        indices = tuple(map(Var, parents))
        columns: list[Expr] = [
            Lookup(column, indices) if parents else Const(float(column)) for column in np.moveaxis(table, -1, 0)
        ]
        self._equations[name] = Equation(
            Draw(FAMILIES["Categorical"], tuple(columns), name, "0"), self.states[name], place=place
        )

    def system(self) -> System:
        if not self.states:
            raise SCMError("the file declares no variable")
        if missing := [name for name in self.states if name not in self._equations]:
            raise SCMError(f"there is no probability table for {listing(missing)}")
        return System({name: self._equations[name] for name in self.states})


def numbers(name: str, words: Sequence[str], count: int) -> list[float]:
    if len(words) != count:
        raise SCMError(f"the table of {name} needs {count} numbers here, but has {len(words)}")
    try:
        return [float(word) for word in words]
    except ValueError as error:
        raise SCMError(f"the table of {name} must hold numbers: {error}") from None
