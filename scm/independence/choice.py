"""The test that some data and a user's options call for."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from scm import devices
from scm.columns import Columns, as_frame, read_columns
from scm.errors import SCMError, unknown
from scm.graph import Graph, separation
from scm.independence.batches import Test
from scm.independence.counts import ChiSquare, GSquare
from scm.independence.gaussian import FisherZ
from scm.independence.residuals import Mixed, Nonlinear

TESTS: dict[str, Any] = {kind.name: kind for kind in (FisherZ, ChiSquare, GSquare, Mixed, Nonlinear)}
_LEAST_ROWS = 10


class Oracle(Test):
    """d-separation, given the graph's selected nodes too."""

    name = "oracle"

    def __init__(self, graph: Graph) -> None:
        super().__init__(sorted(observed_nodes(graph)))
        self._dag, self._selected = graph._dag, graph._numbered(graph.selected)
        self._numbers = np.array([graph._number(name) for name in self.names])

    def _run(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tests = self._numbers[batch].T.tolist()
        found = [separation.is_separated(self._dag, {x}, {y}, self._selected.union(rest)) for x, y, *rest in tests]
        return (p := np.array(found, float)), 1 - p


class Custom(Test):
    name = "custom"

    def __init__(self, columns: Columns, function: Callable[..., float]) -> None:
        super().__init__(columns.names)
        self._values, self._function = columns.values, function

    def _run(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = np.array([float(self._function(x, y, np.reshape(z, (-1, len(x))).T)) for x, y, *z in self._tests(batch)])
        if not (is_valid := (p >= 0) & (p <= 1)).all():
            x, y = (self.names[at] for at in batch[:2, is_valid.argmin()])
            raise SCMError(f"a test must give a p-value from 0 to 1, but gave {p[is_valid.argmin()]} for {x} and {y}")
        return p, -np.log(np.maximum(p, 1e-300)) / self._values.shape[1]

    def _tests(self, batch: np.ndarray) -> Iterable[np.ndarray]:
        return (self._values[places] for places in batch.T)


def observed_nodes(graph: Graph) -> list[str]:
    return [node for node in graph.nodes if node not in graph.latent and node not in graph.selected]


def _columns(data: Any, test: Any, categorical: Iterable[str] | None) -> Columns:
    if test in ("chi_square", "g_square"):
        return read_columns(frame := as_frame(data), frame.columns)
    is_array = type(data) is np.ndarray and data.ndim == 2 and data.dtype == float and data.size > 0
    # Fractions need no decoding, and pandas would take a sixth of a small search.
    if is_array and categorical is None and np.isfinite(data).all() and (data[:32] % 1).any(0).all():
        names = tuple(f"X{at + 1}" for at in range(data.shape[1]))
        return Columns(names, np.ascontiguousarray(data.T), np.zeros(len(names), int))
    is_numeric = categorical is None and (test == "fisher_z" or callable(test))
    return read_columns(as_frame(data), () if is_numeric else categorical)


def test_for(data: Any, test: Any, categorical: Iterable[str] | None, device: Any) -> tuple[Test, Sequence[str]]:
    """With the variables in the user's order. The test has its own, so that no tie is broken by a column's place."""
    if isinstance(data, Graph):
        if test not in ("auto", "oracle"):
            raise SCMError(f"a Graph answers by d-separation, so it takes no test, but got {test!r}")
        return Oracle(data), observed_nodes(data)
    if not callable(test) and test != "auto" and (not isinstance(test, str) or test not in TESTS):
        raise SCMError(unknown("test", test, ["auto", *TESTS]))
    columns = _columns(data, test, categorical)
    columns.require_rows(_LEAST_ROWS, "a test of independence")
    columns.require_variation()
    ordered = columns.taken(np.lexsort([np.array(columns.names), columns.values[:, 0], columns.values.sum(1)]))
    if callable(test):
        return Custom(ordered, test), columns.names
    if test == "auto":
        test = "chi_square" if columns.levels.all() else "mixed" if columns.levels.any() else "fisher_z"
    return TESTS[test](ordered, None if device is None else devices.chosen(device)[0]), columns.names
