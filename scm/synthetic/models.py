"""A random model of a graph."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from scm import limits
from scm.arguments import checked_whole, generator, require_choice
from scm.engine import laws
from scm.equations.declarations import Equation
from scm.equations.evaluation import evaluate
from scm.equations.expressions import Const, Draw, Expr, Lookup, Var, rewrite
from scm.equations.families import FAMILIES
from scm.equations.system import System
from scm.errors import SCMError
from scm.graph import Graph, topological_order
from scm.graph.diagram import require_graph
from scm.model import Model, model_of
from scm.synthetic import linear, mechanisms
from scm.synthetic.linear import Random
from scm.synthetic.noises import Noise

MECHANISMS = (*mechanisms.CONTINUOUS, "discrete", "mixed")
SCALES = ("standardized", "classic", "uumc", "dao")
_TRIAL_DRAWS = 2**14

Parents = Mapping[str, Sequence[str]]  # in causal order, with the sources first


def random_model(
    graph: Graph,
    mechanism: str = "linear",
    noise: Any = "normal",
    scale: str = "standardized",
    seed: int | None = None,
    *,
    states: int = 3,
) -> Model:
    """An ordinary Model with this graph. A bidirected edge becomes a latent, and a discrete variable has `states`.

    Scales are constants of the observational model, so `do` leaves them alone.
    """
    require_graph(graph)
    source = checked_noise(mechanism, noise, scale)
    random, count = generator(seed, "model"), checked_whole("states", states, 2, limits.CATEGORIES)
    declared = _parents(graph)
    order = sorted(topological_order(declared), key=lambda name: bool(declared[name]))
    parents = {name: declared[name] for name in order}
    if mechanism == "linear":
        exprs = dict(_linear(parents, source, scale, random))
    elif mechanism == "discrete":
        exprs = {name: _table(name, own, count, random) for name, own in parents.items()}
    else:
        exprs = dict(_by_trial(parents, mechanism, source, scale == "standardized", count, random))
    labels = tuple(map(str, range(count)))
    is_discrete = lambda expr: isinstance(expr, Draw) and expr.family.name == "Categorical"
    observed = set(graph.nodes) - graph.latent
    equations = {n: Equation(exprs[n], labels if is_discrete(exprs[n]) else None, n not in observed) for n in declared}
    return model_of(System(equations))


def checked_noise(mechanism: str, noise: Any, scale: str) -> Noise:
    require_choice("mechanism", mechanism, MECHANISMS)
    require_choice("scale", scale, SCALES)
    if scale in ("uumc", "dao") and mechanism != "linear":
        raise SCMError(f'the scale "{scale}" needs linear mechanisms, but got "{mechanism}"')
    if not (source := Noise.of(noise)).has_variance and scale != "classic" and mechanism != "discrete":
        raise SCMError(f'the scale "{scale}" fixes each variance, but this noise has none that is known. Use "classic"')
    return source


def _parents(graph: Graph) -> dict[str, list[str]]:
    parents = {node: list(graph.parents(node)) for node in graph.nodes}
    for a, mark, b in graph.edges:
        if mark == "<->":
            cause = f"U_{a}_{b}"
            while cause in parents:
                cause += "_"
            parents |= {cause: [], a: [*parents[a], cause], b: [*parents[b], cause]}
    return parents


def _linear(parents: Parents, noise: Noise, scale: str, random: Random) -> Iterator[tuple[str, Expr]]:
    places = {name: at for at, name in enumerate(parents)}
    numbered = [np.array([[places[parent] for parent in own]], int) for own in parents.values()]
    for (name, own), ((weights,), (spread,)) in zip(parents.items(), linear.coefficients(numbered, scale, random)):
        yield name, mechanisms.weighted([*weights, spread], [*map(Var, own), noise.at(name)])


def _table(name: str, parents: Sequence[str], states: int, random: Random) -> Expr:
    if states ** (len(parents) + 1) > limits.TABLE_ENTRIES:
        raise SCMError(f"with {len(parents)} parents, the table of {name} would pass {limits.TABLE_ENTRIES:,} entries")
    columns = np.moveaxis(random.dirichlet(np.ones(states), (states,) * len(parents)), -1, 0)
    args = [Lookup(column, tuple(map(Var, parents))) if parents else Const(float(column)) for column in columns]
    return Draw(FAMILIES["Categorical"], tuple(args), name, "0")


def _by_trial(
    parents: Parents, mechanism: str, noise: Noise, is_standardized: bool, states: int, random: Random
) -> Iterator[tuple[str, Expr]]:
    """Follows trial units through the equations, to scale each variable before its children use it."""
    limits.require_memory(8 * _TRIAL_DRAWS * len(parents), f"the trial draws of {len(parents):,} variables")
    noises = noise.trial(_TRIAL_DRAWS, random)
    trial: dict[Any, np.ndarray] = {}
    discrete = {name for name in parents if mechanism == "mixed" and random.random() < 0.5}
    scores = (np.arange(states) - (states - 1) / 2) / np.arange(states).std()
    for name, own in parents.items():
        # Each child ranks a discrete parent's states in its own way.
        inputs = [Lookup(random.permutation(scores), (Var(p),)) if p in discrete else Var(p) for p in own]
        if name in discrete:
            logits = [mechanisms.weighted(linear.weights(random, len(own)), inputs) for _ in range(states)]
            values = np.array([evaluate(logit, np, trial) + random.gumbel(size=_TRIAL_DRAWS) for logit in logits])
            trial[name] = values.argmax(0).astype(float)
            yield name, Draw(FAMILIES["CategoricalLogits"], tuple(logits), name, "0")
            continue
        blank: Expr = Var("")  # stands for the noise
        expr = mechanisms.CONTINUOUS.get(mechanism, mechanisms.linear)(inputs, blank, random) if own else blank
        trial[""] = random.permutation(noises)
        with np.errstate(all="ignore"):
            trial[name] = values = evaluate(expr, np, trial, laws.in_numpy)
        if is_standardized and own:
            centre, spread = float(values.mean()), float(values.std())
            expr, trial[name] = mechanisms.standardized(expr, centre, spread), (values - centre) / spread
        yield name, rewrite(expr, lambda node, name=name: noise.at(name) if node == Var("") else node)  # type: ignore[misc]
