"""Text to a syntax tree, with a message for each common slip."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import lark

from scm import limits
from scm.errors import Place, SCMError, error_at

STATISTICS = ("P", "E", "Var")


class Node(NamedTuple):
    kind: str
    value: Any
    children: tuple["Node", ...]
    line: int
    column: int

    @property
    def place(self) -> Place:
        return Place(self.line, self.column)


def parse_statements(text: str) -> tuple[Node, ...]:
    return _parse(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n") + "\n", "model")


@functools.lru_cache(256)
def parse_expression(text: str) -> Node:
    """A query, in which `=` compares."""
    return _parse(text, "query")[0]


def descend(node: Node) -> Iterator[Node]:
    """Each node that stands for a value, so not the names of functions."""
    stack = [(node, 0)]
    while stack:
        node, depth = stack.pop()
        if depth > limits.NESTING:
            raise error_at(
                node.place, f"an expression may nest {limits.NESTING} deep. Give its parts to latent variables"
            )
        yield node
        if node.children:
            stack.extend([(child, depth + 1) for child in node.children])


def indexed_name(node: Node) -> str | None:
    """The name that a variable, or a component such as V[3], has among the equations."""
    if node.kind != "subscript":
        return node.value if node.kind == "name" else None
    base, *indices = node.children
    is_plain = indices and all(index.kind == "number" and isinstance(index.value, int) for index in indices)
    return (
        name + "".join(f"[{index.value}]" for index in indices) if is_plain and (name := indexed_name(base)) else None
    )


def _leaf(kind: str, value: Any, token: lark.Token, children: tuple[Node, ...] = ()) -> Node:
    return Node(kind, value, children, token.line or 1, token.column or 1)


def _branch(kind: str, value: Any, children: list[Node]) -> Node:
    return Node(kind, value, tuple(children), children[0].line, children[0].column)


def _number(text: str) -> int | float:
    value = float(text)
    return int(value) if abs(value) < 2**53 and not set(text) & set(".eE") else value


_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}


def _unquoted(text: str) -> str:
    return _ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)) if len(m[1]) > 1 else _ESCAPED.get(m[1], m[1]), text[1:-1])


def _name(token: lark.Token) -> str:
    if token[0] == "`":
        return _unquoted(token)
    if not token.isidentifier():
        offset = next(i for i in range(len(token)) if not token[: i + 1].isidentifier())
        raise error_at(Place(token.line or 1, (token.column or 1) + offset), _unexpected(token[offset]))
    return str(token)


def _operators(kind: str) -> Any:
    return staticmethod(lambda parts: _branch(kind, tuple(map(str, parts[1::2])), parts[::2]))


def _plain(kind: str) -> Any:
    return staticmethod(lambda parts: _branch(kind, None, parts))


def _bracketed(kind: str) -> Any:
    return staticmethod(lambda parts: _leaf(kind, None, parts[0], tuple(parts[1:])))


class _Builder(lark.Transformer):
    model = query = arguments = staticmethod(tuple)
    comparison, sum, product = map(_operators, ("comparison", "sum", "product"))
    conditional, disjunction, conjunction, power = map(_plain, ("if", "or", "and", "power"))
    conditions, tuple = map(_plain, ("conditions", "tuple"))
    negation, list, dict = map(_bracketed, ("not", "list", "dict"))

    def statement(self, parts: Any) -> Node:
        *modifier, name = (part for part in parts[:-2] if not isinstance(part, Node))
        indices = tuple(part for part in parts[:-2] if isinstance(part, Node))
        return _leaf("statement", ("".join(modifier), _name(name), str(parts[-2])), parts[0], (parts[-1], *indices))

    def index(self, parts: Any) -> Node:
        return parts[1]

    def pair(self, parts: Any) -> Node:
        return _branch("pair", None, parts[::2])

    def slice(self, parts: Any) -> Node:
        colon = next(part for part in parts if not isinstance(part, Node))
        ends = (end if isinstance(end, Node) else _leaf("open", None, colon) for end in (parts[0], parts[-1]))
        return _leaf("slice", None, colon, (*ends,))

    def signed(self, parts: Any) -> Node:
        sign, operand = parts
        if sign == "+":
            return operand
        if operand.kind == "number":
            return _leaf("number", -operand.value, sign)
        return _leaf("minus", None, sign, (operand,))

    def call(self, parts: Any) -> Node:
        function, arguments = parts
        if function.kind != "name":
            raise error_at(function.place, "only a name can be called. To multiply, write *")
        return function._replace(kind="call", children=arguments)

    def subscript(self, parts: Any) -> Node:
        return _branch("subscript", None, [parts[0], *parts[1]])

    def world(self, parts: Any) -> Node:
        variable, brace, *settings = parts
        if (name := indexed_name(variable)) is None:
            raise error_at(_leaf("", None, brace).place, "only a variable takes a subscript such as Y{X=0}")
        return variable._replace(kind="world", value=name, children=tuple(settings))

    def keyword(self, parts: Any) -> Node:
        if (name := indexed_name(parts[0])) is None:
            raise error_at(_leaf("", None, parts[1]).place, _unexpected("="))
        return parts[0]._replace(kind="keyword", value=name, children=(parts[2],))

    def number(self, parts: Any) -> Node:
        return _leaf("number", _number(parts[0]), parts[0])

    def numbers(self, parts: Any) -> Node:
        (row,) = parts
        return _leaf("list", None, row, (*(_leaf("number", _number(text), row) for text in row[1:-1].split(",")),))

    def label(self, parts: Any) -> Node:
        return _leaf("label", _unquoted(parts[0]), parts[0])

    def name(self, parts: Any) -> Node:
        return _leaf("name", _name(parts[0]), parts[0])


class _Brackets:
    """Drops line ends inside brackets. In a query, makes `=` a comparison wherever it names no argument."""

    always_accept = ("_NL", "ASSIGN")

    def __init__(self, in_query: bool) -> None:
        self.in_query = in_query

    def process(self, stream: Iterator[lark.Token]) -> Iterator[lark.Token]:
        opened: list[tuple[lark.Token, bool]] = []
        before = previous = lark.Token("", "")
        # By depth: whether a bracket holds interventions, and whether its current item has had no = yet.
        sets, awaiting = dict[int, bool](), set[int]()
        for token in stream:
            if token.type == "_NL" and (opened or self.in_query):
                continue
            if token in ("(", "[", "{"):
                is_call = token == "(" and previous.type == "NAME" and previous not in STATISTICS
                is_world = token == "{" and (previous.type == "NAME" or previous == "]")
                opened.append((token, is_world or (is_call and previous not in ("xor", "min", "max"))))
                sets[len(opened)] = is_world or (is_call and previous == "do")
                awaiting.add(len(opened))
            elif token == ",":
                awaiting.add(len(opened))
            elif token in (")", "]", "}") and opened:
                opened.pop()
            elif token.type == "ASSIGN" and self.in_query:
                is_indexed = previous == "]" and sets.get(len(opened)) and len(opened) in awaiting
                awaiting.discard(len(opened))
                if not (is_indexed or (opened and opened[-1][1] and before in ("(", "{", ","))):
                    token = token.update("COMPARE", "==")
            before, previous = previous, token
            yield token
        if opened:
            bracket = opened[-1][0]
            raise error_at(Place(bracket.line or 1, bracket.column), f"this {bracket} is never closed")


@functools.cache
def _parser(start: str) -> lark.Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    postlex: Any = _Brackets(in_query=start == "query")
    return lark.Lark(grammar, parser="lalr", start=start, postlex=postlex, transformer=_Builder())


def _parse(text: str, start: str) -> Any:
    if len(text) > limits.FILE_BYTES:
        raise SCMError(f"a text may hold {limits.FILE_BYTES:,} characters, but this has {len(text):,}")
    try:
        return _parser(start).parse(text)
    except lark.UnexpectedInput as error:
        raise _explained(error, text) from None


_HINTS = {
    "=": "To compare, write ==. If this starts an equation, a bracket above is not closed",
    "~": "If this starts an equation, a bracket above is not closed",
    "<": "Write an equation with = or ~",
    "&": "Write and",
    "|": "Write or",
    "!": "Write not",
    "?": "Write a if condition else b",
    ".": "Write a name with a dot in back-quotes, and a function without a prefix: exp, not np.exp",
    '"': "The quote is not closed on this line",
    "'": "The quote is not closed on this line",
    "`": "The back-quote is not closed on this line",
    "−": "Write the minus sign as -",
    "×": "Write *",
    "∼": "Write ~",
    "“": "Write straight quotes",
}


def _unexpected(found: str) -> str:
    return f"unexpected {found!r}. {_HINTS[found]}" if found in _HINTS else f"unexpected {found!r}"


def _explained(error: lark.UnexpectedInput, text: str) -> SCMError:
    token = getattr(error, "token", None)
    expected: set[str] = getattr(error, "expected", set())
    if token is None:
        message = _unexpected(text[error.pos_in_stream or 0])
    elif token.type in ("_NL", "$END"):
        wanted = "a value" if "NUMBER" in expected else "= or ~" if "TILDE" in expected else "more, such as else"
        message = f"the line ends where {wanted} was expected. An equation may span lines only inside brackets"
    elif token[:1] in _HINTS and token.type == "NAME" and token[0] != "`":
        message = _unexpected(token[0])
    elif token.type in ("NAME", "NUMBER") and "TILDE" not in expected:
        message = f"unexpected {str(token)!r}. An operator such as * or a comma is missing before it"
    elif token in ("|", ",") and "TILDE" in expected:
        message = f"unexpected {str(token)!r}. An equation defines one variable, and its parents stand on the right"
    else:
        message = _unexpected(str(token))
    line, column = max(error.line or 1, 1), max(error.column or 1, 1)
    source = text.split("\n")[line - 1].replace("\t", " ")
    start = max(column - 60, 0)
    return error_at(Place(line, column), f"{message}\n    {source[start : start + 100]}\n    {'^':>{column - start}}")
