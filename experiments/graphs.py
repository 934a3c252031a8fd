"""The benchmark's sections on graphs. Each checks its answers against the peer's."""

import os
import subprocess
from itertools import islice, pairwise
from pathlib import Path

import networkx as nx
import numpy as np
from timing import heading, ratio, row, seconds
from workloads import random_nodes

import scm


def _random_edges(size):
    return [(f"X{parent}", node.name) for node in random_nodes(size, False) for _, _, parent in node.terms]


def separation(quick):
    heading(
        "d-separation given five nodes, mean of 50 random queries, microseconds", "Nodes", "scm", "networkx", "Ratio"
    )
    for size in 100, 10_000:
        graph, random = scm.Graph(_random_edges(size)), np.random.default_rng(0)
        peer, cases = graph.to_networkx(), [random.choice(graph.nodes, 7, replace=False).tolist() for _ in range(50)]
        ours = lambda g=graph, c=cases: [g.is_d_separated(x, y, z) for x, y, *z in c]
        theirs = lambda g=peer, c=cases: [nx.is_d_separator(g, x, y, set(z)) for x, y, *z in c]
        assert ours() == theirs()
        times = seconds(ours) / 50 * 1e6, seconds(theirs) / 50 * 1e6
        row(f"{size:,}", *times, ratio(*times[::-1]))
    heading("d-separation across fully connected layers of 30 nodes", "Layers", "Edges", "ms", "ns an edge")
    for count in 10, 100, 1000:
        layers = [[f"{i}.{j}" for j in range(30)] for i in range(count)]
        graph = scm.Graph([(a, b) for upper, lower in pairwise(layers) for a in upper for b in lower])
        elapsed = seconds(lambda g=graph, each=layers: g.is_d_separated(each[0][0], each[-1][0], each[-2]))
        row(f"{count:,}", f"{len(graph.edges):,}", elapsed * 1e3, elapsed / len(graph.edges) * 1e9)


def _dagitty(graph):
    """The number of sets, and the best time. It is taken inside R, after the graph has been read."""
    script = (
        "g <- dagitty::dagitty(paste(readLines('stdin'), collapse='\\n')); f <- function() "
        "dagitty::adjustmentSets(g, max.results=100);"
        "cat(length(f()), min(replicate(5, {t <- Sys.time(); f(); as.numeric(Sys.time() - t, units='secs')})))"
    )
    result = subprocess.run(
        ["Rscript", "-e", script], input=graph.to_text(), capture_output=True, text=True, check=True
    )
    return map(float, result.stdout.split())


def dowhy_search(graph, *sides):
    """Its quickest search, which gives one set: the largest."""
    from dowhy.causal_identifier.auto_identifier import BackdoorAdjustment, identify_backdoor

    nx.algorithms.d_separated = nx.is_d_separator  # Some releases of DoWhy call it by its old name.
    peer, observed = graph.to_networkx(), [node for node in graph.nodes if node not in graph.latent]
    return lambda: identify_backdoor(peer, *sides, observed, BackdoorAdjustment.BACKDOOR_MAX)


def adjustment(quick):
    columns = "Diagram", "Nodes", "Sets", "scm: up to 100", "dagitty", "Ratio", "scm: one", "DoWhy", "Ratio"
    heading("Minimal adjustment sets, ms", *columns)
    folder = Path(os.environ["SCM_REFERENCE_DATA"]) / "dagitty"
    cases = {name: scm.load_graph(folder / f"{name}.txt") for name in ("Shrier_2008", "Polzer_2012", "Sebastiani_2005")}
    for size in 100, 1000:
        plain = scm.Graph(_random_edges(size))
        outcome = max(plain.nodes, key=lambda node, g=plain: len(g.ancestors(node)))
        exposure = max(plain.parents(outcome), key=lambda node, g=plain: len(g.ancestors(node)))
        cases[f"Random, {size:,}"] = scm.Graph(plain.edges, exposure=exposure, outcome=outcome)
    cases["500 confounders"] = scm.Graph(
        [("X", "Y"), *((f"Z{i}", end) for i in range(500) for end in "XY")], exposure="X", outcome="Y"
    )
    for name, graph in cases.items():
        (count, theirs), work = _dagitty(graph), lambda g=graph: list(islice(g.adjustment_sets(), 100))
        assert count == len(work())
        ours = seconds(work)
        every = f"{count:.0f}", ours * 1e3, theirs * 1e3, ratio(theirs, ours)
        ours, theirs = (
            seconds(lambda g=graph: next(g.adjustment_sets())),
            seconds(dowhy_search(graph, [*graph.exposure], [*graph.outcome]), 2),
        )
        row(name, len(graph.nodes), *every, ours * 1e3, theirs * 1e3, ratio(theirs, ours))


SECTIONS = separation, adjustment
