"""The right-hand side of an equation, as a tree.

Every value in a tree is a number. A variable with labels holds the position of its label.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from scm import limits
from scm.errors import SCMError

if TYPE_CHECKING:
    from scm.equations.families import Family

Address = tuple[str, str]  # of a noise: its variable and its term


@dataclass(frozen=True, slots=True)
class Const:
    value: int | float


@dataclass(frozen=True, slots=True)
class Var:
    name: str


@dataclass(frozen=True, slots=True)
class Param:
    name: str


@dataclass(frozen=True, slots=True)
class Op:
    """One of `operations.OPERATIONS`."""

    name: str
    args: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Draw:
    """The family's quantile of the uniform noise that `owner` and `term` address."""

    family: Family
    args: tuple[Expr, ...]
    owner: str
    term: str

    @property
    def address(self) -> Address:
        return self.owner, self.term


@dataclass(frozen=True, slots=True)
class Column:
    """A value that comes from a table of units. It has `bounds` if it is a whole number."""

    index: int
    bounds: tuple[float, float] | None = None
    has_zero: bool = False


@dataclass(frozen=True, slots=True)
class Law:
    """A function of a family's arguments and of `more` further ones, which follow them. See engine/laws.py."""

    function: Literal["valid", "log_density", "quantile", "log_mass", "within"]
    family: Family
    args: tuple[Expr, ...]

    @property
    def more(self) -> int:
        return {"valid": 0, "log_density": 1, "quantile": 1, "log_mass": 2, "within": 3}[self.function]


@dataclass(frozen=True, slots=True, eq=False)
class Lookup:
    """`entries[indices]`. The entries are numbers or, in an array of objects, expressions."""

    entries: np.ndarray
    indices: tuple[Expr, ...]

    def __eq__(self, other: object) -> bool:
        same_kind = isinstance(other, Lookup) and self.indices == other.indices
        return same_kind and np.array_equal(self.entries, other.entries)  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.entries.shape, self.indices))


class Kernel(Protocol):
    """A traced Python function of one unit that has no form as a tree."""

    @property
    def name(self) -> str: ...

    @property
    def is_distribution(self) -> bool:
        """Whether text can write it as name(keyword=argument, ...)."""

    @property
    def keywords(self) -> tuple[str, ...]: ...

    @property
    def integer_range(self) -> tuple[float, float] | None: ...

    @property
    def has_steps(self) -> bool:
        """Whether it rounds or compares a real number, so that its derivative may miss a jump."""

    def lowered(self, x64: bool) -> tuple[Callable[..., Any], np.ndarray]:
        """A function of (constants, *arguments), equal for kernels that differ in constants alone; and those."""


@dataclass(frozen=True, slots=True)
class Call:
    """The last argument is a uniform draw if the kernel is a quantile function, and is unused otherwise."""

    kernel: Kernel
    args: tuple[Expr, ...]


Expr = Const | Var | Param | Op | Draw | Lookup | Call | Column | Law
_WITH_ARGS = Op, Draw, Call, Law


def op(name: str, *args: Expr) -> Op:
    return Op(name, args)


def negated(expr: Expr) -> Expr:
    match expr:
        case Const(value):
            return Const(-value)
        case Op("mul", (Const(value), *factors)):
            return op("mul", Const(-value), *factors)
    return op("neg", expr)


def chained(name: str, left: Expr, right: Expr) -> Op:
    """`left` and `right` under an associative operation, kept flat so that a long sum is not a deep tree."""
    return Op(name, (*left.args, right) if isinstance(left, Op) and left.name == name else (left, right))


def lookup(entries: Sequence[Expr], shape: tuple[int, ...], indices: Sequence[Expr]) -> Lookup:
    numbers = [entry.value for entry in entries if isinstance(entry, Const)]
    array = np.array(numbers) if len(numbers) == len(entries) else np.fromiter(entries, object)
    return Lookup(array.reshape(shape), tuple(indices))


def entries_of(table: Lookup) -> list[Expr]:
    flat = table.entries.ravel().tolist()
    return flat if table.entries.dtype == object else [Const(value) for value in flat]


def as_table(columns: Sequence[Expr]) -> tuple[tuple[Expr, ...], np.ndarray] | None:
    """If `columns` are constants, or look numbers up by the same indices: those indices, and the numbers by row."""
    numbers = [column.value for column in columns if isinstance(column, Const)]
    if len(numbers) == len(columns):
        return (), np.array(numbers, float)
    tables = [column for column in columns if isinstance(column, Lookup) and column.entries.dtype != object]
    if len(tables) < len(columns):
        return None
    first = tables[0]
    if any(table.indices != first.indices or table.entries.shape != first.entries.shape for table in tables):
        return None
    return first.indices, np.stack([table.entries for table in tables], axis=-1).astype(float)


def children(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, _WITH_ARGS):
        return expr.args
    if isinstance(expr, Lookup):
        return (*expr.entries.flat, *expr.indices) if expr.entries.dtype == object else expr.indices
    return ()


def walk(expr: Expr) -> Iterator[Expr]:
    """Each node, from left to right. Refuses a tree that is too large for the functions that recurse over it."""
    stack, size = [(expr, 0)], 0
    while stack:
        (node, depth), size = stack.pop(), size + 1
        if depth > limits.NESTING or size > limits.EQUATION_NODES:
            raise SCMError(
                f"an equation may nest {limits.NESTING} deep and hold {limits.EQUATION_NODES:,} terms. "
                "Give its parts to latent variables"
            )
        yield node
        if below := children(node):
            stack.extend([(child, depth + 1) for child in reversed(below)])


def rewrite(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """The tree with `change` applied to each node, children first."""
    if not (old := children(expr)):
        return change(expr)
    new = tuple([rewrite(child, change) for child in old])
    return change(expr if all(map(operator.is_, old, new)) else with_children(expr, new))


def with_children(expr: Expr, below: tuple[Expr, ...]) -> Expr:
    if isinstance(expr, Op):
        return Op(expr.name, below)
    if isinstance(expr, Lookup):
        count = len(below) - len(expr.indices)
        return lookup(below[:count], expr.entries.shape, below[count:]) if count else Lookup(expr.entries, below)
    return replace(expr, args=below) if isinstance(expr, _WITH_ARGS) else expr


def variables_in(*exprs: Expr) -> list[str]:
    return list({node.name: None for expr in exprs for node in walk(expr) if isinstance(node, Var)})
