"""The peers of features.py. Where no library is quicker, that is NumPy code written for the one model."""

import functools
import warnings

import jax
import jax.numpy as jnp
import networkx
import numpy as np
import numpyro
from discovery import numpy_loop
from graphs import dowhy_search
from numpyro import distributions as dist
from scipy import optimize, special, stats

MILLION, CHUNK = 10**6, 2**14


def rng():
    return np.random.default_rng(0)


def pull(values, parents, xp=np):
    return 0.6 * sum(xp.tanh(values[parent]) for parent in parents)


def covariates(w, n, random, names=None, fixed=None):
    values = {}
    for name in names or w.names:
        is_fixed = fixed is not None and name == "Z0"
        values[name] = np.full(n, fixed) if is_fixed else random.standard_normal(n) + pull(values, w.parents[name])
    return values


def sample(w, n, random, names=None, fixed=None):
    values = covariates(w, n, random, names, fixed)
    values["mean"] = pull(values, w.causes)
    values["X"] = random.random(n) < special.expit(values["mean"])
    values["Y"] = 2 * values["X"] + values["mean"] + random.standard_normal(n)
    return values


@functools.cache
def diagram(w):
    return networkx.DiGraph([edge[::2] for edge in w.model.graph.edges])


def needed(w):
    ancestors = networkx.ancestors(diagram(w), "X")
    return [name for name in w.names if name in ancestors]


