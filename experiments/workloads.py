"""Random additive models, described once so that every tool builds the same one."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Node:
    name: str
    terms: list[tuple[float, str | None, int]]  # weight, function, parent
    scale: float


def random_nodes(size: int, nonlinear: bool, seed: int = 1) -> list[Node]:
    """Two parents a node on average, in causal order."""
    rng = np.random.default_rng(seed)
    nodes = []
    for index in range(size):
        parents = sorted(rng.choice(index, min(index, rng.poisson(2)), replace=False).tolist()) if index else []
        functions = [str(rng.choice(["tanh", "sin", "abs"])) if nonlinear else None for _ in parents]
        weights = (rng.choice([-1, 1], len(parents)) * rng.uniform(0.2, 0.7, len(parents))).round(3).tolist()
        nodes.append(Node(f"X{index}", list(zip(weights, functions, parents)), round(rng.uniform(0.5, 1.5), 3)))
    return nodes


def as_text(nodes: list[Node]) -> str:
    return "\n".join(
        f"{node.name} = "
        + "".join(f"{w} * {f'{function}(X{p})' if function else f'X{p}'} + " for w, function, p in node.terms)
        + f"Normal(0, {node.scale})"
        for node in nodes
    )


def mean_of(node: Node, parents, xp):
    """The node's mean, from its parents' values in the order of its terms."""
    return sum(w * (getattr(xp, function)(x) if function else x) for (w, function, _), x in zip(node.terms, parents))


def ancestors(nodes: list[Node], outcome: int, cut: int | None = None) -> list[int]:
    needed = {outcome}
    for index in range(outcome, -1, -1):
        if index in needed and index != cut:
            needed |= {parent for _, _, parent in nodes[index].terms}
    return sorted(needed)
