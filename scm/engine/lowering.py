"""The one lowering: the equations that some variables need, as rows of a table."""

import collections
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scm.arguments import Words
from scm.engine import noise, quantiles, shapes, tabulation
from scm.engine.rows import ZERO, Noise, Row, Sum, Table, Value, is_number, padded, reading
from scm.equations.expressions import Address, Call, Column, Const, Draw, Expr, Law, Lookup, Op, Param, Var, as_table
from scm.equations.operations import OPERATIONS
from scm.equations.ranges import range_of, within
from scm.equations.system import System

_COUNTS = ("Poisson", "Binomial", "NegativeBinomial2")
_BOUNDED = ("Bernoulli", "DiscreteUniform", "Uniform")


@dataclass(frozen=True)
class Feed:
    """What a run takes from its caller: in each line a Column, by its index, or the noise at an address.

    Noise that `stays_near` lies no farther out than drawn noise does. If a feed `is_coming` in later runs of like
    equations, the program is made ready for it.
    """

    lines: Sequence[int | Address] = ()
    stays_near: bool = False
    is_coming: bool = False


NO_FEED = Feed()


@dataclass(frozen=True)
class Lowered:
    """`outputs` are slots. If `is_checked`, the last is an extra one that is NaN for each unit with a fault.

    If `is_tables`, the rows only draw from probability tables, so every value is a small integer.
    """

    rows: list[Row]
    outputs: list[int]
    is_checked: bool
    is_tables: bool


def largest_integer(dtype: Any) -> int:
    """Every integer up to this is exact in `dtype`, and one that was rounded lands above it."""
    return 2 ** (np.finfo(dtype).nmant + 1) - 1


def lower(
    system: System,
    names: Sequence[str],
    dtype: Any,
    x64: bool = True,
    inputs: Sequence[str] = (),
    feed: Feed = NO_FEED,
) -> Lowered:
    """The params in `inputs` are not folded in. Each gets one of the first rows, whose first number is its value."""
    needed, wanted = system.ancestors(names), set(names)
    uses = collections.Counter(draw.address for name in needed for draw in system.equations[name].draws)
    table = Table(
        {_words(source): line for line, source in enumerate(feed.lines)},
        {_words(address) for address, count in uses.items() if count > 1},
    )
    lowering = _Lowering(system, table, largest_integer(dtype), x64, inputs, feed.stays_near)
    unchecked: list[int] = []
    check = ZERO
    with np.errstate(all="ignore"):
        for name in needed:
            if not lowering.define(name) and (system.equations[name].about is None or name in wanted):
                unchecked.append(lowering.slots[name])
            if len(unchecked) == shapes.CHECKED_TERMS or (unchecked and name == needed[-1]):
                spare = [ZERO] * (shapes.CHECKED_TERMS - len(unchecked))
                check, unchecked = lowering.table.append(Row(shapes.CHECK, [check, *unchecked, *spare])), []
    outputs = [lowering.slots[name] for name in names] + [check] * (check != ZERO)
    is_tables = check == ZERO and lowering.has_tables and all(within(system.ranges[name], 0, 2**22) for name in needed)
    is_tables &= not feed.lines and not any(row.noise is Noise.SHARED for row in table.rows)
    return Lowered(table.rows, outputs, check != ZERO, is_tables)


def _words(source: int | Address) -> Words:
    return (-1, source) if isinstance(source, int) else noise.address(*source)