def streamed(w, summary, n=MILLION):
    """Of X, Y and their ancestors alone, in chunks that stay in cache."""
    random, names = rng(), needed(w)
    return [summary(sample(w, CHUNK, random, names)) for _ in range(n // CHUNK)]


def done(units, x):
    return units["Y"] + 2 * (x - units["X"])


def weights(units):
    return np.exp(-0.5 * (1 - 2 * units["X"] - units["mean"]) ** 2)


def given(w):
    """By rejection."""
    random, parts = rng(), []
    while sum(len(part["Y"]) for part in parts) < 2300:
        units = sample(w, 4096, random)
        is_kept = random.random(4096) < weights(units)
        parts.append({name: values[is_kept] for name, values in units.items()})
    return {name: np.concatenate([part[name] for part in parts])[:2300] for name in parts[0]}


def series(n, steps, treated=None):
    random, found = rng(), []
    u = random.standard_normal(n)
    for step in range(steps):
        level = (0.5 * found[-1][0] - found[-1][1] + 0.5 * u if step else u) + random.standard_normal(n)
        a = treated or random.random(n) < special.expit(level)
        is_wanted = not treated or step == steps - 1
        found.append((level, a, is_wanted and level - a + u + random.standard_normal(n)))
    return found


def vector(w):
    v = (random := rng()).standard_normal((w.size, 23_000))
    return v, v.sum(0) + random.standard_normal(23_000)


@functools.cache
def jitted(w):
    def model():
        values = {}
        with numpyro.plate("unit", 23_000):
            for name in w.names:
                values[name] = numpyro.sample(name, dist.Normal(pull(values, w.parents[name], jnp), 1))
            x = numpyro.sample("X", dist.Bernoulli(logits=(mean := pull(values, w.causes, jnp))))
            return values, x, numpyro.sample("Y", dist.Normal(2 * x + mean, 1))

    return jax.jit(lambda key: numpyro.handlers.seed(model, key)())


def columns(w):
    return {name: array.values for name, array in w.data.items()}


@functools.cache
def in_dowhy(w):
    from dowhy import gcm
    from dowhy.gcm.fitting_sampling import PARENTS_DURING_FIT

    class Known(gcm.ml.PredictionModel):
        fit = clone = None

        def __init__(self, names):
            self.names = names

        def predict(self, x):
            values = dict(zip(self.names, x.T))
            return (2 * values.pop("X", 0) + pull(values, list(values))).reshape(-1, 1)

    # It cannot invert a Bernoulli's noise, so X, which is set anyway, is given no causes.
    graph = diagram(w).copy()
    graph.remove_edges_from([*graph.in_edges("X")])
    model, noise = gcm.InvertibleStructuralCausalModel(graph), gcm.ScipyDistribution(stats.norm, loc=0, scale=1)
    for name in graph:
        parents = graph.nodes[name][PARENTS_DURING_FIT] = sorted(graph.predecessors(name))
        model.set_causal_mechanism(name, gcm.AdditiveNoiseModel(Known(parents), noise) if parents else noise)
    frame = w.data.to_pandas().astype(float)
    return lambda: gcm.counterfactual_samples(model, {"X": lambda _: 1.0}, observed_data=frame)


def compare(w):
    means = streamed(w, lambda u: [(u["Y"][u["X"] == x].mean(), done(u, x).mean()) for x in (0, 1)])
    units = sample(w, 40_000, rng(), needed(w))
    return means, [stats.wasserstein_distance(units["Y"][units["X"] == x], done(units, x)[:20_000]) for x in (0, 1)]


def adjustment(w):
    """It knows that a regression on the true mean is the adjustment formula here."""

    def contrasts(u):
        design = np.stack([u["X"], u["mean"]])
        adjusted = np.linalg.solve(design @ design.T, design @ u["Y"])[0]
        return (done(u, 1) - done(u, 0)).mean(), u["Y"][u["X"]].mean() - u["Y"][~u["X"]].mean(), adjusted

    return streamed(w, contrasts)


def log_prob(w):
    values = columns(w)
    mean = pull(values, w.causes)
    logs = stats.bernoulli.logpmf(values["X"], special.expit(mean)) + stats.norm.logpdf(
        values["Y"], 2 * values["X"] + mean
    )
    return logs + sum(stats.norm.logpdf(values[name], pull(values, w.parents[name])) for name in w.names)


def fit(w):
    values = columns(w)
    mean = pull(values, w.causes)
    return optimize.minimize(lambda b: -stats.norm.logpdf(values["Y"], b * values["X"] + mean).sum(), 2.0).x


def identified(w):
    return dowhy_search(w.model.graph, ["X"], ["Y"])()


def cpdag(w):
    from causallearn.graph.Dag import Dag
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.utils.DAG2CPDAG import dag2cpdag

    nodes = {name: GraphNode(name) for name in diagram(w)}
    dag = Dag([*nodes.values()])
    for cause, effect in diagram(w).edges:
        dag.add_directed_edge(nodes[cause], nodes[effect])
    return dag2cpdag(dag)


def replications(w):
    random, names = rng(), needed(w)
    return [sample(w, 230, random, names)["Y"].mean() for _ in range(230)]


def search(method, table):
    import andrey

    with warnings.catch_warnings(action="ignore"):  # It suspects X of being a category.
        return getattr(andrey, method)(np.array(table, float).T, alpha=0.01)


PEERS = {
    "sample, 23,000 units": ("NumPy", lambda w: sample(w, 23_000, rng())),
    "sample, a vector": ("NumPy", vector),
    "sample, as many steps": ("NumPy", lambda w: series(23_000, w.size)),
    "sample, given Y": ("NumPy", given),
    "sampler": ("NumPyro", lambda w: jax.block_until_ready(jitted(w)(jax.random.key(0)))),
    "do, a sweep of 9": ("NumPy", lambda w: [sample(w, 2300, rng(), fixed=at) for at in range(9)]),
    "query, doing": ("NumPy", lambda w: streamed(w, lambda u: (done(u, 1) - done(u, 0)).mean())),
    "query, seeing": ("NumPy", lambda w: streamed(w, lambda u: np.average(u["X"], weights=weights(u)))),
    "query, as many steps": ("NumPy", lambda w: [series(CHUNK, w.size, 1)[-1][2].mean() for _ in range(61)]),
    "counterfactual, 2,300 rows": ("DoWhy", lambda w: in_dowhy(w)()),
    "compare": ("NumPy", compare),
    "check_adjustment": ("NumPy", adjustment),
    "log_prob": ("SciPy", log_prob),
    "fit": ("SciPy", fit),
    "adjustment_sets, identify": ("DoWhy", identified),
    "cpdag, pag": ("causal-learn", cpdag),
    "replicate, 230 of 230": ("NumPy", replications),
    "dataset": ("NumPy", lambda w: numpy_loop(1, w.size, 2300, "linear")),
    "pc": ("andrey", lambda w: search("pc", [*columns(w).values()])),
    "fci": ("andrey", lambda w: search("fci", [*columns(w).values()])),
    "benchmark, 3 seeds": ("andrey", lambda w: [search("pc", each) for each in numpy_loop(3, w.size, 1000, "linear")]),
}
