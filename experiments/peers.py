"""The other tools. Each function does its set-up, and returns the work that is timed."""

import gzip
import logging
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from workloads import ancestors, mean_of

logging.disable(logging.WARNING)


def _fill(rng, node, values, row, scratch):
    rng.standard_normal(out=row, dtype=row.dtype)
    row *= node.scale
    for weight, function, parent in node.terms:
        source = getattr(np, function)(values[parent], out=scratch) if function else values[parent]
        row += np.multiply(source, weight, out=scratch)


def numpy_loop(nodes, n, dtype="float64"):
    """In place, with no temporary array."""

    def run():
        rng, values, scratch = np.random.default_rng(0), np.empty((len(nodes), n), dtype), np.empty(n, dtype)
        for node, row in zip(nodes, values):
            _fill(rng, node, values, row, scratch)
        return values

    return run


def numpy_mean(nodes, treatment, outcome, n, chunk=2**14):
    """E[outcome | do(treatment=1)] with its standard error, over the ancestors alone, in chunks that stay in cache."""
    needed = [index for index in ancestors(nodes, outcome, treatment) if index != treatment]

    def run():
        rng, values, scratch = np.random.default_rng(0), np.ones((len(nodes), chunk)), np.empty(chunk)
        total = squares = 0.0
        for _ in range(n // chunk):
            for index in needed:
                _fill(rng, nodes[index], values, values[index], scratch)
            total += values[outcome].sum()
            squares += np.einsum("i,i->", values[outcome], values[outcome])
        return total / n, np.sqrt((squares / n - (total / n) ** 2) / n)

    return run


def numpyro_jitted(nodes, n, dtype="float64"):
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as dist

    def model():
        values = []
        with numpyro.plate("draw", n):
            for node in nodes:
                mean = mean_of(node, [values[parent] for _, _, parent in node.terms], jnp)
                values.append(numpyro.sample(node.name, dist.Normal(mean + 0.0, node.scale)))
        return values

    draw = jax.jit(lambda key: numpyro.handlers.seed(model, key)())

    def run():
        with jax.enable_x64(dtype == "float64"):
            return [np.asarray(value) for value in draw(jax.random.key(0))]

    return run


def pgmpy_gaussian(nodes, n):
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    network = LinearGaussianBayesianNetwork([(f"X{p}", node.name) for node in nodes for _, _, p in node.terms])
    network.add_nodes_from(node.name for node in nodes)
    for node in nodes:
        weights, parents = [w for w, _, _ in node.terms], [f"X{p}" for _, _, p in node.terms]
        network.add_cpds(LinearGaussianCPD(node.name, [0, *weights], node.scale, parents))
    return lambda: network.simulate(n, seed=0)


def sempler_model(nodes, n):
    import sempler
    import sempler.noise

    weights = np.zeros((len(nodes), len(nodes)))
    for child, node in enumerate(nodes):
        for weight, _, parent in node.terms:
            weights[parent, child] = weight
    if not any(function for node in nodes for _, function, _ in node.terms):
        model = sempler.LGANM(weights, np.zeros(len(nodes)), np.array([node.scale**2 for node in nodes]))
    else:
        functions = [(lambda x, node=node: mean_of(node, x.T, np)) if node.terms else None for node in nodes]
        model = sempler.ANM(1 * (weights != 0), functions, [sempler.noise.normal(0, node.scale**2) for node in nodes])
    return lambda: model.sample(n)


def dowhy_graph(nodes):
    import networkx
    from dowhy import gcm
    from dowhy.gcm.fitting_sampling import PARENTS_DURING_FIT
    from scipy import stats

    class Known(gcm.ml.PredictionModel):
        def __init__(self, node):
            self.node = node

        def fit(self, x, y):
            raise NotImplementedError

        def predict(self, x):
            return mean_of(self.node, x.T, np).reshape(-1, 1)

        def clone(self):
            return self

    graph = networkx.DiGraph((parent, child) for child, node in enumerate(nodes) for _, _, parent in node.terms)
    graph.add_nodes_from(range(len(nodes)))
    model = gcm.InvertibleStructuralCausalModel(graph)
    for index, node in enumerate(nodes):
        noise = gcm.ScipyDistribution(stats.norm, loc=0, scale=node.scale)
        model.set_causal_mechanism(index, gcm.AdditiveNoiseModel(Known(node), noise) if node.terms else noise)
        graph.nodes[index][PARENTS_DURING_FIT] = sorted(graph.predecessors(index))
    return model


def dowhy_model(nodes, n):
    from dowhy import gcm

    model = dowhy_graph(nodes)
    return lambda: gcm.draw_samples(model, n)


def dowhy_counterfactuals(nodes, frame, treatment):
    from dowhy import gcm

    model, numbered = dowhy_graph(nodes), frame.set_axis(range(len(nodes)), axis=1)
    return lambda: gcm.counterfactual_samples(model, {treatment: lambda _: 1.0}, observed_data=numbered)


def bif_text(path):
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()


def _unzipped(path, folder):
    plain = Path(folder) / "network.bif"
    plain.write_text(bif_text(path))
    return str(plain)


def bnlearn_seconds(path, n, repeats):
    """Timed inside R, so its start and the reading of the file are left out."""
    script = (
        "a <- commandArgs(TRUE); m <- bnlearn::read.bif(a[1]); n <- as.integer(a[2]);"
        "cat(min(replicate(as.integer(a[3]), system.time(bnlearn::rbn(m, n))[3])))"
    )
    with tempfile.TemporaryDirectory() as folder:
        command = ["Rscript", "-e", script, _unzipped(path, folder), str(n), str(repeats)]
        return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def pyagrum_network(path, n):
    import pyagrum

    with tempfile.TemporaryDirectory() as folder:
        network = pyagrum.loadBN(_unzipped(path, folder))
    return lambda: pyagrum.BNDatabaseGenerator(network).drawSamples(n)


def pyagrum_posterior(path):
    """A function of a target and evidence, by whichever of pyAgrum's engines is named."""
    import pyagrum

    with tempfile.TemporaryDirectory() as folder:
        network = pyagrum.loadBN(_unzipped(path, folder))

    def answer(engine, target, rows):
        inference = getattr(pyagrum, engine)(network)
        inference.setNumberOfThreads(1)  # Its threads cost more than they save on tables of this size.
        inference.addTarget(target)
        found = []
        for evidence in rows:
            (inference.updateEvidence if found else inference.setEvidence)(evidence)
            found.append(inference.posterior(target).toarray())
        return found

    return answer


def pgmpy_posterior(path):
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    engine = VariableElimination(BIFReader(string=bif_text(path)).get_model())
    return lambda target, evidence: engine.query([target], evidence, show_progress=False).values


def pgmpy_network(path, n):
    from pgmpy.readwrite import BIFReader
    from pgmpy.sampling import BayesianModelSampling

    sampler = BayesianModelSampling(BIFReader(string=bif_text(path)).get_model())
    return lambda: sampler.forward_sample(n, seed=0, show_progress=False)