class _Lowering:
    def __init__(
        self, system: System, table: Table, largest: int, x64: bool, inputs: Sequence[str], stays_near: bool
    ) -> None:
        self._system, self._largest, self._x64 = system, largest, x64
        self._sure: Row | None = None  # the latest draw that can have no fault
        self.has_tables = False
        self._columns: dict[int, int] = {}
        self.table, self._stays_near = table, stays_near
        self.slots = {name: self.table.write(np.float64(system.params[name])) for name in inputs}
        for slot in self.slots.values():
            del table.bounds[slot]

    def define(self, name: str) -> bool:
        """Write a variable's rows. Returns whether it is sure to be finite when its parents are."""
        equation, bounds = self._system.equations[name], self._system.ranges[name]
        is_new_column = isinstance(equation.expr, Column) and equation.expr.index not in self._columns
        value = self._value(equation.expr)
        if is_new_column and not bounds:
            self.slots[name] = value.slots[0]
            return True
        if equation.states:
            value = self._guarded(equation.expr, value, 0, len(equation.states) - 1)
        elif bounds and not within(bounds, -self._largest, self._largest):
            value = self._guarded(equation.expr, value, -self._largest, self._largest)
        self.slots[name] = self.table.write(value)
        return value is self._sure or self.table.bounds.get(self.slots[name], math.inf) < 1e38

    def _value(self, expr: Expr) -> Value:
        match expr:
            case Var(name):
                return reading(self.slots[name])
            case Const(value):
                return np.float64(value)
            case Op():
                return self._operation(expr)
            case Draw():
                return self._draw(expr)
            case Param(name):
                return reading(self.slots[name]) if name in self.slots else np.float64(self._system.params[name])
            case Lookup():
                return self._lookup(expr)
            case Column(index):
                if index not in self._columns:
                    self._columns[index] = self.table.write(Sum(None, [], [(1.0, _words(index))]))
                return reading(self._columns[index])
            case Law():
                head = "law", expr.function, expr.family.key, expr.more
                return self.table.node(head, [self.table.leaf(self._value(arg)) for arg in expr.args])
        assert isinstance(expr, Call)
        function, constants = expr.kernel.lowered(self._x64)
        args = [self.table.leaf(self._value(arg)) for arg in expr.args]
        return replace(self.table.node(("call", function, len(constants)), args), array=constants)

    def _operation(self, expr: Op) -> Value:
        name, values = expr.name, [self._value(arg) for arg in expr.args]
        if all(map(is_number, values)):
            return OPERATIONS[name](np, *values)
        if name == "add":
            total = Sum()
            for value in values:
                total.add(value)
            return total
        if name == "neg":
            return self.table.scaled(-1.0, values[0])
        if name == "mul":
            numbers = [value for value in values if is_number(value)]
            product = self._fold(name, [value for value in values if not is_number(value)])
            return self.table.scaled(math.prod(numbers), product) if numbers else product
        if name == "pow" and isinstance(power := expr.args[1], Const) and power.value in range(-8, 9) and power.value:
            return self.table.node(("power", int(power.value)), values[:1])
        return self._fold(name, values) if OPERATIONS[name].arity is None else self.table.node(("op", name), values)

    def _fold(self, name: str, values: Sequence[Value]) -> Value:
        return functools.reduce(lambda left, right: self.table.node(("op", name), [left, right]), values)

    def _guarded(self, expr: Expr, value: Value, low: int, high: int) -> Value:
        if within(range_of(expr, self._system.ranges), low, high):
            return value
        bounds = np.float64(low), np.float64(high)
        if is_number(value):
            return OPERATIONS["guard"](np, value, *bounds)
        return self.table.node(("op", "guard"), [value, *bounds])

    def _index(self, indices: Sequence[Expr], sizes: Sequence[int], stride: int) -> Row:
        """The position in a flat table whose rows are `stride` long."""
        terms = []
        for index, size in zip(reversed(indices), reversed(sizes)):
            value = self.table.leaf(self._guarded(index, self._value(index), 0, size - 1))
            terms.append((float(stride), self.table.write(value) if is_number(value) else value.slots[0]))
            stride *= size
        if len(terms) > shapes.INDEX_TERMS:
            rest = Sum(None, [(weight, reading(slot)) for weight, slot in terms[shapes.INDEX_TERMS - 1 :]])
            terms = [*terms[: shapes.INDEX_TERMS - 1], (1.0, self.table.write(rest))]
        weights, slots = padded(terms, shapes.INDEX_TERMS)
        return Row(shapes.INDEX, slots, weights)

    def _lookup(self, expr: Lookup) -> Value:
        index = self._index(expr.indices, expr.entries.shape, 1)
        entries: Any = expr.entries.ravel()
        if entries.dtype == object:
            entries = [self._value(entry) for entry in entries]
            if not all(map(is_number, entries)):
                position, chosen = self.table.leaf(index), np.float64("nan")
                for at, entry in enumerate(entries):
                    test = self.table.node(("op", "eq"), [position, np.float64(at)])
                    chosen = self.table.leaf(self.table.node(("op", "if"), [test, entry, chosen]))
                return chosen
        return replace(self.table.node(("lookup",), [index]), array=np.array(entries, float))

    def _draw(self, draw: Draw) -> Value:
        family, address = draw.family, noise.address(draw.owner, draw.term)
        # A table of numbers is taken whole. Otherwise the arguments may still fold to numbers.
        table = as_table(draw.args) if family.key == "Categorical" else None
        if table and np.all(family.accepts(list(np.moveaxis(table[1], -1, 0)))):
            return self._from_table(address, *table)
        args = [self._value(arg) for arg in draw.args]
        is_fixed = all(map(is_number, args)) and family.accepts(args)
        if family.key == "Categorical" and is_fixed:
            return self._from_table(address, (), np.array(args))
        if family.key == "Normal" and is_number(scale := args[1]):
            # The check of the variable catches a location that is not finite.
            total = Sum(None, [], [(np.where(family.accepts([0, scale]), scale, np.nan), address)])
            if draw.args[0] != Const(0):
                total.add(args[0])
            return total
        # Fed noise may lie farther out than a tabulated quantile function reaches.
        is_drawn = self._stays_near or address not in self.table.fed
        is_count = family.name in _COUNTS and is_fixed and is_drawn
        if is_count and (counts := tabulation.counts(family.key, *map(float, args))):
            first, steps, rows = counts
            # Not unrolled, so that another rate needs no other program.
            return Sum(float(first), [(1.0, self._search(address, (), (), steps, rows, unrolled=False))])
        args = [self.table.leaf(arg) for arg in args]
        if is_drawn and (curve := self._curve(draw, args)) is not None:
            return replace(
                self.table.node(("curve", family.key), args), array=curve, noise=Noise.NORMAL, address=address
            )
        kind = Noise.NORMAL if family.key in quantiles.TAKES_NORMAL_NOISE else Noise.UNIFORM
        row = replace(self.table.node(("draw", family.key), args), noise=kind, address=address)
        if family.name in _BOUNDED and is_fixed and max(map(abs, args)) < 1e37:
            self._sure = row
        return row

    def _from_table(self, address: Words, indices: Sequence[Expr], probs: np.ndarray) -> Row:
        sizes, self.has_tables = probs.shape[:-1], True
        if not indices and len(probs) <= shapes.COUNTED_THRESHOLDS + 1:
            # Reading so small a table would cost more than the noise does.
            thresholds = [*tabulation.categorical(probs)[1], *[np.inf] * shapes.COUNTED_THRESHOLDS]
            row = self.table.node(("count",), thresholds[: shapes.COUNTED_THRESHOLDS])
            row.noise, row.address = Noise.UNIFORM, address
        elif np.count_nonzero(probs) == math.prod(sizes):  # Large networks are full of such deterministic tables.
            row = replace(
                self.table.node(("lookup",), [self._index(indices, sizes, 1)]), array=probs.argmax(-1).ravel()
            )
        else:
            row = self._search(address, indices, sizes, *tabulation.categorical(probs))
        if all(
            isinstance(i, Var) and within(self._system.ranges[i.name], 0, size - 1) for i, size in zip(indices, sizes)
        ):
            self._sure = row
        return row

    def _curve(self, draw: Draw, args: list[Value]) -> np.ndarray | None:
        family = quantiles.BETA_LIKE.get(draw.family.key)
        if family is None or not all(map(is_number, fixed := args[: family.shape_count])):
            return None
        return tabulation.curve(*family.shapes(*map(float, fixed)))

    def _search(
        self,
        address: Words,
        indices: Sequence[Expr],
        sizes: Sequence[int],
        steps: int,
        rows: np.ndarray,
        unrolled: bool = True,
    ) -> Row:
        index = self._index(indices, sizes, 2**steps - 1)
        head = ("search", steps if unrolled and steps <= shapes.UNROLLED_STEPS else None)
        return replace(self.table.node(head, [float(steps), index]), array=rows, noise=Noise.UNIFORM, address=address)
