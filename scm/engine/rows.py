"""Rows of the table, and how values are put together from them."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np

from scm.arguments import Words
from scm.engine import shapes
from scm.engine.shapes import NUMBER, SLOT, Shape

ZERO = -1  # the slot that always holds zeros
_MOST_INLINE = 24
_NORMAL_REACH = 10.0  # No drawn normal noise is as large.


class Noise(IntEnum):
    NONE = 0
    UNIFORM = 1
    NORMAL = 2
    FED = 3  # a line of the feed, whose number is the address's first word
    FED_UNIFORM = 4  # the uniform of such a line, which holds standard normals
    SHARED = 5  # a slot, whose place among the row's is the address's first word


@dataclass(slots=True)
class Row:
    """A shape with what fills it. Once it is in the table, its position there is the slot of its result."""

    shape: Shape
    slots: list[int] = field(default_factory=list)
    numbers: list[Any] = field(default_factory=list)
    size: int = 1
    array: np.ndarray | None = None
    noise: Noise = Noise.NONE
    address: Words = (0, 0)


@dataclass(slots=True)
class Sum:
    """constant + weighted terms + weighted standard normal noises, not yet written as rows."""

    constant: Any = None
    terms: list[tuple[Any, Row]] = field(default_factory=list)
    normals: list[tuple[Any, Words]] = field(default_factory=list)

    def add(self, value: "Value") -> None:
        if isinstance(value, Row):
            self.terms.append((1.0, value))
            return
        if isinstance(value, Sum):
            self.terms += value.terms
            self.normals += value.normals
            value = value.constant
        if value is not None:
            self.constant = value if self.constant is None else self.constant + value


Value = Any  # a Row, a Sum, or a number that is the same for every unit


def is_number(value: Value) -> bool:
    return not isinstance(value, Row | Sum)


def reading(slot: int) -> Row:
    return Row(SLOT, [slot])


class Table:
    """`fed` gives the feed's line for some addresses. The noise at a `shared` address is computed once."""

    def __init__(self, fed: Mapping[Words, int], shared: Collection[Words]) -> None:
        self.rows: list[Row] = []
        self.fed, self._shared = fed, shared
        self.bounds = {ZERO: 0.0}  # on the size of what some slots hold
        self._partials: dict[Hashable, int] = {}
        self._noises: dict[tuple[Words, Noise], int] = {}

    def node(self, head: Shape, values: Sequence[Value]) -> Row:
        """`head` over these values, which are written to slots first where they cannot share its row."""
        parts = [self._inline(value) for value in values]
        if sum(part.size for part in parts) > _MOST_INLINE:
            parts = [self.leaf(part) if part.size > 1 else part for part in parts]
        return Row(
            (*head, *(part.shape for part in parts)),
            [slot for part in parts for slot in part.slots],
            [number for part in parts for number in part.numbers],
            1 + sum(part.size for part in parts),
        )

    def leaf(self, value: Value) -> Value:
        """A number, or a row that only reads a slot."""
        return (
            value
            if is_number(value) or (isinstance(value, Row) and value.shape is SLOT)
            else reading(self.write(value))
        )

    def scaled(self, weight: Any, value: Value) -> Sum:
        """A weight is never spread over a sum: that would round 0.1 * (a - b) to other than 0 where a equals b."""
        if isinstance(value, Sum) and len(value.terms) + len(value.normals) == 1 and value.constant is None:
            return Sum(None, [(weight * w, t) for w, t in value.terms], [(weight * w, a) for w, a in value.normals])
        return Sum(None, [(weight, value if isinstance(value, Row) else self._inline(value))])

    def write(self, value: Value) -> int:
        """Add the rows that compute `value`, and return its slot."""
        total = Sum()
        total.add(value)
        plain = [(weight, term.slots[0]) for weight, term in reversed(total.terms) if term.shape is SLOT]
        others = [(weight, term) for weight, term in total.terms if term.shape is not SLOT]
        constant, normals, slot = total.constant, total.normals, ZERO
        while plain or normals or constant is not None:
            carried = [(1.0, slot)] if slot != ZERO else []
            taken = [plain.pop() for _ in range(min(len(plain), shapes.AFFINE_TERMS - len(carried)))]
            weights, slots = padded(carried + taken, shapes.AFFINE_TERMS)
            noise = Noise.NORMAL if normals else Noise.NONE
            scale, address = normals.pop() if normals else (0.0, (0, 0))
            numbers = [0.0 if constant is None else constant, *weights, scale]
            row = Row(shapes.AFFINE, slots, numbers, noise=noise, address=address)
            constant, slot = None, (self._partial if others else self.append)(row)
        for left, (weight, term) in zip(reversed(range(len(others))), others):
            shape, slots, numbers = shapes.accumulating(term.shape), [slot, *term.slots], [weight, *term.numbers]
            row = Row(shape, slots, numbers, term.size, term.array, term.noise, term.address)
            slot = (self._partial if left else self.append)(row)
        return slot

    def _partial(self, row: Row) -> int:
        """The start of a sum. Worlds that share noise often share that too."""
        if not self._shared or row.array is not None:
            return self.append(row)
        key = row.shape, *row.slots, *map(float, row.numbers), row.noise, row.address
        if key not in self._partials:
            self._partials[key] = self.append(row)
        return self._partials[key]

    def append(self, row: Row) -> int:
        if row.noise and row.address in self.fed:
            kind = Noise.FED if row.noise is Noise.NORMAL else Noise.FED_UNIFORM
            row = replace(row, noise=kind, address=(self.fed[row.address], 0))
        elif row.noise and row.address in self._shared:
            if (key := (row.address, row.noise)) not in self._noises:
                self._noises[key] = len(self.rows)
                numbers = [0.0] * (shapes.AFFINE_TERMS + 1) + [1.0]
                slots = [ZERO] * shapes.AFFINE_TERMS
                self.rows.append(Row(shapes.AFFINE, slots, numbers, noise=row.noise, address=row.address))
            row = replace(row, slots=[*row.slots, self._noises[key]], noise=Noise.SHARED, address=(len(row.slots), 0))
        if row.shape is shapes.AFFINE and row.noise <= Noise.NORMAL and all(slot in self.bounds for slot in row.slots):
            sizes = [1.0, *(max(self.bounds[slot], 1) for slot in row.slots), _NORMAL_REACH]
            self.bounds[len(self.rows)] = sum(abs(float(number)) * size for number, size in zip(row.numbers, sizes))
        self.rows.append(row)
        return len(self.rows) - 1

    def _inline(self, value: Value) -> Row:
        if is_number(value):
            return Row(NUMBER, [], [value])
        if isinstance(value, Row):
            return self.leaf(value) if value.noise or value.array is not None else value
        if value.normals or len(value.terms) != 1:
            return self.leaf(value)
        product = self.node(("op", "mul"), value.terms[0])
        return product if value.constant is None else self.node(("op", "add"), [value.constant, product])


def padded(terms: Sequence[tuple[Any, int]], size: int) -> tuple[list[Any], list[int]]:
    """The weights and the slots of `terms`, filled up with zeros."""
    spare = size - len(terms)
    return [weight for weight, _ in terms] + [0.0] * spare, [slot for _, slot in terms] + [ZERO] * spare
