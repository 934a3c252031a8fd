"""How far a simple score of each variable gives the causal order away."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from scm.datasets import to_pandas
from scm.errors import SCMError, listing, unknown
from scm.graph import Graph

_TIE = 1e-12


def varsortability(data: Any, graph: Graph) -> float:
    """By the variance (Reisach, Seiler and Weichwald 2021). It is 1/2 for a score that says nothing."""
    values, _ = _columns(data, graph)
    return _sortability(values.var(0), graph)


def r2_sortability(data: Any, graph: Graph) -> float:
    """By the R² of each variable on all the others (Reisach, Tami, Seiler, Chambaz and Weichwald 2023)."""
    values, names = _columns(data, graph)
    if len(values) <= len(names):
        raise SCMError(f"R² needs more rows than the {len(names)} variables, but got {len(values)}")
    if constant := [name for name, spread in zip(names, np.ptp(values, axis=0)) if not spread]:
        raise SCMError(f"R² is undefined for the constant columns {listing(constant)}. Leave them out of the graph")
    sizes, directions = np.linalg.eigh(np.atleast_2d(np.corrcoef(values.T)))
    if (is_flat := sizes < 1e-14 * sizes[-1]).any():
        collinear = [name for name, row in zip(names, directions[:, is_flat]) if abs(row).max() > 1e-3]
        raise SCMError(f"the columns {listing(collinear)} are collinear, so their R² cannot be ranked")
    return _sortability(directions**2 @ (1 / sizes), graph)  # 1 / (1 - R²), which keeps its digits near R² = 1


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


def _columns(data: Any, graph: Graph) -> tuple[np.ndarray, list[str]]:
    """Those of the observed nodes: by name, or for an array in their order."""
    if not isinstance(graph, Graph):
        raise SCMError(f"expected a Graph, such as model.graph, but got {type(graph).__name__}")
    names = [node for node in graph.nodes if node not in graph.latent]
    frame = to_pandas(data) if isinstance(data, xr.Dataset) else data
    if not isinstance(frame, pd.DataFrame):
        if np.ndim(frame) != 2 or np.shape(frame)[1] != len(names):
            raise SCMError(
                f"expected a column for each of {len(names)} observed nodes, but got the shape {np.shape(frame)}"
            )
        frame = pd.DataFrame(np.asarray(frame), columns=names)
    for name in (name for name in names if name not in frame):
        raise SCMError(unknown("column", name, map(str, frame)))
    if labelled := [name for name in names if not pd.api.types.is_numeric_dtype(frame[name])]:
        raise SCMError(f"sortability needs numbers, but these columns hold labels: {listing(labelled)}")
    values = frame[names].to_numpy(float, na_value=np.nan)
    if len(values) < 2:
        raise SCMError(f"sortability needs at least 2 rows, but got {len(values)}")
    if broken := [name for name, is_finite in zip(names, np.isfinite(values).all(0)) if not is_finite]:
        raise SCMError(f"these columns have missing or infinite cells: {listing(broken)}. Drop those rows")
    return values, names
