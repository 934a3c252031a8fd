"""Linear weights under each scale, for many graphs at once. The covariance is followed exactly."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from scm import limits

Random = np.random.Generator


def weights(random: Random, *shape: int) -> np.ndarray:
    return random.choice([-1, 1], shape) * random.uniform(0.5, 2, shape)


def coefficients(parents: Sequence[np.ndarray], scale: str, random: Random) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each node's weights and the scale of its noise, by graph. Nodes are in causal order, with the sources first.

    A node's parents have a row for each graph, filled up with -1.
    """
    size, graphs = len(parents), len(parents[0])
    if scale == "classic":
        yield from ((weights(random, *own.shape) * (own >= 0), np.ones(graphs)) for own in parents)
        return
    limits.require_memory(8 * graphs * size**2, f"the correlations of {size:,} variables", "Ask for fewer.")
    correlation, each = np.zeros((graphs, size, size)), np.arange(graphs)[:, None]
    correlation[:, range(size), range(size)] = 1
    for node, own in enumerate(parents):
        is_parent = own >= 0
        count = is_parent.sum(1)
        lines = correlation.reshape(-1, size).take(each * size + own, 0)[..., :node]
        if scale == "standardized" or not own.size:
            found, spread = weights(random, *own.shape) * is_parent, np.ones(graphs)
        else:
            direction: Any = random.standard_normal(own.shape) * is_parent
            direction /= np.linalg.norm(direction, axis=1, keepdims=True) + (count == 0)[:, None]
            if scale == "uumc":  # Uniform in the unit ball (Herman, Wahl, Ninad and Runge 2025)
                explained: Any = random.random(graphs) ** (2 / np.maximum(count, 1))
            else:  # The onion method, along the graph (Andrews and Kummerfeld 2024)
                explained = random.beta(np.maximum(count, 1) / 2, (size - node + 1) / 2)
                among = np.take_along_axis(lines, own[:, None], 2)
                among = np.where(is_parent[..., None] & is_parent[:, None], among, np.eye(own.shape[1]))
                direction = np.linalg.solve(np.linalg.cholesky(among).mT, direction[..., None])[..., 0]
            found, spread = np.sqrt(explained)[:, None] * direction, np.sqrt(1 - explained)
        covariance = (found[:, None] @ lines)[:, 0]
        total = np.sqrt(np.vecdot(found, covariance[each, own]) + spread**2)[:, None]
        correlation[:, node, :node] = correlation[:, :node, node] = covariance / total
        yield found / total, spread / total[:, 0]
