"""Causal diagrams and what can be read off them. Nothing here imports JAX."""

from scm.graph.diagram import Graph
from scm.graph.mixed import MixedGraph
from scm.graph.ordering import CycleError, topological_order
from scm.graph.results import Verdict

__all__ = ["CycleError", "Graph", "MixedGraph", "Verdict", "topological_order"]
