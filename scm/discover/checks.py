"""Tests of stated independences."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, count
from typing import Any

import numpy as np
import pandas as pd

from scm.columns import as_frame
from scm.discover.problem import checked_alpha
from scm.errors import SCMError, unknown
from scm.graph import Graph
from scm.graph.diagram import require_graph
from scm.graph.structure import names_in
from scm.independence.choice import observed_nodes, test_for


def p_values(
    data: Any,
    statements: Iterable[Sequence[Any]],
    *,
    test: Any = "auto",
    categorical: Iterable[str] | None = None,
    device: Any = None,
) -> np.ndarray:
    """One for each (x, y) or (x, y, given). A small one speaks against the independence."""
    flat = []
    for statement in statements:
        if isinstance(statement, str) or len(statement) not in (2, 3):
            raise SCMError(f"expected a list of (x, y) or (x, y, given), but got the item {statement!r}")
        flat.append([*statement[:2], *sorted(names_in(statement[2]) if statement[2:] else ())])
        if len(set(flat[-1])) < len(flat[-1]):
            raise SCMError(f"a test must not name a variable twice, but got {statement!r}")
    p = np.zeros(len(flat))
    if not flat:
        return p
    if not isinstance(data, Graph):  # The other columns may be unfit for a test.
        data = as_frame(whole := as_frame(data), list(dict.fromkeys(name for each in flat for name in each)))
        categorical = categorical and [name for name in names_in(categorical) if name in data or name not in whole]
    tester, _ = test_for(data, test, categorical, device)
    places, by_size = dict(zip(tester.names, count())), defaultdict(list)
    for at, names in enumerate(flat):
        for name in (name for name in names if name not in places):
            raise SCMError(unknown("node", name, places))
        by_size[len(names)].append(at)
    for group in by_size.values():
        p[group] = tester(np.array([[places[name] for name in flat[at]] for at in group]).T)[0]
    return p


def check_graph(
    graph: Graph,
    data: Any,
    alpha: float = 0.05,
    *,
    test: Any = "auto",
    categorical: Iterable[str] | None = None,
    device: Any = None,
) -> pd.DataFrame:
    """A row for each pair that the graph can separate, worst first. Holm's correction keeps `alpha` for the whole."""
    alpha, graph = checked_alpha(alpha), require_graph(graph)
    data = data if isinstance(data, Graph) else as_frame(data, observed_nodes(graph))
    if graph.selected:
        pairs = combinations(observed_nodes(graph), 2)
        sets = ((a, b, next(graph.separators(a, b, include=graph.selected), None)) for a, b in pairs)
        stated: list[Any] = [(a, b, found - graph.selected) for a, b, found in sets if found is not None]
    else:
        stated = list(graph.implied_independencies(one_per_pair=True))
    table = pd.DataFrame([(x, y, tuple(sorted(given))) for x, y, given in stated], columns=["x", "y", "given"])
    table["p_value"] = p_values(data, stated, test=test, categorical=categorical, device=device)
    table = table.sort_values("p_value", kind="stable", ignore_index=True)
    table["adjusted"] = (table.p_value * np.arange(len(table), 0, -1)).cummax().clip(upper=1)
    return table.assign(rejected=table.adjusted <= alpha)
