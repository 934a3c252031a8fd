"""A layered layout (Sugiyama, Tagawa and Toda 1981): ranks, an order with few crossings, and then positions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

from scm.graph.dag import Dag
from scm.graph.reachability import reach

_GAP, _BEND_WIDTH, _SWEEPS = 22.0, 0.0, 12


def layered(widths: Sequence[float], edges: Sequence[tuple[int, str, int]]) -> tuple[np.ndarray, list[list[int]]]:
    """Each point's position across, and its rank; and for each edge the points that it runs through.

    The first points are the nodes. A bidirected edge within a rank passes through a point above it.
    """
    sizes, legs, places = list(widths), [], _rough_order(len(widths), edges)
    arrows = [(a, b) if places[a] < places[b] else (b, a) for a, mark, b in edges if mark != "<->"]
    ranks = [rank + 1 for rank in _ranks(Dag.from_arrows(len(sizes), arrows))]
    for a, _, b in edges:
        if ranks[a] == ranks[b]:
            legs.append([(len(sizes), a), (len(sizes), b)])
            sizes.append(_BEND_WIDTH)
            ranks.append(ranks[a] - 1)
        else:
            legs.append([(a, b) if ranks[a] < ranks[b] else (b, a)])
    routes, links = [], list[tuple[int, int]]()
    for (a, _, _), parts in zip(edges, legs):
        chains = []
        for top, bottom in parts:
            between = range(ranks[top] + 1, ranks[bottom])
            chains.append([top, *range(len(sizes), len(sizes) + len(between)), bottom])
            sizes += [_BEND_WIDTH] * len(between)
            ranks += between
            links += pairwise(chains[-1])
        route = chains[0] if len(chains) == 1 else chains[0][:0:-1] + chains[1]
        routes.append(route if route[0] == a else route[::-1])
    proper = Dag.from_arrows(len(sizes), links)
    return np.column_stack([_positions(proper, _orders(proper, ranks), np.array(sizes), len(widths)), ranks]), routes


def _rough_order(size: int, edges: Sequence[tuple[int, str, int]]) -> dict[int, int]:
    """One that the arrows follow, where they can. Other edges lead away from the best linked nodes."""
    links = defaultdict(list)
    for a, _, b in edges:
        links[a].append(b)
        links[b].append(a)
    dag = Dag.from_arrows(size, [(a, b) for a, mark, b in edges if mark in ("-->", "o->")])
    hubs = sorted(range(size), key=lambda node: -len(links[node]))
    near = list({node: None for hub in hubs for node in reach([hub], links.__getitem__)})
    places = dict.fromkeys(range(size), size)
    for node in dag.order:
        places[node] = max((places[parent] + 1 for parent in dag.parents[node]), default=0)
    return {node: at for at, node in enumerate(sorted(near, key=places.__getitem__))}


def _ranks(dag: Dag) -> list[int]:
    ranks = [0] * len(dag.parents)
    for node in dag.order:
        ranks[node] = max((ranks[parent] + 1 for parent in dag.parents[node]), default=0)
    for node in dag.order[::-1]:  # A node moves down towards its children if that shortens its edges.
        if dag.children[node] and len(dag.children[node]) >= len(dag.parents[node]):
            ranks[node] = min(ranks[child] for child in dag.children[node]) - 1
    return ranks


def _orders(dag: Dag, ranks: Sequence[int]) -> list[list[int]]:
    """The best of some sweeps that put each point at the mean place of its neighbours, from a few starts."""
    best, fewest, random = list[list[int]](), np.inf, np.random.default_rng(0)
    for _ in range(int(np.clip(3000 // len(ranks), 1, 20))):
        rows: list[list[int]] = [[] for _ in range(max(ranks) + 1)]
        for point in random.permutation(len(ranks)).tolist() if best else range(len(ranks)):
            rows[ranks[point]].append(point)
        place = {point: (at + 0.5) / len(row) for row in rows for at, point in enumerate(row)}
        for sweep in range(_SWEEPS):
            links = dag.children if sweep % 2 else dag.parents
            for row in rows[:: -1 if sweep % 2 else 1]:
                means = {
                    p: sum(map(place.__getitem__, links[p])) / len(links[p]) if links[p] else place[p] for p in row
                }
                row.sort(key=means.__getitem__)
                place |= {point: (at + 0.5) / len(row) for at, point in enumerate(row)}
            if (crossings := _crossings(dag, rows, place)) < fewest:
                best, fewest = [list(row) for row in rows], crossings
            if not fewest:
                return best
    return best


def _crossings(dag: Dag, rows: Sequence[Sequence[int]], place: dict[int, float]) -> int:
    total = 0
    for row in rows:
        a, b = np.reshape([(place[top], place[bottom]) for top in row for bottom in dag.children[top]], (-1, 2)).T
        total += int(((a[:, None] < a) & (b[:, None] > b)).sum())
    return total


def _positions(dag: Dag, rows: Sequence[Sequence[int]], widths: np.ndarray, nodes: int) -> np.ndarray:
    """Each row in turn moves as near to its neighbours as its spacing allows. Long edges pull hardest."""
    x, spaced = np.zeros(len(widths)), []
    for row in filter(None, rows):
        offsets = np.cumsum(widths[row] + _GAP) - widths[row] / 2
        x[row] = offsets - offsets.mean()
        pairs = [
            (at, point, other)
            for at, point in enumerate(row)
            for other in dag.parents[point] + dag.children[point] or [point]
        ]
        places, points, others = np.transpose(pairs)
        spaced.append((row, offsets, places, others, 1.0 + 3 * ((points >= nodes) & (others >= nodes))))
    for sweep in range(60):
        for row, offsets, places, others, pulls in spaced[:: -1 if sweep % 2 else 1]:
            weights = np.bincount(places, pulls)
            x[row] = (
                isotonic_regression(np.bincount(places, pulls * x[others]) / weights - offsets, weights=weights).x
                + offsets
            )
    return x
