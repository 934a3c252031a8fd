"""A graph, a model and its data from one call."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from scm import limits
from scm.arguments import checked_seed, checked_whole, generator, require_choice
from scm.engine.sampling import checked_count
from scm.graph import Graph
from scm.graph.structure import names_in
from scm.interventions import shift
from scm.language.printer import quoted_name
from scm.model import Model
from scm.synthetic.batches import BATCHES, Linear
from scm.synthetic.cases import Case, Cases, as_arrays
from scm.synthetic.graphs import Recipe, random_dag
from scm.synthetic.models import checked_noise, random_model

_MOVE = 2  # of an intervention, in standard deviations of a standardized variable


def dataset(
    nodes: int | Graph | Model = 20,
    n: int = 1000,
    seed: int | None = None,
    *,
    edges_per_node: float = 2,
    kind: str = "erdos_renyi",
    latents: int = 0,
    mechanism: str = "linear",
    noise: Any = "normal",
    scale: str = "standardized",
    states: int = 3,
    environments: int | Iterable[Any] = 0,
    intervention: str = "hard",
) -> Case:
    """A random graph of so many nodes, a random model of it, and `n` rows. A Graph or a Model is taken as it is.

    `environments` adds `n` independent rows for each of so many random targets, or for each item of a list: a name,
    several, or a dict for `do`. The `intervention` on a target is "hard" or a "shift".
    """
    seed, n = checked_seed(seed), checked_count(n, 1)
    require_choice("intervention", intervention, ("hard", "shift"))
    model, settings = nodes, dict[str, Any](n=n)
    if not isinstance(model, Graph | Model):
        settings |= {"nodes": nodes, "edges_per_node": edges_per_node, "kind": kind, "latents": latents}
        model = random_dag(model, edges_per_node, kind, seed, latents=latents)
    if not isinstance(model, Model):
        settings |= {"mechanism": mechanism, "noise": str(noise), "scale": scale, "states": states}
        model = random_model(model, mechanism, noise, scale, seed, states=states)
    model._only("dataset")
    if isinstance(environments, numbers.Real):
        free = [name for name in model._observed if intervention == "hard" or name not in model.states]
        count = checked_whole("environments", environments, 0, len(free))
        environments = generator(seed, "targets").choice(free, count, replace=False).tolist()
    items = [environments] if isinstance(environments, str | Mapping) else environments
    samples = (_environment(model, item, intervention, n, seed, at) for at, item in enumerate(items, 1))  # type: ignore[arg-type]
    return Case(model, model.sample(n, seed), tuple(samples), settings)


def _environment(model: Model, item: Any, intervention: str, n: int, seed: int, stream: int) -> xr.Dataset:
    targets = list(names_in(item))
    if isinstance(item, Mapping) or intervention == "shift":
        changed = model.do(item if isinstance(item, Mapping) else dict.fromkeys(targets, shift(_MOVE)))
    else:
        counts = {name: len(model._first.equation(name).states or ()) for name in targets}
        laws = {name: f"Categorical({[1 / k] * k})" if k else f"Normal({_MOVE}, 1)" for name, k in counts.items()}
        changed = model.do("\n".join(f"{quoted_name(name)} ~ {law}" for name, law in laws.items()) or {})
    changed._only("an environment")
    return changed.sample(n, seed, stream=stream).assign_attrs(targets=targets)


def datasets(
    count: int,
    nodes: int = 20,
    n: int = 1000,
    seed: int | None = None,
    *,
    edges_per_node: float = 2,
    kind: str = "erdos_renyi",
    latents: int = 0,
    mechanism: str = "linear",
    noise: Any = "normal",
    scale: str = "standardized",
    states: int = 3,
) -> Cases:
    """So many fresh graphs and models, each with `n` rows. Linear and MLP models are made all at once."""
    count, seed, n = checked_whole("count", count, 1, limits.DATASETS), checked_seed(seed), checked_count(n, 1)
    recipe, source = Recipe(nodes, edges_per_node, kind, latents), checked_noise(mechanism, noise, scale)
    settings = {"n": n, "nodes": nodes, "edges_per_node": edges_per_node, "kind": kind, "latents": latents}
    settings |= {"mechanism": mechanism, "noise": str(noise), "scale": scale, "states": states}
    size, random = len(recipe.names), generator(seed, "graph")
    limits.require_memory(8 * count * size * (n + 4 * size), f"{count:,} such data sets", "Make fewer at a time.")
    dags, orders = np.zeros((count, size, size), bool), np.empty((count, size), int)
    for at, dag in enumerate(dags):
        arrows, orders[at] = recipe.drawn(random)
        dag[arrows[:, 0], arrows[:, 1]] = True
    random, observed = generator(seed, "model"), recipe.names[: recipe.size]
    if mechanism not in BATCHES:
        graphs, seeds = (recipe.graph(np.argwhere(dag)) for dag in dags), random.integers(2**63, size=count).tolist()
        models = [random_model(graph, mechanism, noise, scale, own, states=states) for graph, own in zip(graphs, seeds)]
        data = np.empty((count, recipe.size, n))
        for at, model in enumerate(models):
            data[at] = [column.values for column in model.sample(n, seed, stream=at + 1).values()]
            model.__dict__.pop("_sources")
        return Cases(as_arrays(data, dags, observed, recipe.names), models.__getitem__, seed, settings)
    batch = BATCHES[mechanism](recipe, dags, orders, source, scale, random)
    arrays = as_arrays(batch.sample(seed, n), dags, observed, recipe.names)
    if isinstance(batch, Linear):
        arrays = arrays.assign(
            weights=(arrays.dag.dims, batch.weights), noise_scale=(("model", "effect"), batch.spreads)
        )
    return Cases(arrays, batch.model, seed, settings)
