"""Graphs from text and from files."""

import os
import re
from pathlib import Path
from typing import Any

from scm import limits, storage
from scm.errors import Place, SCMError, error_at, unknown
from scm.graph import dagitty, tables
from scm.graph.diagram import Graph
from scm.graph.mixed import MixedGraph
from scm.graph.structure import SPELLINGS, as_edge, kind_of

_TABLES, _TEXTS = (".csv", ".tsv"), (".dagitty", ".dag", ".tetrad", ".dot", ".gv")
_TETRAD_NODES, _TETRAD_EDGES = (re.compile(rf"^[^\S\n]*Graph {part}:", re.I | re.M) for part in ("Nodes", "Edges"))


def parse_graph(text: str) -> Any:
    """A Graph from dagitty's or Tetrad's text, or a MixedGraph if it is an equivalence class.

    >>> parse_graph("dag { Z -> X -> Y; X <-> Y }")
    Graph(3 nodes: Z --> X, X --> Y, X <-> Y)
    """
    if not isinstance(text, str) or len(text) > limits.FILE_BYTES:
        raise SCMError(f"expected a text of at most {limits.FILE_BYTES:,} characters. For a file, use load_graph")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return _built(_tetrad(text) if _TETRAD_NODES.search(text) else dagitty.parse(text))


def load_graph(path: str | os.PathLike[str]) -> Any:
    """The same from a file, which may be gzipped. A .csv or a .tsv file holds an edge list or an adjacency matrix."""
    source = Path(path).expanduser()
    parse = (lambda text: _built(tables.parse(text))) if storage.kind_of(source)[0] in _TABLES else parse_graph
    return storage.read(source, lambda content: parse(content.decode("utf-8-sig")))


def holds_graph(path: Path) -> bool:
    """Whether a file holds a graph, and not a model."""
    if (suffix := storage.kind_of(path)[0]) != ".txt":
        return suffix in _TABLES + _TEXTS
    text = storage.read(path, lambda content: content.decode("utf-8-sig"))
    return bool(dagitty.HEADER.match(text) or _TETRAD_NODES.search(text) or re.search(r'^[^#"`\n=~]*->', text, re.M))


def _built(parts: dict[str, Any]) -> MixedGraph:
    if not parts["nodes"]:
        raise SCMError("the graph has no nodes")
    edges = [*map(as_edge, parts["edges"])]
    is_causal = kind_of(edges) == "dag" and parts.get("kind") in (None, "mag")
    return (Graph if is_causal else MixedGraph)(**parts)


def _tetrad(text: str) -> dict[str, Any]:
    start, middle = _TETRAD_NODES.search(text), _TETRAD_EDGES.search(text)
    if not start or not middle or middle.start() < start.end():
        raise SCMError('expected a line "Graph Edges:" after the nodes')
    listed = re.findall(r"[^\s;,]+", text[start.end() : middle.start()])
    nodes = {name.strip("()"): name.startswith("(") for name in listed}
    edges, first = [], text.count("\n", 0, middle.end()) + 1
    for number, line in enumerate(text[middle.end() :].split("\n"), first):
        words = re.sub(r"^\s*\d+\.\s", "", line).split()
        if len(words) >= 3 and words[1].lower() in SPELLINGS:
            for name in {words[0], words[2]} - nodes.keys():
                raise error_at(Place(number), unknown("node", name, nodes))
            edges.append((words[0], words[1].lower(), words[2]))
        elif line.rstrip().endswith(":"):  # Triples and attributes follow under headings of their own.
            break
        elif words:
            raise error_at(Place(number), f"expected an edge such as 1. A --> B, but got {line.strip()!r:.80}")
    return {"edges": edges, "nodes": nodes, "latent": [name for name, is_latent in nodes.items() if is_latent]}
