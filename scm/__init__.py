"""Structural causal models, compiled to fast JAX samplers."""

import importlib
from typing import TYPE_CHECKING, Any

from scm.errors import SCMError
from scm.graph import Graph, MixedGraph

if TYPE_CHECKING:
    from scm import discover, metrics, synthetic
    from scm.adjustment import Adjustment
    from scm.benchmarking import benchmark, plot_benchmark
    from scm.comparison import Comparison
    from scm.datasets import to_arviz, to_pandas
    from scm.formats.samples import save
    from scm.graph.reading import load_graph, parse_graph
    from scm.inference.estimate import Estimate
    from scm.interventions import shift, sweep
    from scm.loading import example, load, parse
    from scm.model import Model
    from scm.studies import Study, replicate
    from scm.tracing.functions import equation

__all__ = [
    "Adjustment",
    "Comparison",
    "Estimate",
    "Graph",
    "MixedGraph",
    "Model",
    "SCMError",
    "Study",
    "benchmark",
    "discover",
    "equation",
    "example",
    "load",
    "load_graph",
    "metrics",
    "parse",
    "parse_graph",
    "plot_benchmark",
    "replicate",
    "save",
    "shift",
    "sweep",
    "synthetic",
    "to_arviz",
    "to_pandas",
]

# Imported on first use, so that graphs and `scm --help` do not wait for JAX.
_HOMES = {
    "Adjustment": "adjustment",
    "Comparison": "comparison",
    "Estimate": "inference.estimate",
    "Model": "model",
    "save": "formats.samples",
    **dict.fromkeys(["Study", "replicate"], "studies"),
    "equation": "tracing.functions",
    **dict.fromkeys(["benchmark", "plot_benchmark"], "benchmarking"),
    **dict.fromkeys(["example", "load", "parse"], "loading"),
    **dict.fromkeys(["load_graph", "parse_graph"], "graph.reading"),
    **dict.fromkeys(["shift", "sweep"], "interventions"),
    **dict.fromkeys(["to_arviz", "to_pandas"], "datasets"),
}


def __getattr__(name: str) -> Any:
    if name in ("discover", "metrics", "synthetic"):
        return importlib.import_module(f"scm.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'scm' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"scm.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
