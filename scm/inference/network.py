"""Equations on finite variables as a network of factors.

A node is a draw, or a part of an equation that takes few values. Any expression is a table over some nodes.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from scm.engine import laws
from scm.equations import densities
from scm.equations.evaluation import applied
from scm.equations.expressions import Address, Column, Const, Draw, Expr, Op, Param, Var, children, variables_in
from scm.equations.operations import OPERATIONS
from scm.equations.system import System
from scm.graph.reachability import reach
from scm.inference.elimination import ROWS, Budget, Factor, NotExact

_INLINE_ENTRIES = 1024
_SLIVER = 8 * np.finfo(float).eps


class Network:
    def __init__(self, system: System, columns: Sequence[np.ndarray], budget: Budget) -> None:
        self.system, self.budget, self._columns = system, budget, columns
        self.sizes = {ROWS: len(columns[0]) if columns else 1}
        self.variables: dict[str, Factor] = {}
        self.nodes: dict[str, int] = {}  # of the variables whose values are the positions of a node's states
        self.suspects: list[str] = []  # the variables that are not finite in some state
        self.addresses: dict[int, Address] = {}
        self._tables: dict[int, Factor] = {}  # the probabilities of each node, which is the last of the scope
        self._draws: dict[Draw, Factor] = {}
        self._spent = 0

    def values(self, expr: Expr) -> Factor:
        with np.errstate(all="ignore"):
            if missing := [name for name in variables_in(expr) if name not in self.variables]:
                self.define(missing)
            return self._of(expr)

    def define(self, names: Iterable[str]) -> None:
        names = [name for name in self.system.ancestors(names) if name not in self.variables]
        for name in names:
            for draw in self.system.equations[name].draws:
                if not draw.family.integer_range or draw.family.name in ("Poisson", "Geometric", "NegativeBinomial2"):
                    raise NotExact(f"{draw.owner} draws from {draw.family.name}")
        with np.errstate(all="ignore"):
            for name in names:
                self._define(name)

    def _define(self, name: str) -> None:
        equation = self.system.equations[name]
        table, parents = equation.table, [self.nodes.get(parent) for parent in equation.parents]
        shape = *map(self.sizes.get, dict.fromkeys(parents)), len(equation.states or ())  # type: ignore[arg-type]
        if table is not None and table.shape == shape:
            self.nodes[name] = node = self._node(tuple(parents), table)  # type: ignore[arg-type]
            self.addresses[node] = equation.draws[0].address
            self.variables[name] = Factor((node,), _positions(table.shape[-1]))
            return
        scope, array = self._of(equation.expr)
        if equation.states:
            array = OPERATIONS["guard"](np, array, 0, len(equation.states) - 1)
        self.variables[name] = scope, array = self._compressed(Factor(scope, array))
        if len(scope) == 1 and ROWS not in scope and (array == _positions(len(array))).all():
            self.nodes[name] = scope[0]
        elif not equation.about and not np.isfinite(array).all():
            self.suspects.append(name)

    def _of(self, expr: Expr) -> Factor:
        match expr:
            case Var(name):
                return self.variables[name]
            case Const(value):
                return Factor((), np.array(float(value)))
            case Param(name):
                return Factor((), np.array(self.system.params[name]))
            case Column(index):
                return Factor((ROWS,), self._columns[index])
            case Draw():
                if expr not in self._draws:
                    self._draws[expr] = self._drawn(expr)
                return self._draws[expr]
        parts = [self._of(child) for child in children(expr)]
        compute = lambda *arrays: applied(expr, np, arrays, laws.in_numpy)
        if isinstance(expr, Op) and OPERATIONS[expr.name].arity is None:
            return functools.reduce(lambda left, right: self._combined(compute, [left, right]), parts)
        return self._combined(compute, parts)

    def _aligned(self, parts: Sequence[Factor]) -> tuple[tuple[int, ...], list[np.ndarray]]:
        scope = tuple({node: None for part in parts for node in part.scope})
        if math.prod([self.sizes[node] for node in scope if node != ROWS]) > _INLINE_ENTRIES:
            parts = [self._compressed(part) for part in parts]
            scope = tuple({node: None for part in parts for node in part.scope})
        self._spend(scope, 1)
        return scope, [part.over(scope) for part in parts]

    def _combined(self, compute: Callable[..., Any], parts: Sequence[Factor]) -> Factor:
        scope, arrays = self._aligned(parts)
        return Factor(scope, np.asarray(compute(*arrays), float))

    def _compressed(self, values: Factor) -> Factor:
        """As a node of its own, if it takes far fewer values than its table has entries."""
        if len(values.scope) < 2 or ROWS in values.scope:
            return values
        domain, positions = np.unique(values.array, return_inverse=True)
        if len(domain) == 1:
            return Factor((), domain.reshape(()))
        if 2 * len(domain) > values.array.size or len(domain) * values.array.size > self.budget.entries // 4:
            return values
        self._spend(values.scope, len(domain))
        table = positions.reshape(*values.array.shape, 1) == np.arange(len(domain))
        return Factor((self._node(values.scope, table.astype(float)),), domain)

    def _drawn(self, draw: Draw) -> Factor:
        family = draw.family
        scope, args = self._aligned([self._of(arg) for arg in draw.args])
        is_valid = np.broadcast_to(family.accepts(args), [self.sizes[node] for node in scope])
        if family.name in densities.TABULAR:
            domain = _positions(len(masses := densities.masses(family, np, args)))
            self._spend(scope, len(domain))
            table = np.stack(np.broadcast_arrays(*masses, is_valid)[:-1], -1)
        else:
            ends = [np.broadcast_to(arg, is_valid.shape)[is_valid] for arg in args]
            lows, highs = family.integer_range(*((e.min(), e.max()) if e.size else (0, 0) for e in ends))  # type: ignore[misc]
            self._spend(scope, int(highs - lows + 1))
            domain = np.arange(lows, highs + 1.0)
            table = np.exp(densities.log_density(family, np, [np.asarray(arg)[..., None] for arg in args], domain))
        if not is_valid.all():
            table = np.concatenate([np.where(is_valid[..., None], table, 0), ~is_valid[..., None]], -1)
            domain = np.append(domain, np.nan)
        node = self._node(scope, table)
        self.addresses[node] = draw.address
        return Factor((node,), domain)

    def _node(self, parents: tuple[int, ...], table: np.ndarray) -> int:
        node = len(self.sizes)
        self.sizes[node], self._tables[node] = table.shape[-1], Factor((*parents, node), table)
        return node

    def _spend(self, scope: Sequence[int], states: int) -> None:
        self.budget.allow(scope, self.sizes, states)
        self._spent += states * math.prod([self.sizes[node] for node in scope if node != ROWS])
        if self._spent > 2 * self.budget.entries:
            raise NotExact(f"its tables have over {2 * self.budget.entries:.2g} entries")

    def groups(self, nodes: Iterable[int]) -> list[list[int]]:
        """These nodes and their ancestors. Draws that share their noise form one group."""
        groups = defaultdict(list)
        for node in reach([node for node in nodes if node != ROWS], self._parents):
            groups[self.addresses.get(node, node)].append(node)
        return list(groups.values())

    def _parents(self, node: int) -> list[int]:
        return [parent for parent in self._tables[node].scope[:-1] if parent != ROWS]

    def factor(self, group: Sequence[int], states: Mapping[int, Any]) -> Factor:
        """The probability of the group's states given their parents': how much noise gives them all."""
        if len(group) == 1:
            return self._tables[group[0]].at(states)
        scope, _, mass, _ = self.noise_intervals(group, states)
        return Factor(scope, mass)

    def noise_intervals(self, group: Sequence[int], states: Mapping[int, Any]) -> tuple[Any, ...]:
        """The scope, and the masses of noise below, within and above what gives the group's states."""
        sides = []
        for scope, table in map(self._tables.__getitem__, group):
            zero = np.zeros_like(table[..., :1])
            below = np.concatenate([zero, table[..., :-1].cumsum(-1)], -1)
            above = np.concatenate([table[..., :0:-1].cumsum(-1)[..., ::-1], zero], -1)
            sides.append([Factor(scope, array).at(states) for array in (below, table, above)])
        scope = tuple({node: None for side in sides for node in side[0].scope})
        self.budget.allow(scope, self.sizes)
        below, mass, above = (part.over(scope) for part in sides[0])
        for side in sides[1:]:
            low, size, high = (part.over(scope) for part in side)
            # The overlap, from the nearer end of the unit interval; or the whole of one that the other holds.
            start, stop = np.maximum(below, low), np.maximum(above, high)
            reach_ = np.where(start < stop, np.minimum(below + mass, low + size), np.minimum(above + mass, high + size))
            overlap = reach_ - np.minimum(start, stop)
            overlap = np.where(overlap > _SLIVER * reach_, overlap, 0)
            is_nested = ((below >= low) & (above >= high)) | ((low >= below) & (high >= above))
            below, mass, above = start, np.where(is_nested, np.minimum(mass, size), overlap), stop
        return scope, below, mass, above


@functools.lru_cache(64)
def _positions(size: int) -> np.ndarray:
    return np.arange(float(size))
