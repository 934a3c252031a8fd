"""Measures of data against the graph that made them."""

from scm.metrics.sortability import r2_sortability, varsortability

__all__ = ["r2_sortability", "varsortability"]
