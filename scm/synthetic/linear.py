"""Linear weights under each scale. The covariance is followed exactly, so no trial draws are needed."""

from collections.abc import Iterator, Sequence

import numpy as np

from scm import limits

Random = np.random.Generator


def weights(random: Random, *shape: int) -> np.ndarray:
    return random.choice([-1, 1], shape) * random.uniform(0.5, 2, shape)


def coefficients(parents: Sequence[Sequence[int]], scale: str, random: Random) -> Iterator[tuple[np.ndarray, float]]:
    """Each node's weights and the scale of its noise. Nodes are in causal order, with the sources first."""
    size = len(parents)
    if scale == "classic":
        yield from ((weights(random, len(own)), 1.0) for own in parents)
        return
    limits.require_memory(8 * size**2, f"the correlations of {size:,} variables")
    correlation = np.eye(size)
    for node, own in enumerate(map(list, parents)):
        among, count = correlation[np.ix_(own, own)], len(own)
        if scale == "standardized" or not count:
            found, spread = weights(random, count), 1.0
        else:
            direction = random.standard_normal(count)
            direction /= np.linalg.norm(direction)
            if scale == "uumc":  # Uniform in the unit ball (Herman, Wahl, Ninad and Runge 2025)
                explained = random.random() ** (2 / count)
            else:  # The onion method, along the graph (Andrews and Kummerfeld 2024)
                explained = random.beta(count / 2, (size - node + 1) / 2)
                direction = np.linalg.solve(np.linalg.cholesky(among).T, direction)
            found, spread = explained**0.5 * direction, (1 - explained) ** 0.5
        total = (found @ among @ found + spread**2) ** 0.5
        correlation[node, :node] = correlation[:node, node] = found / total @ correlation[own, :node]
        yield found / total, float(spread / total)
