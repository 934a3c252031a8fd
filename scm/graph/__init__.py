"""Causal diagrams and what can be read off them. Nothing here imports JAX."""

from scm.graph.diagram import Graph, Verdict
from scm.graph.ordering import CycleError, topological_order

__all__ = ["CycleError", "Graph", "Verdict", "topological_order"]
