"""Measures of data, and of discovered graphs, against the true graph."""

from scm.metrics.scores import score
from scm.metrics.sortability import r2_sortability, varsortability

__all__ = ["r2_sortability", "score", "varsortability"]
