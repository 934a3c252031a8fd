"""A discovered graph against the truth."""

import contextlib
import math
from collections.abc import Set
from typing import Any

import numpy as np

from scm.errors import SCMError
from scm.graph import Graph, MixedGraph
from scm.graph.diagram import require_graph
from scm.metrics.foreign import as_graph

_SHARES = [f"{part}_{share}" for part in ("skeleton", "arrowhead") for share in ("precision", "recall", "f1")]
SCORES = ("shd", *_SHARES, "sid", "aid")


def score(found: Any, truth: Graph, against: str = "class", *, convention: str | None = None) -> dict[str, float]:
    """Against what could be known, which is the truth's CPDAG or PAG; or with "dag", against the truth itself.

    A pair of nodes adds 1 to "shd" if its edges differ in any way. "sid" and "aid" are NaN where they are undefined.
    """
    if against not in ("class", "dag"):
        raise SCMError(f'against must be "class" or "dag", but got {against!r}')
    truth = require_graph(truth).project()
    result = as_graph(found, truth.nodes, convention)
    diagram, is_plain = _as_diagram(result), _is_plain(truth)
    compared: MixedGraph = diagram or result
    target: MixedGraph = truth
    if against == "class":
        as_class = Graph.cpdag if is_plain and compared.kind != "pag" and _is_plain(compared) else Graph.pag
        compared, target = as_class(diagram) if diagram else result, as_class(truth)
    ours, theirs = _ends(compared), _ends(target)
    scores: dict[str, float] = {"shd": len({frozenset(end[:2]) for end in ours ^ theirs})}
    scores |= _agreement("skeleton", *({frozenset(end[:2]) for end in ends} for ends in (ours, theirs)))
    scores |= _agreement("arrowhead", *({end[:2] for end in ends if end[2] == ">"} for ends in (ours, theirs)))
    has_sid = is_plain and diagram is not None and _is_plain(diagram)
    has_aid = has_sid or (is_plain and _is_cpdag(compared))
    return scores | {
        "sid": _distance("sid", truth, diagram) if has_sid else math.nan,  # type: ignore[arg-type]
        "aid": _distance("ancestor_aid", target, compared) if has_aid else math.nan,
    }


def _is_plain(graph: MixedGraph) -> bool:
    return all(mark in ("-->", "---") for _, mark, _ in graph.edges)


def _as_diagram(graph: MixedGraph) -> Graph | None:
    """A result that names one acyclic diagram, and not a class."""
    with contextlib.suppress(SCMError):
        if graph.kind in ("dag", "mag"):
            return Graph(graph.edges, graph.nodes, graph.latent).project()
    return None


def _ends(graph: MixedGraph) -> set[tuple[str, str, str, str]]:
    """(a, b, the mark at b, the mark at a), both ways round."""
    marks = [(a, b, mark[2], mark[0].replace("<", ">")) for a, mark, b in graph.edges]
    return {end for a, b, far, near in marks for end in ((a, b, far, near), (b, a, near, far))}


def _agreement(name: str, found: Set[Any], true: Set[Any]) -> dict[str, float]:
    hits = len(found & true)
    return {
        f"{name}_precision": hits / len(found) if found else math.nan,
        f"{name}_recall": hits / len(true) if true else math.nan,
        f"{name}_f1": 2 * hits / (len(found) + len(true)) if found or true else 1.0,
    }


def _is_cpdag(graph: MixedGraph) -> bool:
    """In a CPDAG, the order of a maximum cardinality search directs the undirected edges without a new collider."""
    if not _is_plain(graph) or graph.kind == "pag":
        return False
    links: dict[str, list[str]] = {}
    for a, b, far, near in _ends(graph):
        if far == near:
            links.setdefault(a, []).append(b)
    counts, arrows = dict.fromkeys(links, 0), [edge[::2] for edge in graph.edges if edge[1] == "-->"]
    while counts:
        del counts[node := max(counts, key=counts.__getitem__)]
        for other in filter(counts.__contains__, links[node]):
            counts[other] += 1
            arrows.append((node, other))
    with contextlib.suppress(SCMError):
        return Graph(arrows, graph.nodes).cpdag() == graph
    return False


def _distance(name: str, truth: MixedGraph, found: MixedGraph) -> float:
    """The number of ordered pairs whose effect the result would get wrong."""
    import gadjid

    if len(truth.nodes) < 2:
        return 0
    places, matrices = (
        {node: at for at, node in enumerate(truth.nodes)},
        np.zeros((2, *[len(truth.nodes)] * 2), np.int8),
    )
    for matrix, graph in zip(matrices, (truth, found)):
        for a, mark, b in graph.edges:
            matrix[places[a], places[b]] = 1 if mark == "-->" else 2
    return getattr(gadjid, name)(*matrices, edge_direction="from row to column")[1]
