"""The text of a query to terms over one system, which holds every submodel that the query names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from scm import limits
from scm.equations.declarations import Declaration, Equation
from scm.equations.expressions import Column, Const, Expr, Op, Param, Var, children, op, rewrite, variables_in
from scm.equations.queries import Query, Term, levels
from scm.equations.ranges import range_of, within
from scm.equations.system import System
from scm.equations.worlds import Worlds, coupling_note, rename
from scm.errors import SCMError
from scm.language.models import declaration
from scm.language.printer import Printer
from scm.language.resolver import Resolver
from scm.language.syntax import STATISTICS, Node, descend, indexed_name, parse_expression

_LEVEL = Param("")  # In P(Y), stands for each of Y's values in turn.


@dataclass(frozen=True)
class Question:
    """One query or, where it asks for the distribution of `variable`, one for each of its `values`."""

    system: System
    queries: list[Query]
    variable: str | None = None
    values: tuple[object, ...] = ()


def parse_question(text: str, system: System, given: Sequence[Expr]) -> Question:
    tree = parse_expression(text)
    list(descend(tree))
    formula = _Formula(system, given)
    expr = formula.number(tree)
    if not formula.found:
        raise SCMError(f"a query needs a term such as P(Y=1 | X=1), E[Y | do(X=1)] or Var[Y], but got {text!r}")
    joint = formula.worlds.system
    note = coupling_note(joint, formula.joined)
    if formula.spread is None:
        return Question(joint, [Query(expr, tuple(formula.found), text, note)])
    values = levels(joint, formula.spread_copies, limits.DISTRIBUTION_VALUES)

    def at(term: Term, level: int) -> Term:
        return replace(term, target=rewrite(term.target, lambda node: Const(level) if node == _LEVEL else node))

    queries = [Query(expr, tuple(at(term, level) for term in formula.found), text, note) for level in values]
    return Question(joint, queries, formula.spread, tuple(values.values()))


class _Formula(Resolver):
    """Resolves the arithmetic between terms, and gathers the terms."""

    def __init__(self, system: System, given: Sequence[Expr]) -> None:
        super().__init__(system.scope, None)
        self.system, self.worlds = system, Worlds(system)
        self.given = list(given)
        self.found: list[Term] = []
        self.spread: str | None = None
        self.spread_copies: list[str] = []
        self.joined: list[list[str]] = []  # variables of several submodels whose joint distribution a term needs

    def number(self, node: Node) -> Expr:
        if node.kind == "call" and node.value in STATISTICS:
            return self._term(node, node.value, node.children)
        if node.kind == "subscript" and indexed_name(node) in self.system.params:
            return Const(self.system.params[str(indexed_name(node))])
        if node.kind == "subscript" and node.children[0].kind == "name":
            if node.children[0].value not in STATISTICS:
                raise self.fail(node, f"expected P(...), E[...] or Var[...], but got {node.children[0].value}[...]")
            return self._term(node, node.children[0].value, node.children[1:])
        if node.kind == "name" and node.value in self.system.params:
            return Const(self.system.params[node.value])
        if node.kind in ("name", "world") and node.value in self.system.equations:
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
        stage = _Stage(self, self.system, {})
        stage = stage.submodel([item for call in after_bar if _is_do(call) for item in call.children or [call]])
        if statistic == "P" and len(targets) == 1 and (name := indexed_name(targets[0])):
            targets = [targets[0]._replace(kind="name", value=name, children=())]
        is_spread = statistic == "P" and len(targets) == 1 and targets[0].kind in ("name", "world")
        spread_name = self._spread_over(targets[0]) if is_spread else ""
        targets = [*map(stage.plain, targets)]
        events = [stage.plain(item) for item in after_bar if not _is_do(item)]
        inner = Resolver(stage.system.scope, None)
        if not is_spread:
            targets = [part for target in targets for part in _components(inner, target, statistic == "P")]
        events = [part for event in events for part in _components(inner, event, True)]
        if is_spread:
            target: Expr = op("eq", Var(targets[0].value), _LEVEL)
        else:
            target = _all([_event(inner, part) for part in targets]) if statistic == "P" else inner.number(targets[0])
        conditions = [_event(inner, item) for item in events] + self.given
        renamed = stage.enter(variables_in(target, *conditions))
        if is_spread:
            self.spread, copy = spread_name, renamed.get(targets[0].value, targets[0].value)
            self.spread_copies.append(copy)
        shown = [
            Printer(stage.system).expression(condition).replace("`", "" if stage.borrowed else "`")
            for condition in conditions
        ]
        term = Term(
            "variance" if statistic == "Var" else "mean",
            rename(target, renamed),
            rename(_all(conditions), renamed) if conditions else None,
            ", ".join([*shown, *([f"do({stage.setting})"] if stage.setting else [])]),
        )
        if stage.borrowed:
            is_sum = statistic == "E" and isinstance(term.target, Op) and term.target.name == "add"
            evidence = [term.condition] if term.condition else []
            self.joined += [
                variables_in(part, *evidence) for part in (children(term.target) if is_sum else [term.target])
            ]
        if term not in self.found:
            self.found.append(term)
        return Param(str(self.found.index(term)))

    def _spread_over(self, node: Node) -> str:
        self.at(node, self.system.equation, node.value)
        if self.spread not in (None, node.value):
            raise self.fail(node, f"a query can give the distribution of one variable, but asks for {self.spread} too")
        return node.value


class _Stage:
    """A submodel in which a part of a query is read. A variable of another submodel is `borrowed` into it as a root."""

    def __init__(self, formula: _Formula, system: System, borrowed: Mapping[str, str], setting: str = "") -> None:
        self._formula, self.system, self.borrowed, self.setting = formula, system, dict(borrowed), setting

    def submodel(self, settings: Sequence[Node]) -> "_Stage":
        changes: dict[str, Declaration] = {}
        for item in settings:
            if item.kind != "keyword":
                raise self._formula.fail(item, "do() takes assignments, as in do(X=1), and so does a subscript")
            self._formula.at(item, self.system.equation, item.value, True)
            if item.value in changes:
                raise self._formula.fail(item, f"the intervention sets {item.value} twice")
            changes[item.value] = declaration(item.value, self.plain(item.children[0]))
        if not changes:
            return self
        world = self.system.do(changes)
        shown = [f"{name}={Printer(world).right_side(name).replace('`', '')}" for name in world.history[-1]]
        return _Stage(self._formula, world, self.borrowed, ", ".join([self.setting] * bool(self.setting) + shown))

    def enter(self, names: Iterable[str]) -> dict[str, str]:
        return self._formula.worlds.enter(self.system, self.setting, names, self.borrowed)

    def plain(self, node: Node) -> Node:
        """With each subscripted variable as a name, which this stage then has."""
        if node.kind == "subscript" and node.children[0].kind == "world":  # Y{X=0}[3] is Y[3]{X=0}.
            world, *indices = node.children
            if name := indexed_name(node._replace(children=(world._replace(kind="name"), *indices))):
                node = world._replace(value=name)
        if node.kind == "world" and (shape := self.system.schema.shape(node.value)):
            rows = [self.plain(node._replace(value=f"{node.value}[{at}]")) for at in range(shape[0])]
            return node._replace(kind="list", value=None, children=tuple(rows))
        if node.kind != "world":
            return node._replace(children=tuple(map(self.plain, node.children))) if node.children else node
        states = self._formula.at(node, self.system.equation, node.value).states
        inner = self.submodel(node.children)
        copy = inner.enter([node.value]).get(node.value, node.value)
        name = next((name for name, other in self.borrowed.items() if other == copy), None)
        if name is None:
            self.borrowed[name := self.system.fresh(f"{node.value}{{{inner.setting}}}")] = copy
            self.system = self.system.with_equations(
                {name: Equation(Column(0, inner.system.ranges[node.value]), states)}
            )
        return node._replace(kind="name", value=name, children=())


def _components(resolver: Resolver, node: Node, is_event: bool) -> list[Node]:
    """An event on an array holds for each of its components."""
    if isinstance(nodes := node if _is_do(node) else resolver.expanded(node), Node):
        return [nodes]
    if not is_event:
        raise resolver.fail(node, f"expected one number, but this has the shape {nodes.shape}. Pick one, as in V[0]")
    return nodes.ravel().tolist()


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
