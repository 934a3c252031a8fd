"""Causal discovery. The data is a Dataset, a DataFrame, an array or a file's name; or a Graph, as an oracle."""

import functools
from collections.abc import Callable
from typing import Any

from scm.discover.baselines import sort_and_regress
from scm.discover.checks import check_graph, p_values
from scm.discover.latent import fci, ic_star
from scm.discover.patterns import ic, pc, precision_graph
from scm.discover.problem import Discovery, Options
from scm.discover.relations import Relation, causal_relations
from scm.discover.scalable import lcscd, mrmr_pc

METHODS: dict[str, Callable[..., Any]] = {
    **{method.__name__: method for method in (pc, fci, ic, ic_star, mrmr_pc, lcscd, precision_graph)},
    "var_sort": functools.partial(sort_and_regress, by="variance"),
    "r2_sort": functools.partial(sort_and_regress, by="r2"),
    "random_sort": functools.partial(sort_and_regress, by="random", seed=0),
}

__all__ = [
    "METHODS",
    "Discovery",
    "Options",
    "Relation",
    "causal_relations",
    "check_graph",
    "fci",
    "ic",
    "ic_star",
    "lcscd",
    "mrmr_pc",
    "p_values",
    "pc",
    "precision_graph",
    "sort_and_regress",
]
