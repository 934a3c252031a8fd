"""The text of a query to terms over one system, which holds every submodel that the query names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from scm import limits
from scm.equations.expressions import Const, Expr, Op, Param, Var, op, rewrite, walk
from scm.equations.queries import Query, Term, holds_value, levels
from scm.equations.ranges import range_of, within
from scm.equations.system import Declaration, System
from scm.equations.worlds import Worlds, rename
from scm.errors import SCMError
from scm.language.models import declaration
from scm.language.printer import Printer
from scm.language.resolver import Resolver
from scm.language.syntax import STATISTICS, Node, descend, parse_expression

_LEVEL = Param("")  # In P(Y), stands for each of Y's values in turn.


@dataclass(frozen=True)
class Question:
    """One query or, where it asks for the distribution of `variable`, one for each of its `values`."""

    system: System
    queries: list[Query]
    variable: str | None = None
    values: tuple[object, ...] = ()


def parse_question(text: str, system: System, given: Mapping[str, object]) -> Question:
    tree = parse_expression(text)
    list(descend(tree))
    formula = _Formula(system, given)
    expr = formula.number(tree)
    if not formula.found:
        raise SCMError(f"a query needs a term such as P(Y=1 | X=1), E[Y | do(X=1)] or Var[Y], but got {text!r}")
    joint = formula.worlds.system
    if formula.spread is None:
        return Question(joint, [Query(expr, tuple(formula.found), text)])
    values = levels(joint, formula.spread_copies, limits.DISTRIBUTION_VALUES)

    def at(term: Term, level: int) -> Term:
        return replace(term, target=rewrite(term.target, lambda node: Const(level) if node == _LEVEL else node))

    queries = [Query(expr, tuple(at(term, level) for term in formula.found), text) for level in values]
    return Question(joint, queries, formula.spread, tuple(values.values()))


class _Formula(Resolver):
    """Resolves the arithmetic between terms, and gathers the terms."""

    def __init__(self, system: System, given: Mapping[str, object]) -> None:
        super().__init__(system.scope, None)
        self.system, self.worlds = system, Worlds(system)
        self.given = [holds_value(system, name, value) for name, value in given.items()]
        self.found: list[Term] = []
        self.spread: str | None = None
        self.spread_copies: list[str] = []

    def number(self, node: Node) -> Expr:
        if node.kind == "call" and node.value in STATISTICS:
            return self._term(node, node.value, node.children)
        if node.kind == "subscript" and node.children[0].kind == "name":
            if node.children[0].value not in STATISTICS:
                raise self.fail(node, f"expected P(...), E[...] or Var[...], but got {node.children[0].value}[...]")
            return self._term(node, node.children[0].value, node.children[1:])
        if node.kind == "name" and node.value in self.system.params:
            return Const(self.system.params[node.value])
        if node.kind == "name" and node.value in self.system.equations:
            raise self.fail(node, f"{node.value} must stand inside a term, as in E[{node.value}] or P({node.value}=1)")
        if node.kind not in ("number", "name", "sum", "product", "minus", "power", "call") or (
            node.kind == "product" and not {"*", "/"}.issuperset(node.value)
        ):
            raise self.fail(node, "expected P(...), E[...] or Var[...], or arithmetic on such terms")
        if node.kind == "call" and node.value not in ("log", "exp", "sqrt", "logit"):
            raise self.fail(node, f"expected P(...), E[...], Var[...], log, exp, sqrt or logit, not {node.value}")
        return super().number(node)

    def _term(self, node: Node, statistic: str, parts: tuple[Node, ...]) -> Expr:
        targets = [part for part in parts if part.kind != "conditions"]
        after_bar = [item for part in parts if part.kind == "conditions" for item in part.children]
        if not targets or (statistic != "P" and len(targets) > 1):
            raise self.fail(node, f"{statistic} takes one expression before the bar, but got {len(targets)}")
        changes = self._changes([item for item in after_bar if _is_do(item)])
        world = self.system.do(changes) if changes else self.system
        inner = Resolver(world.scope, None)
        is_spread = statistic == "P" and len(targets) == 1 and targets[0].kind == "name"
        if is_spread:
            target: Expr = op("eq", Var(self._spread_over(targets[0])), _LEVEL)
        else:
            target = _all([_event(inner, part) for part in targets]) if statistic == "P" else inner.number(targets[0])
        conditions = [_event(inner, item) for item in after_bar if not _is_do(item)] + self.given
        needed = {part.name for expr in [target, *conditions] for part in walk(expr) if isinstance(part, Var)}
        printer = Printer(world)
        setting = ", ".join(f"{name}={printer.right_side(name)}" for name in changes)
        renamed = self.worlds.enter(world, setting, needed)
        if is_spread:
            self.spread_copies.append(renamed.get(targets[0].value, targets[0].value))
        term = Term(
            "variance" if statistic == "Var" else "mean",
            rename(target, renamed),
            rename(_all(conditions), renamed) if conditions else None,
            ", ".join([*map(printer.expression, conditions), *([f"do({setting})"] if changes else [])]),
        )
        if term not in self.found:
            self.found.append(term)
        return Param(str(self.found.index(term)))

    def _spread_over(self, node: Node) -> str:
        self.at(node, self.system.equation, node.value)
        if self.spread not in (None, node.value):
            raise self.fail(node, f"a query can give the distribution of one variable, but asks for {self.spread} too")
        self.spread = node.value
        return node.value

    def _changes(self, calls: list[Node]) -> dict[str, Declaration]:
        changes: dict[str, Declaration] = {}
        for item in (item for call in calls for item in call.children or [call]):
            if item.kind != "keyword":
                raise self.fail(item, "do() takes assignments, as in do(X=1)")
            self.at(item, self.system.equation, item.value)
            if item.value in changes:
                raise self.fail(item, f"do() sets {item.value} twice")
            changes[item.value] = declaration(item.value, item.children[0])
        return changes


def _is_do(node: Node) -> bool:
    return node.kind == "call" and node.value == "do"


def _event(resolver: Resolver, node: Node) -> Expr:
    if _is_do(node):
        raise resolver.fail(node, "do() belongs after the bar, as in P(Y=1 | do(X=1))")
    if node.kind != "name" and within(range_of(event := resolver.number(node), resolver.scope.ranges), 0, 1):
        return event
    raise resolver.fail(node, "expected something that is true or false, such as X=1 or Z > 0")


def _all(events: list[Expr]) -> Expr:
    return Op("and", tuple(events)) if len(events) > 1 else events[0]
