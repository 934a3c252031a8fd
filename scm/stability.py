"""The independences that a model's distribution has and its graph lacks."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import xarray as xr

from scm.equations.system import System
from scm.errors import SCMError
from scm.graph import Graph
from scm.graph.results import Independence
from scm.inference.elimination import NotExact
from scm.inference.exact import Exact, is_small_and_finite

_TOLERANCE, _MOST_CHECKS, _WHOLE_TABLE = 1e-10, 200_000, 2**14

Joint = Callable[[Sequence[str]], xr.DataArray]
Test = Callable[[str, str, Sequence[str]], bool]


def extra_independences(system: System, graph: Graph, most_given: int, joint: Joint) -> list[Independence]:
    names = [node for node in graph.nodes if node not in graph.latent]
    sizes = range(min(most_given, len(names) - 2) + 1)
    if (count := math.comb(len(names), 2) * sum(math.comb(len(names) - 2, size) for size in sizes)) > _MOST_CHECKS:
        raise SCMError(f"this takes {count:,} checks, and the limit is {_MOST_CHECKS:,}. Lower most_given")
    is_independent = (
        _finite_test(system, names, joint) if is_small_and_finite(system, names) else _gaussian_test(system, names)
    )
    return [
        Independence(a, b, frozenset(given))
        for size in sizes
        for a, b in combinations(names, 2)
        for given in combinations([name for name in names if name not in (a, b)], size)
        if not graph.is_d_separated(a, b, given) and is_independent(a, b, given)
    ]


def _finite_test(system: System, names: Sequence[str], joint: Joint) -> Test:
    spans = [bounds[1] - bounds[0] + 1 if (bounds := system.ranges[name]) else math.inf for name in names]
    whole = joint(names).values if math.prod(spans) <= _WHOLE_TABLE else None

    def test(a: str, b: str, given: Sequence[str]) -> bool:
        chosen = [a, b, *given]
        table = (
            joint(chosen).values if whole is None else np.einsum(whole, range(len(names)), [*map(names.index, chosen)])
        )
        together, apart = table * table.sum((0, 1)), table.sum(0, keepdims=True) * table.sum(1, keepdims=True)
        return bool(np.allclose(together, apart, rtol=_TOLERANCE, atol=0))

    return test


def _gaussian_test(system: System, names: Sequence[str]) -> Test:
    try:
        gaussian = Exact(system, [], names).first(lambda posterior: posterior.gaussian)
        if gaussian is None:
            raise NotExact("it has no normal noise")
        loadings = {name: gaussian.loadings(name) for name in names}
    except NotExact as error:
        raise SCMError(
            f"stability can be checked in a small finite model or a linear-Gaussian one, but {error}"
        ) from None

    def test(a: str, b: str, given: Sequence[str]) -> bool:
        pair = rest = np.column_stack([loadings[a], loadings[b]])
        if given:
            known = np.column_stack([loadings[name] / (np.linalg.norm(loadings[name]) or 1) for name in given])
            rest = pair - known @ np.linalg.lstsq(known, pair)[0]
        spreads = np.linalg.norm(rest, axis=0)
        is_settled = (spreads <= 1e-13 * np.linalg.norm(pair, axis=0)).any()
        return bool(is_settled or abs(rest[:, 0] @ rest[:, 1]) <= _TOLERANCE * spreads.prod())

    return test
