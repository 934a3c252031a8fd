"""A syntax tree that holds arrays, as an array of trees that each stand for one number."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from scm import limits
from scm.equations.declarations import Scope, reference
from scm.equations.evaluation import filled
from scm.equations.expressions import Const
from scm.equations.operations import FUNCTIONS
from scm.equations.schema import checked_shape, components
from scm.equations.vectors import MATRICES, boxed, multivariate_normal
from scm.errors import listing
from scm.language import distributions, tables
from scm.language.syntax import Node
from scm.language.trees import along, joined, leaf, listed, one, require_small, with_noise

if TYPE_CHECKING:
    from scm.language.resolver import Resolver

# Each with the number of its arguments, which are constants.
_MAKERS: dict[str, tuple[range, Callable[..., np.ndarray]]] = {
    "zeros": (range(1, 3), lambda *shape: np.zeros(checked_shape(shape), int)),
    "ones": (range(1, 3), lambda *shape: np.ones(checked_shape(shape), int)),
    "eye": (range(1, 2), lambda size: np.eye(*checked_shape((size, size)), dtype=int)),
    "arange": (range(1, 2), lambda size: np.arange(*checked_shape((size,)))),
    "linspace": (range(3, 4), lambda low, high, size: np.linspace(low, high, checked_shape((size,))[0])),
}
_PLAIN = ("number", "label", "value")


class Expander:
    """Each distribution call is given its noise address here, with the index of each draw that it broadcasts to."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver, self._scope, self._terms = resolver, resolver.scope, 0
        self._made_nodes, self._keeps_axis = 0, dict[int, bool]()

    def expanded(self, node: Node) -> np.ndarray:
        if node.kind in _PLAIN:
            return one(node)
        if node.kind == "name":
            return self._named(node, node.value)
        if node.kind == "list" and node.children:
            return self._stacked(node, [self.expanded(child) for child in node.children])
        if node.kind == "subscript":
            return self._subscript(node)
        if node.kind == "call":
            return self._call(node)
        if node.kind == "product" and "@" in node.value:
            return self._product(node)
        if node.kind in ("dict", "tuple", "slice", "world", "conditions", "list"):
            return one(node)  # The resolver explains these.
        return self._each(node, [self.expanded(child) for child in node.children])

    def _named(self, node: Node, name: str) -> np.ndarray:
        name = self._resolver.at(node, self._scope.canonical, name)
        shape = self._scope.shape(name)
        return boxed([node._replace(kind="name", value=part, children=()) for part in components(name, shape)], shape)

    def _each(self, node: Node, parts: Sequence[np.ndarray]) -> np.ndarray:
        """The node over these children, entry by entry."""
        shape = self._broadcast(node, parts)
        if not shape:
            return one(node._replace(children=tuple([part.item() for part in parts])))
        self._require_small(node, math.prod(shape) * len(parts))
        columns = [np.broadcast_to(part, shape).ravel().tolist() for part in parts]
        return boxed([node._replace(children=children) for children in zip(*columns)], shape)

    def _broadcast(self, node: Node, parts: Sequence[np.ndarray]) -> tuple[int, ...]:
        shapes = list(dict.fromkeys(part.shape for part in parts))
        try:
            return np.broadcast_shapes(*shapes) if shapes[1:] else shapes[0] if shapes else ()
        except ValueError:
            raise self._resolver.fail(node, f"the shapes {listing(filter(None, shapes))} do not fit together") from None

    def _require_small(self, node: Node, size: int) -> None:
        self._made_nodes += size
        if size > limits.EQUATION_NODES or self._made_nodes > 4 * limits.EQUATION_NODES:
            raise self._resolver.fail(node, f"an equation may hold {limits.EQUATION_NODES:,} terms")

    def _stacked(self, node: Node, rows: Sequence[np.ndarray]) -> np.ndarray:
        if len({row.shape for row in rows}) > 1:
            raise self._resolver.fail(node, "the rows of this list differ in length")
        self._resolver.at(node, checked_shape, (len(rows), *rows[0].shape))
        return np.stack(rows)

    def _constant(self, node: Node) -> Any:
        value = self.expanded(node)
        require_small(self._resolver, value.ravel().tolist())
        expr = None if value.ndim else filled(self._resolver.number(value.item()), {})
        return expr.value if isinstance(expr, Const) else None

    # Subscripts

    def _subscript(self, node: Node) -> np.ndarray:
        base, indices = self._parts(node)
        if not indices or any(index.kind == "conditions" for index in indices):
            return one(node)
        if _is_table(base, indices):
            return self._looked_up(node, base, indices, self.expanded)
        if base.kind == "name" and self._scope.is_timed(base.value):
            array = self._named(base, f"{base.value}[{self._step(base, indices.pop(0))}]")
        elif base.kind == "name" and f"{base.value}[{indices[0].value}]" in self._scope.equations:
            array = self._named(base, f"{base.value}[{indices.pop(0).value}]")
        else:
            array = self.expanded(base)
        if len(indices) > array.ndim:
            if base.kind == "name" and not array.ndim:
                self._resolver.at(base, reference, array.item().value, self._scope)  # An unknown name says so.
            raise self._resolver.fail(node, f"this has {array.ndim} dimensions, but got {len(indices)} more subscripts")
        return self._picked(node, array, indices)

    def _parts(self, node: Node) -> tuple[Node, list[Node]]:
        """W[i][j] is W[i, j], unless i is a slice or a vector, whose axis j then runs along."""
        indices: list[Node] = []
        while node.kind == "subscript" and not (indices and any(map(self._is_many, node.children[1:]))):
            node, indices = node.children[0], [*node.children[1:], *indices]
        return node, indices

    def _is_many(self, index: Node) -> bool:
        if id(index) not in self._keeps_axis:
            terms = self._terms  # A look must not use up noise addresses.
            self._keeps_axis[id(index)] = index.kind == "slice" or self.expanded(index).ndim > 0
            self._terms = terms
        return self._keeps_axis[id(index)]

    def _looked_up(
        self, node: Node, base: Node, indices: Sequence[Node], entry: Callable[[Node], np.ndarray]
    ) -> np.ndarray:
        return self._chosen(node, self._table(base, len(indices), entry), indices)

    def _chosen(self, node: Node, table: np.ndarray, indices: Sequence[Node]) -> np.ndarray:
        chosen = [*map(self.expanded, indices)]
        if table.ndim and any(each.ndim for each in chosen):
            raise self._resolver.fail(
                node, "a vector of indices can pick only single entries. To choose by component, write a if c else b"
            )
        return self._each(node, [table, *chosen])

    def _step(self, base: Node, index: Node) -> str:
        parts = [child.value for child in index.children]
        if index.kind == "name" and index.value == "t":
            return "t"
        if index.kind == "number" and isinstance(index.value, int) and index.value >= 0:
            return str(index.value)
        if index.kind == "sum" and index.value == ("-",) and parts[0] == "t" and isinstance(parts[1], int):
            return f"t-{parts[1]}"
        raise self._resolver.fail(
            index, f"expected a step such as {base.value}[t], {base.value}[t-1] or {base.value}[0]"
        )

    def _picked(self, node: Node, array: np.ndarray, indices: Sequence[Node]) -> np.ndarray:
        axis = 0
        for index in indices:
            size, before = array.shape[axis], (slice(None),) * axis
            if index.kind == "slice":
                ends = [None if end.kind == "open" else self._whole(end) for end in index.children]
                array, axis = array[(*before, slice(*ends))], axis + 1
                self._resolver.at(index, checked_shape, array.shape)
            elif index.kind == "number":
                if not -size <= self._whole(index) < size:
                    raise self._resolver.fail(index, f"expected an index from 0 to {size - 1}, but got {index.value}")
                array = np.asarray(array.take([self._whole(index)], axis).squeeze(axis))
            else:  # The index varies between units, so the array is a table.
                table = along(np.moveaxis(array, axis, -1), lambda entries: listed(node, entries))
                array = self._chosen(node, table, [index])
        return array

    def _whole(self, node: Node) -> int:
        if not isinstance(value := self._constant(node), int):
            raise self._resolver.fail(node, "expected a whole number that is written out")
        return value

    def _table(self, node: Node, axes: int, entry: Callable[[Node], np.ndarray]) -> np.ndarray:
        if axes <= 0:
            return entry(node)
        if node.kind not in ("list", "dict") or not node.children:
            value = entry(node)
            return along(value, lambda entries: listed(node, entries)) if value.ndim else value
        if node.kind == "list":
            return self._each(node, [self._table(child, axes - 1, entry) for child in node.children])
        pairs = []
        for pair in node.children:
            key, below = pair.children
            inner = self._table(below, axes - (len(key.children) if key.kind == "tuple" else 1), entry)
            pairs.append(self._each(pair, [one(key), inner]))
        return self._each(node, pairs)

    # Products

    def _product(self, node: Node) -> np.ndarray:
        left = self.expanded(node.children[0])
        for sign, child in zip(node.value, node.children[1:]):
            right = self.expanded(child)
            left = self._matrix_product(node, left, right) if sign == "@" else self._binary(node, sign, left, right)
        return left

    def _binary(self, node: Node, sign: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self._each(node._replace(kind="product", value=(sign,)), [left, right])

    def _matrix_product(self, node: Node, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if not left.ndim or not right.ndim or left.shape[-1] != right.shape[0]:
            raise self._resolver.fail(node, f"@ cannot multiply the shapes {left.shape} and {right.shape}")
        products = self._binary(node, "*", left[..., None, :] if right.ndim > 1 else left, right.T)
        return along(products, lambda terms: joined(node, "sum", [t for t in terms if not _is_nought(t)] or terms[:1]))

    # Calls

    def _call(self, node: Node) -> np.ndarray:
        name, count = node.value, len(node.children)
        if name in distributions.ARRAY_FUNCTIONS and not (name in FUNCTIONS and count > 1):
            return self._made(node) if name in _MAKERS else self._of_array(node)
        keyed = [child for child in node.children if child.kind == "keyword" and child.value == "noise"]
        read = self._weights if name == "Categorical" else self.expanded
        calls = self._each(
            node, [read(child) for child in node.children if child not in keyed or not name[0].isupper()]
        )
        if not name[0].isupper():
            return calls
        terms = components(self._term(keyed), calls.shape)
        return boxed([with_noise(call, term) for call, term in zip(calls.flat, terms)], calls.shape)

    def _term(self, keyed: Sequence[Node]) -> str:
        self._terms += not keyed
        return str(tables.literal(keyed[0].children[0]) if keyed else self._terms - 1)

    def _weights(self, node: Node) -> np.ndarray:
        """A Categorical's argument, whose last axis stays a list or a dict."""
        if node.kind == "keyword":
            return self._each(node, [self._weights(node.children[0])])
        if node.kind == "dict":
            return self._table(node, 1, self.expanded)
        if node.kind == "if":
            then, condition, otherwise = node.children
            return self._each(node, [self._weights(then), self.expanded(condition), self._weights(otherwise)])
        if node.kind == "subscript" and _is_table(*(parts := self._parts(node))):
            return self._looked_up(node, *parts, self._weights)
        value = self.expanded(node)
        return along(value, lambda entries: listed(node, entries)) if value.ndim else value

    def _made(self, node: Node) -> np.ndarray:
        counts, make = _MAKERS[node.value]
        args = [self._constant(child) for child in node.children]
        sizes = args[-1:] if node.value == "linspace" else args
        if len(args) not in counts or None in args or not all(isinstance(size, int) and size > 0 for size in sizes):
            example = "linspace(0, 1, 5)" if node.value == "linspace" else f"{node.value}(5)"
            raise self._resolver.fail(node, f"{node.value} takes numbers that are written out, as in {example}")
        self._require_small(node, (array := self._resolver.at(node, make, *args)).size)
        return boxed([leaf(node, "number", value) for value in array.ravel().tolist()], array.shape)

    def _of_array(self, node: Node) -> np.ndarray:
        if node.value == "MultivariateNormal":
            return self._multivariate_normal(node)
        if len(node.children) != 1 or not (array := self.expanded(node.children[0])).ndim:
            raise self._resolver.fail(
                node, f"{node.value} takes one array{', or 2 or more numbers' * (node.value in FUNCTIONS)}"
            )
        entries = array.ravel().tolist()
        if node.value in ("min", "max"):
            return one(node._replace(children=tuple(entries)) if entries[1:] else entries[0])
        if node.value == "softmax":  # 1 / sum(exp(x - own)), which cannot overflow into NaN
            gaps = self._each(leaf(node, "sum", ("-",)), [array[..., None, :], array[..., None]])
            totals = along(self._each(leaf(node, "call", "exp"), [gaps]), lambda terms: joined(node, "sum", terms))
            return self._binary(node, "/", one(leaf(node, "number", 1)), totals)
        whole = one(joined(node, "product" if node.value == "prod" else "sum", entries))
        return self._binary(node, "/", whole, one(leaf(node, "number", array.size))) if node.value == "mean" else whole

    def _multivariate_normal(self, node: Node) -> np.ndarray:
        resolver = self._resolver
        given = distributions.bind(resolver, node, dict.fromkeys(["loc", *MATRICES], 0))
        values = {name: self.expanded(argument) for name, argument in given.items()}
        loc = values.pop("loc", one(leaf(node, "number", 0)))
        if (
            len(values) != 1
            or (matrix := next(iter(values.values()))).ndim != 2
            or loc.shape not in ((), matrix.shape[:1])
        ):
            raise resolver.fail(
                node, f"MultivariateNormal takes a loc, and one square matrix of its size: {listing(MATRICES)}"
            )
        require_small(resolver, [*loc.flat, *matrix.flat])
        term = self._term([child for child in node.children if child.kind == "keyword" and child.value == "noise"])
        noise = [with_noise(leaf(node, "call", "Normal"), each) for each in components(term, matrix.shape[:1])]
        means, normals = ([*map(resolver.number, nodes)] for nodes in (np.broadcast_to(loc, len(noise)), noise))
        entries = boxed([*map(resolver.number, matrix.flat)], matrix.shape)
        exprs = resolver.at(node, multivariate_normal, means, next(iter(values)), entries, normals)
        return boxed([leaf(node, "value", expr) for expr in exprs])


def may_hold_arrays(node: Node, scope: Scope, is_table: bool = False) -> bool:
    """A quick look, so that plain equations and large tables are resolved as they stand."""
    if node.kind in _PLAIN:
        return False
    if node.kind == "name":
        return bool(scope.shape(node.value)) or scope.canonical(node.value) != node.value
    if node.kind == "subscript":
        table, indices = tables.parts(node)
        if table.kind not in ("list", "dict") or any(may_hold_arrays(index, scope) for index in indices):
            return True
        return any(may_hold_arrays(entry, scope, is_table) for _, entry in tables.cells(table, len(indices)))
    if node.kind == "call":
        is_table = node.value == "Categorical"
        if node.value in distributions.ARRAY_FUNCTIONS and (node.value not in FUNCTIONS or len(node.children) == 1):
            return True
    elif (
        node.kind == "slice" or (node.kind == "list" and not is_table) or (node.kind == "product" and "@" in node.value)
    ):
        return True
    is_table &= node.kind in ("call", "keyword", "if")
    return any(may_hold_arrays(child, scope, is_table) for child in node.children)


def _is_table(base: Node, indices: Sequence[Node]) -> bool:
    return base.kind == "dict" or (base.kind == "list" and all(index.kind != "slice" for index in indices))


def _is_nought(product: Node) -> bool:
    """A weight that is written as 0 makes no edge."""
    return any(factor.kind == "number" and factor.value == 0 for factor in product.children)
