"""How far a simple score of each variable gives the causal order away."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from scm.columns import Columns, as_frame, read_columns
from scm.errors import SCMError
from scm.graph import Graph
from scm.graph.diagram import require_graph

_TIE = 1e-12


def varsortability(data: Any, graph: Graph) -> float:
    """By the variance (Reisach, Seiler and Weichwald 2021). It is 1/2 for a score that says nothing."""
    return _sortability(_variances(_columns(data, graph)), graph)


def r2_sortability(data: Any, graph: Graph) -> float:
    """By the R² of each variable on all the others (Reisach, Tami, Seiler, Chambaz and Weichwald 2023)."""
    return _sortability(_inflations(_columns(data, graph)), graph)


def _variances(columns: Columns) -> np.ndarray:
    columns.require_rows(2, "a variance")
    return columns.values.var(1)


def _inflations(columns: Columns) -> np.ndarray:
    """1 / (1 - R²), which keeps its digits near R² = 1."""
    columns.require_rows(len(columns.names) + 2, "a regression on all the other variables")
    columns.require_variation()
    return np.linalg.inv(columns.correlation).diagonal()


SCORES: dict[str, Callable[[Columns], np.ndarray]] = {"variance": _variances, "r2": _inflations}


def require_numbers(columns: Columns) -> Columns:
    if columns.levels.any():
        raise SCMError(
            f"sorting needs numbers, but these columns hold labels: {columns.listed(*columns.levels.nonzero())}"
        )
    return columns


def _sortability(scores: np.ndarray, graph: Graph) -> float:
    """Over all (i, j, k) with a directed path of length k from i to j, the share in which i scores less."""
    observed = graph.project()
    places = {node: at for at, node in enumerate(observed.nodes)}
    pairs = [(places[a], places[b]) for a, mark, b in observed.edges if mark == "-->"]
    if not pairs:
        raise SCMError("sortability needs a graph with a directed edge between observed nodes")
    paths = arrows = sparse.csr_array((np.ones(len(pairs), bool), np.transpose(pairs)), (len(places),) * 2)
    ordered = count = 0.0
    while paths.nnz:
        start, end = (scores[ends] for ends in paths.nonzero())
        ordered += np.where(np.isclose(start, end, rtol=_TIE, atol=0), 0.5, start < end).sum()
        count, paths = count + len(start), paths @ arrows
    return float(ordered / count)


def _columns(data: Any, graph: Graph) -> Columns:
    """Those of the observed nodes: by name, or for an array in their order."""
    names = [node for node in require_graph(graph).nodes if node not in graph.latent]
    return require_numbers(read_columns(as_frame(data, names), ()))
