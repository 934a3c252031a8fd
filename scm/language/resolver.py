"""A syntax tree to an expression: names are looked up, labels checked, and noise terms numbered."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scm.equations import labels
from scm.equations.declarations import Scope, reference
from scm.equations.expressions import Const, Expr, Lookup, Op, lookup, negated, op
from scm.equations.labels import States
from scm.equations.operations import FUNCTIONS
from scm.errors import SCMError, error_at, listing
from scm.language import arrays, distributions, tables, trees
from scm.language.syntax import Node

COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
PRODUCTS = {"*": "mul", "/": "div", "//": "floordiv", "%": "mod"}
_CONSTANTS = {"pi": math.pi, "inf": math.inf, **{word: int(value) for word, value in tables.TRUTH_VALUES.items()}}
_SYNONYMS = {"expit": "sigmoid", "minimum": "min", "maximum": "max", "arctan": "atan", "ln": "log"}


class Resolver:
    """Resolves the right-hand side of the equation of `owner`, or, with no owner, a part of a query."""

    def __init__(self, scope: Scope, owner: str | None) -> None:
        self.scope, self.owner = scope, owner
        self.terms: dict[int, str] = {}  # the noise term of each distribution call, by the id of its node
        self._operands: dict[int, Expr] = {}

    def fail(self, node: Node, message: str) -> SCMError:
        return error_at(node.place, f"in {self.owner}: {message}" if self.owner else message)

    def at(self, node: Node, function: Callable[..., Any], *args: Any) -> Any:
        """`function(*args)`, with the place of `node` on its error."""
        try:
            return function(*args)
        except SCMError as error:
            raise self.fail(node, str(error)) from None

    def expanded(self, node: Node) -> np.ndarray | Node:
        """A tree for each component of its value, or just one for a number."""
        if not arrays.may_hold_arrays(node, self.scope):
            return node
        nodes = arrays.Expander(self).expanded(node)
        trees.require_small(self, nodes.ravel().tolist())
        return nodes if nodes.ndim else nodes.item()

    def labels_of(self, node: Node) -> States | None:
        """The labels that an expression takes, or None if it is a number."""
        if node.kind == "name":
            return self.scope.equations[node.value].states if node.value in self.scope.equations else None
        if node.kind == "label":
            return (node.value,)
        if node.kind == "call" and node.value == "Categorical":
            return distributions.labels_of(node)
        if node.kind == "if":
            parts = list(node.children[::2])
        elif node.kind == "subscript":
            table, indices = tables.split(node)
            parts = [entry for _, entry in tables.cells(table, len(indices))]
        else:
            return None
        found = [self.labels_of(part) for part in parts]
        return None if None in found else tuple(dict.fromkeys(label for each in found for label in each or ()))

    def position(self, node: Node, name: str, states: States) -> Expr:
        """An expression as a position among the labels of `name`."""
        if node.kind == "label":
            return Const(self.at(node, labels.position_of, name, states, node.value))
        if node.kind == "name" and node.value in tables.TRUTH_VALUES and not self._is_declared(node.value):
            return Const(self.at(node, labels.position_of, name, states, tables.literal(node)))
        if node.kind == "name" and node.value in states and not self._is_declared(node.value):
            raise self.fail(node, f'unknown name {node.value!r}. Write a label in quotes: "{node.value}"')
        if node.kind == "name" and (own := self.labels_of(node)):
            moved = [self.at(node, labels.position_of, name, states, label) for label in own]
            variable = reference(node.value, self.scope)
            return variable if own == states else Lookup(np.array(moved), (variable,))
        if node.kind == "if":
            return self._conditional(node, lambda branch: self.position(branch, name, states))
        if node.kind == "subscript":
            entries, build = self.table(node)
            return build([self.position(entry, name, states) for entry in entries])
        if node.kind == "call" and node.value == "Categorical":
            return distributions.categorical(self, node, name, states)
        return self.at(node, labels.as_position, name, states, self.number(node), self.scope.ranges)

    def number(self, node: Node) -> Expr:
        """An expression as a number."""
        match node.kind:
            case "number":
                return Const(node.value)
            case "value":
                return node.value
            case "name":
                return self._name(node)
            case "sum":
                terms = map(self.number, node.children)
                return Op("add", tuple(negated(t) if s == "-" else t for s, t in zip(("+", *node.value), terms)))
            case "product":
                return self._product(node)
            case "call":
                return self.call(node)
            case "minus":
                return negated(self.number(node.children[0]))
            case "power" | "and" | "or" | "not":
                return Op("pow" if node.kind == "power" else node.kind, tuple(map(self.number, node.children)))
            case "if":
                return self._conditional(node, self.number)
            case "comparison":
                pairs = tuple(map(self._comparison, node.value, node.children, node.children[1:]))
                return pairs[0] if len(pairs) == 1 else Op("and", pairs)
            case "subscript":
                entries, build = self.table(node)
                return build([self.number(entry) for entry in entries])
            case "label":
                raise self.fail(node, f"expected a number, but got the label {node.value!r}")
            case "keyword":
                raise self.fail(node, f"{node.value}= is not expected here. To compare, write ==")
            case "world":
                raise self.fail(node, "a subscript such as Y{X=0} belongs in a query")
            case "conditions":
                raise self.fail(node, "a bar belongs in a query, as in P(Y=1 | X=1). For logic, write or")
        raise self.fail(node, f"expected one number, but got a {node.kind}")

    def table(self, node: Node) -> tuple[list[Node], Callable[[list[Expr]], Lookup]]:
        """The entries of a subscripted table, and a function that makes the lookup from them once resolved."""
        table, nodes = tables.split(node)
        keys = [key for key, _ in tables.cells(table, len(nodes))]
        axes: list[tables.Axis] = []
        for axis, index in enumerate(nodes):
            states = self.labels_of(index)
            is_listed = table.kind == "list" and states and not labels.spelled_numbers(states)
            by_position = is_listed and all(isinstance(key[axis], int) for key in keys)
            axes.append((_title(index), None if by_position else states))
        entries, spans = tables.arrange(table, axes)

        @functools.cache
        def indices() -> list[Expr]:
            return [self._index(index, span) for index, span in zip(nodes, spans)]

        return entries, lambda resolved: lookup(resolved, tuple(map(len, spans)), indices())

    def call(self, node: Node) -> Expr:
        name, count = _SYNONYMS.get(node.value, node.value), len(node.children)
        if name == "position" and count == 1 and (states := self.labels_of(node.children[0])):
            return self.position(node.children[0], _title(node.children[0]), states)
        if name not in FUNCTIONS:
            return distributions.draw(self, node)
        arity = FUNCTIONS[name].arity
        if count != arity and (arity or count < 2):
            raise self.fail(node, f"{name} takes {arity or '2 or more'} argument{'s' * (arity != 1)}, but got {count}")
        return Op(name, tuple(map(self.number, node.children)))

    def _is_declared(self, name: str) -> bool:
        return name in self.scope.equations or name in self.scope.params

    def _name(self, node: Node) -> Expr:
        if node.value in _CONSTANTS and not self._is_declared(node.value):
            return Const(_CONSTANTS[node.value])
        expr = self.at(node, reference, node.value, self.scope)
        states = self.scope.states(expr)
        return self.at(node, labels.as_number, node.value, states, expr) if states else expr

    def _index(self, node: Node, span: range) -> Expr:
        if states := self.labels_of(node):
            if span != range(len(states)):
                raise self.fail(node, f"{_title(node)} has {len(states)} labels, but the table has {len(span)} entries")
            return self.position(node, _title(node), states)
        return op("add", self.number(node), Const(-span.start)) if span.start else self.number(node)

    def _conditional(self, node: Node, resolve: Callable[[Node], Expr]) -> Expr:
        then, condition, otherwise = node.children
        first = resolve(then)  # Noise terms are numbered in the order of the text.
        return op("if", self.number(condition), first, resolve(otherwise))

    def _product(self, node: Node) -> Expr:
        factors = [self.number(node.children[0])]
        for sign, child in zip(node.value, node.children[1:]):
            if sign == "*":
                factors.append(self.number(child))
            else:
                factors = [op(PRODUCTS[sign], _multiplied(factors), self.number(child))]
        return _multiplied(factors)

    def _comparison(self, sign: str, left: Node, right: Node) -> Expr:
        name, sides = COMPARISONS[sign], (left, right)
        if any(side.kind == "label" for side in sides):
            label, subject = sides if left.kind == "label" else sides[::-1]
            if not (states := self.labels_of(subject)):
                self.number(subject)
                raise self.fail(label, f"{_title(subject)} is a number, but is compared with the label {label.value!r}")
            if name not in ("eq", "ne") and labels.spelled_numbers(states):
                self.position(label, _title(subject), states)
                values = (Const(float(label.value)) if side is label else self.number(side) for side in sides)
                return Op(name, tuple(values))
        else:
            subject, other = sides if self.labels_of(left) else sides[::-1]
            if not (states := self._shared_labels(name, subject, other)):
                return op(name, self._operand(left), self._operand(right))
        return Op(name, tuple(self.position(side, _title(subject), states) for side in sides))

    def _operand(self, node: Node) -> Expr:
        """The middle of a < b < c is used twice, and resolved once."""
        if id(node) not in self._operands:
            self._operands[id(node)] = self.number(node)
        return self._operands[id(node)]

    def _shared_labels(self, comparison: str, subject: Node, other: Node) -> States | None:
        """The labels among which two sides are compared, or None if they are compared as numbers."""
        states, others, is_equality = self.labels_of(subject), self.labels_of(other), comparison in ("eq", "ne")
        if not states:
            return None
        if labels.spelled_numbers(states):
            return states if is_equality and (other.kind == "number" or others == states) else None
        if not others:
            return (
                states
                if other.kind == "number" or (other.kind == "name" and not self._is_declared(other.value))
                else None
            )
        if others != states and (not is_equality or set(states).isdisjoint(others)):
            raise self.fail(subject, f"cannot compare the labels {listing(states)} with {listing(others)}")
        return tuple(dict.fromkeys(states + others))


def _multiplied(factors: list[Expr]) -> Expr:
    return Op("mul", tuple(factors)) if len(factors) > 1 else factors[0]


def _title(node: Node) -> str:
    return node.value if node.kind == "name" else "the expression"
