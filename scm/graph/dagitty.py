"""dagitty's text, which is a dialect of DOT."""

import functools
import math
import re
from itertools import pairwise
from typing import Any

import lark

from scm import limits
from scm.errors import Place, SCMError, error_at, unknown
from scm.graph.structure import ROLES, Edge, as_edge
from scm.graph.writers import DOT_ENDS

_GRAMMAR = r"""
start: _statements
_statements: (statement | option | ";" | ",")*
statement: operand (MARK operand)* attributes?
?operand: NAME -> node
        | "{" _statements "}" -> group
option: NAME "=" (NAME | NEGATIVE)
attributes: "[" (attribute | ";" | ",")* "]"
attribute: NAME ("=" (NAME | NEGATIVE))?

MARK: /<->|<-@|<--?|@->|@-@|@--|--@|--?>|---?/
NAME: /[\w.]+|"([^"\\]|\\.)*"/s
NEGATIVE: /-[\d.]+/
%ignore /\s+|(#|\/\/)[^\n]*|\/\*.*?\*\//s
"""
HEADER = re.compile(
    r'(?:\s|(?:#|//)[^\n]*\n)*+(?:strict\s+)?(dag|mag|pdag|pag|digraph|graph)(?:\s+(?:\w+|"[^"]*"))?\s*(?=\{)', re.I
)
_ROLES = {
    **{spelling: role for role in ROLES for spelling in (role, role[0])},
    "source": "exposure",
    "target": "outcome",
    "unobserved": "latent",
    "u": "latent",
}
_DIRECTIONS = {"both": "<>", "back": "<-", "none": "--", "forward": "->"}


class _Reader(lark.Transformer):
    """Each statement gives its nodes, and its findings in a list that its group takes over."""

    def node(self, parts: Any) -> tuple[list[str], list[Any]]:
        return [name := _unquoted(parts[0])], [("node", name, parts[0])]

    def attribute(self, parts: Any) -> tuple[lark.Token, str]:
        return parts[0], _unquoted(parts[1]) if parts[1:] else "true"

    def attributes(self, parts: Any) -> dict[lark.Token, str]:
        return dict(parts)

    def option(self, _: Any) -> tuple[list[str], list[Any]]:
        return [], []

    def group(self, parts: Any) -> tuple[list[str], list[Any]]:
        return list({node: None for nodes, _ in parts for node in nodes}), [
            each for _, found in parts for each in found
        ]

    start = group

    def statement(self, parts: Any) -> tuple[list[str], list[Any]]:
        notes = parts.pop() if isinstance(parts[-1], dict) else {}
        nodes, found = self.group(parts[::2])
        found += [
            ("edges", left[0], mark, right[0], notes) for mark, (left, right) in zip(parts[1::2], pairwise(parts[::2]))
        ]
        return nodes, found + [("notes", nodes, notes)] * (len(parts) == 1 and bool(notes))


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", transformer=_Reader())


def parse(text: str) -> dict[str, Any]:
    """The keywords of a graph."""
    kind = ""
    if header := HEADER.match(text):
        kind, text = header[1].lower(), re.sub(r"[^\n]", " ", header[0]) + text[header.end() :]
    if kind == "digraph":  # DOT's statements of defaults look like nodes.
        text = re.sub(
            r"(?m)((?:^|[;{])\s*)(?:node|edge|graph)\s*\[[^\]]*\]",
            lambda m: m[1] + "\n" * m[0][len(m[1]) :].count("\n"),
            text,
        )
    try:
        read: Any = _parser().parse(text)
    except lark.UnexpectedInput as error:
        found = getattr(error, "token", None)
        what = (
            "end. A bracket is not closed, or an edge has no target"
            if found == ""
            else repr(str(found or getattr(error, "char", "")))
        )
        raise error_at(
            Place(max(error.line or 1, 1), max(error.column or 1, 1)),
            f'unexpected {what}. Expected a diagram such as dag {{ Z -> X -> Y; X <-> Y }}, with odd names in "quotes"',
        ) from None
    graph: dict[str, Any] = {"edges": [], "nodes": {}, "positions": {}, **{role: [] for role in ROLES}}
    for finding in read[1]:
        match finding:
            case ("node", name, _):
                graph["nodes"][name] = None
            case ("edges", left, mark, right, notes):
                if len(graph["edges"]) + len(left) * len(right) > limits.EDGES:
                    raise SCMError(f"a graph may have {limits.EDGES:,} edges")
                graph["edges"] += _edges(left, mark, right, notes)
            case ("notes", nodes, notes):
                for key, value in notes.items():
                    _note(graph, nodes, key, value, is_dot=kind == "digraph")
    return graph | {"kind": None if kind in ("", "dag", "digraph") else kind}


def _edges(left: list[str], token: lark.Token, right: list[str], notes: dict[str, str]) -> list[Edge]:
    mark = token.replace("@", "o")
    if ends := _DIRECTIONS.get(notes.get("dir", "")):
        shapes = {shape: sign for sign, shape in DOT_ENDS.items() if sign in "-o"}
        near, far = (
            end if end == "-" else shapes.get(notes.get(key, ""), end)
            for end, key in zip(ends, ("arrowtail", "arrowhead"))
        )
        mark = f"{near}-{far}"
    try:
        return [as_edge((a, mark, b)) for a in left for b in right]
    except SCMError as error:
        raise error_at(Place(token.line or 1, token.column), str(error)) from None


def _note(graph: dict[str, Any], nodes: list[str], key: lark.Token, value: str, is_dot: bool) -> None:
    name, place = _unquoted(key).lower(), Place(key.line or 1, key.column)
    if name == "pos":
        try:
            x, y = map(float, value.removesuffix("!").split(","))
        except ValueError:
            x = y = math.nan
        if not math.isfinite(x + y):
            raise error_at(place, f'expected a position such as pos="1.5,2", but got {value!r}')
        graph["positions"] |= dict.fromkeys(nodes, (x, -y if is_dot else y))
    elif name in _ROLES and value.lower() in ("true", "1"):
        graph[_ROLES[name]] += nodes
    elif value == "true" and not is_dot:  # A misspelt [latent] would change every answer.
        raise error_at(place, unknown("role", name, ROLES))


def _unquoted(token: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", token[1:-1]) if token[0] == '"' else str(token)
