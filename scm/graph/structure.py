"""Nodes and marked edges, with what a diagram says about its nodes."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from scm import limits
from scm.errors import SCMError, listing, unknown

Nodes = str | Iterable[str]
Edge = tuple[str, str, str]

ROLES = ("latent", "exposure", "outcome", "adjusted", "selected")
SYMMETRIC = ("<->", "---", "o-o")
# Each way to write a mark: the mark that is kept, and whether its ends are then swapped.
SPELLINGS = {
    **{mark: (mark, False) for mark in ("-->", "o->", "--o", *SYMMETRIC)},
    "->": ("-->", False),
    "--": ("---", False),
    "<-": ("-->", True),
    "<--": ("-->", True),
    "<-o": ("o->", True),
    "o--": ("--o", True),
}


class Structure:
    """`kind` is "dag", "mag", "pdag", "pag" or "graph", which is undirected."""

    latent: frozenset[str]
    exposure: frozenset[str]
    outcome: frozenset[str]
    adjusted: frozenset[str]
    selected: frozenset[str]

    def __init__(
        self,
        edges: Any = (),
        nodes: Nodes = (),
        latent: Nodes = (),
        *,
        exposure: Nodes = (),
        outcome: Nodes = (),
        adjusted: Nodes = (),
        selected: Nodes = (),
        positions: Mapping[str, Sequence[float]] | None = None,
        kind: str | None = None,
    ) -> None:
        unique: dict[Edge, None] = {}
        for tail, mark, head in map(as_edge, edges):
            if mark not in SYMMETRIC or (head, mark, tail) not in unique:
                unique[tail, mark, head] = None
            if len(unique) > limits.EDGES:
                raise SCMError(f"a graph may have {limits.EDGES:,} edges")
        self.edges = tuple(unique)
        self.nodes = tuple(dict.fromkeys([*names_in(nodes), *(node for edge in self.edges for node in edge[::2])]))
        for node in self.nodes:
            if not isinstance(node, str) or not node:
                raise SCMError(f"a node's name must be a string that is not empty, but got {node!r}")
        self._numbers = {node: number for number, node in enumerate(self.nodes)}
        for role, members in zip(ROLES, (latent, exposure, outcome, adjusted, selected)):
            setattr(self, role, frozenset(self._named(self._numbered(members))))
        self._numbered(positions or ())
        self.positions = {node: (float(x), float(y)) for node, (x, y) in (positions or {}).items()}
        self.kind = kind or kind_of(self.edges)

    def roles(self, node: str) -> list[str]:
        return [role for role in ROLES if node in getattr(self, role)]

    def __repr__(self) -> str:
        edges = listing((" ".join(edge) for edge in self.edges), most=30)
        return f"{type(self).__name__}({len(self.nodes)} nodes: {edges or 'no edges'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def _content(self) -> tuple[frozenset[object], ...]:
        edges = ((mark, frozenset((a, b))) if mark in SYMMETRIC else (a, mark, b) for a, mark, b in self.edges)
        return frozenset(self.nodes), frozenset(edges), self.latent

    def _numbered(self, nodes: Nodes) -> set[int]:
        try:
            return {self._numbers[node] for node in names_in(nodes)}
        except KeyError as error:
            raise SCMError(unknown("node", error.args[0], self.nodes)) from None
        except TypeError:
            raise SCMError(f"expected a node's name, or several, but got {nodes!r}") from None

    def _named(self, numbers: Iterable[int]) -> list[str]:
        return [self.nodes[number] for number in numbers if number < len(self.nodes)]

    def _notes(self, nodes: Iterable[str]) -> dict[str, Any]:
        """The keywords that carry these nodes over to another graph."""
        kept = set(nodes)
        notes: dict[str, Any] = {role: getattr(self, role) & kept for role in ROLES}
        notes["positions"] = {node: place for node, place in self.positions.items() if node in kept}
        return notes | {"nodes": [node for node in self.nodes if node in kept]}


def names_in(nodes: Nodes) -> Iterable[str]:
    return [nodes] if isinstance(nodes, str) else nodes


def lookalikes(names: Iterable[str]) -> list[list[str]]:
    """Groups of words that differ only in case, in Unicode form or by a full stop. X and x are not among them."""
    groups = defaultdict(list)
    for name in dict.fromkeys(names):
        form = unicodedata.normalize("NFKC", name)
        groups[form.casefold().rstrip(".") if len(form) > 2 else form].append(name)
    return [group for group in groups.values() if group[1:]]


def kind_of(edges: Iterable[Edge]) -> str:
    marks = {mark for _, mark, _ in edges}
    return "dag" if marks <= {"-->", "<->"} else "pag" if any("o" in mark for mark in marks) else "pdag"


def as_edge(edge: Sequence[str]) -> Edge:
    match edge:
        case (str(a), str(b)):
            return str(a), "-->", str(b)
        case (str(a), str(spelling), str(b)) if spelling in SPELLINGS and (a != b or SPELLINGS[spelling][0] == "-->"):
            mark, is_swapped = SPELLINGS[spelling]
            return (str(b), mark, str(a)) if is_swapped else (str(a), mark, str(b))
    raise SCMError(f"expected an edge between two names, such as ('A', 'B') or ('A', '<->', 'B'), but got {edge!r}")
