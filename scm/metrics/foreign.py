"""Other libraries' results as graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from scm.errors import SCMError, listing, unknown
from scm.graph import MixedGraph

# The mark that each code stands for, and whether A[i, j] gives it at i.
_CONVENTIONS = {"causal-learn": ({-1: "-", 1: ">", 2: "o"}, True), "pcalg_pag": ({3: "-", 2: ">", 1: "o"}, False)}


def as_graph(found: Any, nodes: Sequence[str], convention: str | None) -> MixedGraph:
    if isinstance(found, MixedGraph):
        graph = found
    elif hasattr(found, "is_directed"):
        graph = _from_networkx(found, nodes)
    else:
        graph = _from_matrix(found, nodes, convention)
    if odd := (set(graph.nodes) - graph.latent) ^ set(nodes):
        raise SCMError(f"the result must have the truth's observed nodes, but only one has {listing(sorted(odd))}")
    return graph


def _from_networkx(found: Any, nodes: Sequence[str]) -> MixedGraph:
    import networkx

    if set(found) == set(range(len(nodes))) and set(map(str, found)) != set(nodes):
        found = networkx.relabel_nodes(found, dict(enumerate(nodes)))
    graph = MixedGraph(found)
    arrows = set(graph.edges)
    edges = [(a, "---" if mark == "-->" and (b, mark, a) in arrows else mark, b) for a, mark, b in graph.edges]
    return MixedGraph(edges, graph.nodes, graph.latent, kind=found.graph.get("kind"))


def _from_matrix(found: Any, nodes: Sequence[str], convention: str | None) -> MixedGraph:
    if isinstance(found, pd.DataFrame) and set(found.columns) == set(nodes):
        is_named = set(found.index) == set(nodes)
        found = (found if is_named else found.set_axis(found.columns)).loc[list(nodes), list(nodes)]
    matrix = np.asarray(found.toarray() if hasattr(found, "toarray") else found)
    if matrix.shape != (len(nodes),) * 2 or matrix.dtype.kind not in "biuf" or not np.isfinite(matrix).all():
        raise SCMError(f"expected a graph, or a {len(nodes)} by {len(nodes)} matrix of finite numbers")
    if matrix.diagonal().any():
        raise SCMError(f"the matrix joins {nodes[np.flatnonzero(matrix.diagonal())[0]]} to itself")
    if convention is not None and convention not in _CONVENTIONS:
        raise SCMError(unknown("convention", convention, _CONVENTIONS))
    edges = []
    for i, j in np.argwhere(np.triu((matrix != 0) | (matrix.T != 0))).tolist():
        pair = matrix[i, j].item(), matrix[j, i].item()
        if convention and set(pair) <= (codes := _CONVENTIONS[convention][0]).keys():
            near, far = (codes[code] for code in (pair if _CONVENTIONS[convention][1] else pair[::-1]))
            mark = f"{near.replace('>', '<')}-{far}"
        elif not convention and (0 in pair or pair == (1, 1)):
            mark = "---" if all(pair) else "-->" if pair[0] else "<--"
        else:
            why = (
                f"no codes of {convention}"
                if convention
                else f"endpoint codes. Pass convention=, one of {listing(_CONVENTIONS)}"
            )
            raise SCMError(f"the entries {pair[0]:g} and {pair[1]:g} between {nodes[i]} and {nodes[j]} are {why}")
        edges.append((nodes[i], mark, nodes[j]))
    return MixedGraph(edges, nodes)
