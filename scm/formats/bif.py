"""The Bayesian Interchange Format, as bnlearn, pgmpy, aGrUM and JavaBayes write it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scm.equations.labels import position_of
from scm.equations.system import System
from scm.errors import Place, SCMError, error_at
from scm.formats.networks import Network, numbers

# Commas and bars only separate, and some writers leave them out.
_TOKEN = re.compile(r'//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)|"[^"\n]*"|[{}();\n]|(?:[^\s{}();,|"/]|/(?![/*]))+')
_SIZE = re.compile(r"discrete\[(\d{1,9})\]", re.IGNORECASE)


@dataclass
class _Block:
    """A keyword with its words, and the statements between its braces."""

    line: int
    head: list[str]
    statements: list[tuple[int, list[str]]]


def parse(text: str) -> System:
    network, tables = Network(), []
    for block in _blocks(text):
        keyword = block.head[0].lower() if block.head else "{"
        if keyword == "variable":
            _declare(network, block)
        elif keyword == "probability":
            tables.append(block)
        elif keyword != "network":
            raise error_at(Place(block.line), f"expected network, variable or probability, but got {keyword!r}")
    for block in tables:
        _define(network, block)
    return network.system()


def _blocks(text: str) -> Iterator[_Block]:
    line, start, depth = 1, 1, 0
    words: list[str] = []
    block = _Block(1, [], [])
    for token in _TOKEN.findall(text.replace("\r\n", "\n").replace("\r", "\n")):
        if token == "\n" or token.startswith(("//", "/*")):
            line += token.count("\n")
            continue
        start = start if words else line
        depth += (token == "{") - (token == "}")
        if depth < 0:
            raise error_at(Place(line), "this } closes nothing")
        if token == "{" and depth == 1:
            block, words = _Block(start, words, []), []
        elif token == ";" or (token == "}" and depth == 0):
            if words and depth == 0 and token == ";":
                raise error_at(Place(start), f"expected a block in braces after {words[0]!r}")
            if words and words[0].lower() != "property":
                block.statements.append((start, words))
            words = []
            if token == "}":
                yield block
        else:
            words.append(token)
    if depth or words:
        raise error_at(Place(block.line if depth else start), "the file ends inside this block")


def _unquoted(words: list[str]) -> list[str]:
    return [word.strip('"') for word in words]


def _declare(network: Network, block: _Block) -> None:
    line, name = block.line, " ".join(_unquoted(block.head[1:]))
    try:
        if len(block.statements) > 1:
            line, words = block.statements[1]
            raise SCMError(f"expected a property or }} after the type of {name}, but got {' '.join(words[:12])!r}")
        line, words = block.statements[0] if block.statements else (line, ["nothing"])
        opening = words.index("{") if "{" in words else 0
        size = _SIZE.fullmatch("".join(words[1:opening]))
        if words[0].lower() != "type" or not size or words[-1] != "}":
            raise SCMError(f"expected type discrete [2] {{yes, no}}; for {name}, but got {' '.join(words[:12])}")
        labels = _unquoted(words[opening + 1 : -1])
        if len(labels) != int(size[1]):
            raise SCMError(
                f"{name} declares {size[1]} states, but lists {len(labels)}. A label with spaces needs quotes"
            )
        network.declare(name, labels)
    except SCMError as error:
        raise error_at(Place(line), str(error)) from None


def _define(network: Network, block: _Block) -> None:
    line, head = block.line, block.head
    try:
        if len(head) < 4 or head[1] != "(" or head[-1] != ")":
            raise SCMError(f"expected probability (child | parents), but got {' '.join(head[:12])}")
        name, *parents = _unquoted(head[2:-1])
        shape = network.shape(name, parents)
        table, is_set, default = np.zeros(shape), np.zeros(shape[:-1], bool), None
        for line, words in block.statements:  # noqa: B007 - the line of an error
            keyword = words[0].lower()
            if keyword == "(" and ")" in words:
                end = words.index(")")
                index = _row(network, name, parents, _unquoted(words[1:end]))
                if is_set[index]:
                    raise SCMError(f"the table of {name} has two rows for {network.row_name(parents, index)}")
                table[index], is_set[index] = numbers(name, words[end + 1 :], shape[-1]), True
            elif keyword == "default" and len(words) - 1 == shape[-1] and default is None:
                default = numbers(name, words[1:], shape[-1])
            elif keyword in ("table", "default") and not is_set.any():
                # A flat table lists the child slowest and the last parent fastest.
                flat = np.array(numbers(name, words[1:], math.prod(shape)))
                table, is_set[...] = np.moveaxis(flat.reshape(shape[-1], *shape[:-1]), 0, -1), True
            else:
                raise SCMError(f"expected rows or one table for {name}, but got {' '.join(words[:12])}")
        line = block.line
        if default is not None:
            table[~is_set] = default
        elif not is_set.all():
            missing = network.row_name(parents, np.argwhere(~is_set)[0].tolist())
            raise SCMError(f"the table of {name} is incomplete: it has no row{f' for {missing}' * bool(parents)}")
        network.define(name, parents, table, Place(line))
    except SCMError as error:
        raise error_at(Place(line), str(error)) from None


def _row(network: Network, name: str, parents: list[str], labels: list[str]) -> tuple[int, ...]:
    if len(labels) != len(parents):
        raise SCMError(f"{name} has {len(parents)} parents, but this row names {len(labels)} labels")
    return tuple(position_of(parent, network.states[parent], label) for parent, label in zip(parents, labels))
