"""Random diagrams, and answers about them by brute force."""

from itertools import chain, combinations

import networkx as nx
import numpy as np

import scm


def subsets(items):
    items = sorted(items)
    return [set(each) for each in chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))]


def minimal(sets):
    return [each for each in sets if not any(other < each for other in sets)]


def listed(sets):
    return sorted(map(sorted, sets))


def random_case(seed, names="ABCDEFG", density=0.35, confounding=0.06, hiding=0.2):
    """A Graph, and the same as a DAG of networkx with a hidden parent for each bidirected edge."""
    rng = np.random.default_rng(seed)
    nodes = [str(node) for node in rng.permutation(list(names))]
    arrows = [pair for pair in combinations(nodes, 2) if rng.random() < density]
    both = [pair for pair in combinations(nodes, 2) if rng.random() < confounding]
    dag = nx.DiGraph(arrows + [(a + b, end) for a, b in both for end in (a, b)])
    dag.add_nodes_from(nodes)
    latent = [node for node in names[4:] if rng.random() < hiding]
    return scm.Graph(arrows + [(a, "<->", b) for a, b in both], nodes, latent), dag


def is_open(dag, path, z):
    for before, node, after in zip(path, path[1:], path[2:]):
        is_collider = dag.has_edge(before, node) and dag.has_edge(after, node)
        if not z & (nx.descendants(dag, node) | {node}) if is_collider else node in z:
            return False
    return True


def proper_paths(dag, xs, ys):
    paths = (path for x in xs for y in ys for path in nx.all_simple_paths(dag.to_undirected(), x, y))
    return [path for path in paths if not set(xs) & set(path[1:])]


def adjustment_sets(dag, xs, ys, candidates):
    """The complete adjustment criterion (Shpitser, VanderWeele and Robins 2010), path by path."""
    proper = proper_paths(dag, xs, ys)
    causal = [path for path in proper if nx.is_path(dag, path)]
    cut = nx.restricted_view(dag, [], list(dag.in_edges(list(xs))))
    forbidden = {d for path in causal for node in path[1:] for d in nx.descendants(cut, node) | {node}}
    others = [path for path in proper if path not in causal]
    return [z for z in subsets(set(candidates) - forbidden) if not any(is_open(dag, path, z) for path in others)]


def independences(graph):
    """Among the observed nodes, by networkx."""
    dag, nodes = graph.to_networkx(), set(graph.nodes) - graph.latent
    pairs = combinations(sorted(nodes), 2)
    return frozenset(
        (a, b, frozenset(z)) for a, b in pairs for z in subsets(nodes - {a, b}) if nx.is_d_separator(dag, a, b, z)
    )
