"""A graph as text."""

import csv
import io
import re
from collections.abc import Callable, Iterable

from scm.errors import SCMError, listing
from scm.graph.structure import Structure, lookalikes
from scm.storage import as_cell

DAGITTY_MARKS = {"-->": "->", "<->": "<->", "---": "--", "o->": "@->", "o-o": "@-@", "--o": "--@"}
DOT_ENDS = {"<": "normal", ">": "normal", "-": "none", "o": "odot"}
_MERMAID_MARKS = {"-->": "-->", "<->": "<-.->", "---": "---", "o->": '-->|"o→"|', "o-o": "o--o", "--o": "--o"}
_MOST_MATRIX_NODES = 5000


def _quoted(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def dagitty(graph: Structure) -> str:
    shown = {node: node if re.fullmatch(r"[\w.]+", node, re.ASCII) else _quoted(node) for node in graph.nodes}
    lines = []
    for node in graph.nodes:
        notes = graph.roles(node)
        if node in graph.positions:
            notes.append('pos="{:.12g},{:.12g}"'.format(*graph.positions[node]))
        lines.append(shown[node] + f" [{','.join(notes)}]" * bool(notes))
    lines += [f"{shown[a]} {DAGITTY_MARKS[mark]} {shown[b]}" for a, mark, b in graph.edges]
    return "\n".join([f"{graph.kind} {{", *lines, "}\n"])


def tetrad(graph: Structure) -> str:
    if odd := [node for node in graph.nodes if re.search(r"[\s;,()]", node)]:
        raise SCMError(f"Tetrad's text cannot hold a space, a comma, ; or a bracket in a name: {listing(odd)}")
    nodes = ";".join(f"({node})" if node in graph.latent else node for node in graph.nodes)
    edges = (f"{number}. {a} {mark} {b}" for number, (a, mark, b) in enumerate(graph.edges, 1))
    return "\n".join(["Graph Nodes:", nodes, "", "Graph Edges:", *edges, ""])


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


def edges(graph: Structure) -> str:
    """A row without a target is a node that has roles, no edge, or a name very like another's."""
    linked = {node for edge in graph.edges for node in edge[::2]}.difference(*lookalikes(graph.nodes))
    nodes = [(as_cell(n), "", " ".join(graph.roles(n))) for n in graph.nodes if n not in linked or graph.roles(n)]
    return _csv([("from", "to", "mark"), *((as_cell(a), as_cell(b), mark) for a, mark, b in graph.edges), *nodes])


def matrix(graph: Structure) -> str:
    if graph.latent or any(mark != "-->" for _, mark, _ in graph.edges):
        raise SCMError('a matrix holds only directed edges between observed nodes. Use the format "edges"')
    if len(graph.nodes) > _MOST_MATRIX_NODES:
        raise SCMError(f'a matrix may have {_MOST_MATRIX_NODES:,} nodes. Use the format "edges"')
    pairs = {edge[::2] for edge in graph.edges}
    rows = ([as_cell(a), *(int((a, b) in pairs) for b in graph.nodes)] for a in graph.nodes)
    return _csv([["", *map(as_cell, graph.nodes)], *rows])


def dot(graph: Structure) -> str:
    lines = [_quoted(node) + " [style=dashed, latent=true]" * (node in graph.latent) for node in graph.nodes]
    for a, mark, b in graph.edges:
        style = f" [dir=both, arrowtail={DOT_ENDS[mark[0]]}, arrowhead={DOT_ENDS[mark[2]]}]" * (mark != "-->")
        lines.append(f"{_quoted(a)} -> {_quoted(b)}{style}")
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def mermaid(graph: Structure) -> str:
    keys, lines = {node: f"n{at}" for at, node in enumerate(graph.nodes)}, ["flowchart TD"]
    for node, key in keys.items():
        label = re.sub(r"[^\w .]|(?<![^\W_])_|_(?![^\W_])|(?<=\d)\.(?= )", lambda found: f"#{ord(found[0])};", node)
        lines.append(f'{key}("{label}")' + ":::latent" * (node in graph.latent))
    lines += [f"{keys[a]} {_MERMAID_MARKS[mark]} {keys[b]}" for a, mark, b in graph.edges]
    return "\n  ".join(lines + ["classDef latent stroke-dasharray: 4 3"] * bool(graph.latent)) + "\n"


FORMATS: dict[str, Callable[[Structure], str]] = {
    each.__name__: each for each in (dagitty, tetrad, edges, matrix, dot, mermaid)
}
BY_SUFFIX = {
    ".dagitty": "dagitty",
    ".txt": "dagitty",
    ".tetrad": "tetrad",
    ".csv": "edges",
    ".dot": "dot",
    ".gv": "dot",
    ".mmd": "mermaid",
}
