"""Times scm beside its peers, through the public interface, and prints Markdown tables.

    python experiments/benchmark.py [section ...] [--quick]

It needs the `peers` extra. The section `networks` needs Rscript with bnlearn on the PATH, and SCM_REFERENCE_DATA.
"""

import argparse
import os
from pathlib import Path

import discovery
import features
import graphs
import numpy as np
import peers
import questions
import studies
import xarray as xr
from scipy import special, stats
from timing import fresh, heading, ratio, row, seconds
from workloads import ancestors, as_text, random_nodes

import scm


def continuous(quick):
    columns = (
        "Variables",
        "Equations",
        "Values",
        "Type",
        "scm",
        "NumPy",
        "NumPyro",
        "pgmpy",
        "sempler",
        "DoWhy",
        "Ratio",
    )
    heading("Continuous models, ns a value", *columns)
    for size in (10, 100, 1000):
        for nonlinear in (False, True):
            nodes = random_nodes(size, nonlinear)
            model = scm.parse(as_text(nodes))
            for values, dtype in (10**7, "float64"), (10**8, "float64"), (10**7, "float32"):
                n = values // size
                # The slower peers run once for each model. NumPyro takes minutes to compile 1,000 variables.
                is_full = not quick and values == 10**7
                others = [
                    peers.numpy_loop(nodes, n, dtype),
                    (size < 1000 or (is_full and not nonlinear)) and peers.numpyro_jitted(nodes, n, dtype),
                    is_full and dtype == "float64" and not nonlinear and peers.pgmpy_gaussian(nodes, n),
                    is_full and dtype == "float64" and peers.sempler_model(nodes, n),
                    is_full and dtype == "float64" and peers.dowhy_model(nodes, n),
                ]
                ours = seconds(lambda m=model, n=n, dtype=dtype: m.sample(n, seed=0, dtype=dtype)) / values * 1e9
                theirs = [seconds(work) / values * 1e9 if work else "" for work in others]
                kind, best = "nonlinear" if nonlinear else "linear", min(t for t in theirs if t)
                row(size, kind, f"10^{len(str(values)) - 1}", dtype, ours, *theirs, ratio(best, ours))


def networks(quick):
    heading("Discrete networks, ns a value", "Network", "Draws", "scm", "bnlearn", "pyAgrum", "pgmpy", "Ratio")
    for file in "alarm.bif", "andes.bif", "pigs.bif", "munin.bif.gz":
        path = Path(os.environ["SCM_REFERENCE_DATA"]) / "bif" / file
        model = scm.load(path)
        for n in 10**5, 10**6:
            scale = 1e9 / (n * len(model.variables))
            ours = seconds(lambda m=model, n=n: m.sample(n, seed=0)) * scale
            theirs = [peers.bnlearn_seconds(path, n, 3 if n == 10**5 else 2) * scale]
            for peer in peers.pyagrum_network, peers.pgmpy_network:
                theirs.append(seconds(peer(path, n), 1) * scale if n == 10**5 and not quick else "")
            row(file.split(".")[0], f"{n:,}", ours, *theirs, ratio(min(t for t in theirs if t), ours))


def streamed(quick):
    heading("A streamed E[Y | do(X=1)], ns a draw", "Equations", "Ancestors", "scm", "NumPy", "Ratio")
    for size, nonlinear in (10, False), (10, True), (300, False), (300, True):
        nodes, n = random_nodes(size, nonlinear), 2**23 if size == 10 else 2**21
        outcome = max(range(size), key=lambda index, nodes=nodes: len(ancestors(nodes, index)))
        treatment = nodes[outcome].terms[0][2]
        model, text = scm.parse(as_text(nodes)), f"E[X{outcome} | do(X{treatment}=1)]"
        peer = peers.numpy_mean(nodes, treatment, outcome, n)
        (value, stderr), estimate = peer(), model.query(text, n, seed=0, method="sample")
        assert abs(value - estimate.value) < 6 * stderr
        ours, theirs = seconds(lambda m=model, t=text, n=n: m.query(t, n, seed=0, method="sample")), seconds(peer)
        count = len(ancestors(nodes, outcome, treatment))
        row("nonlinear" if nonlinear else "linear", count, ours / n * 1e9, theirs / n * 1e9, ratio(theirs, ours))


def memory(quick):
    heading("Peak memory of the process", "Work", "Seconds", "Result, MB", "Peak, MB")
    measure = (
        "; print(time.perf_counter() - start, size, open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    for title, work in [
        ("sample(1000), 100 variables", "size = scm.parse(as_text(random_nodes(100, False))).sample(1000).nbytes"),
        ("sample(10^6), 100 variables", "size = scm.parse(as_text(random_nodes(100, False))).sample(10**6).nbytes"),
        ("sample(10^7), 100 variables", "size = scm.parse(as_text(random_nodes(100, False))).sample(10**7).nbytes"),
        ("A query on 10^9 draws of `instrument`", "size = 0; scm.example('instrument').query('E[Y]', 10**9)"),
    ]:
        elapsed, size, peak = fresh(f"start = time.perf_counter(); {work}{measure}")
        row(title, elapsed, size / 1e6, peak * 1024 / 1e6)


def first_call(quick):
    heading(
        "The first sample of 1,000 draws in a new process, after imports, seconds",
        "Variables",
        "Equations",
        "scm",
        "NumPyro",
        "Ratio",
    )
    for size, nonlinear in (100, False), (1000, False), (100, True), (1000, True):
        setup = f"nodes = random_nodes({size}, {nonlinear}); text = as_text(nodes)\n"
        timed = "start = time.perf_counter(); {}; print(time.perf_counter() - start)"
        ours = min(fresh(setup + timed.format("scm.parse(text).sample(1000)"))[0] for _ in range(3))
        theirs = ""
        if size == 100:
            (theirs,) = fresh(setup + "work = peers.numpyro_jitted(nodes, 1000)\n" + timed.format("work()"))
        row(size, "nonlinear" if nonlinear else "linear", ours, theirs, theirs and ratio(theirs, ours))


def small(quick):
    heading("sample(1000) of 10 variables, repeated, microseconds", "Equations", "scm", "NumPy", "Ratio")
    for nonlinear in False, True:
        nodes = random_nodes(10, nonlinear)
        model, loop = scm.parse(as_text(nodes)), peers.numpy_loop(nodes, 1000)

        def peer(nodes=nodes, loop=loop):
            return xr.Dataset({node.name: ("draw", values) for node, values in zip(nodes, loop())})

        ours = seconds(lambda m=model: [m.sample(1000, seed=seed) for seed in range(200)]) / 200
        theirs = seconds(lambda peer=peer: [peer() for _ in range(200)]) / 200
        row("nonlinear" if nonlinear else "linear", ours * 1e6, theirs * 1e6, ratio(theirs, ours))


def _categorical(r, a, n):
    if np.isscalar(a):
        return r.choice(3, n, p=[0.1 * a, 0.3, 0.7 - 0.1 * a])
    u = r.random(n)
    return (u > 0.1 * a).astype(np.int32) + (u > 0.1 * a + 0.3)


# Each call with an argument A: 1.5 when fixed, or a parent from Uniform(1, 2), whose draw is timed on both sides.
FAMILIES = {
    "Normal(0, A)": lambda r, a, n: r.normal(0, a, n),
    "LogNormal(0, A)": lambda r, a, n: r.lognormal(0, a, n),
    "HalfNormal(A)": lambda r, a, n: np.abs(r.normal(0, a, n)),
    "TruncatedNormal(A, 1, low=0)": lambda r, a, n: a - special.ndtri(r.random(n) * stats.norm.cdf(a)),
    "Uniform(0, A)": lambda r, a, n: r.uniform(0, a, n),
    "Exponential(A)": lambda r, a, n: r.exponential(1 / a, n),
    "Laplace(0, A)": lambda r, a, n: r.laplace(0, a, n),
    "Logistic(0, A)": lambda r, a, n: r.logistic(0, a, n),
    "Gumbel(0, A)": lambda r, a, n: r.gumbel(0, a, n),
    "Cauchy(0, A)": lambda r, a, n: a * r.standard_cauchy(n),
    "Weibull(1, A)": lambda r, a, n: r.weibull(a, n),
    "Pareto(1, A)": lambda r, a, n: 1 + r.pareto(a, n),
    "Gamma(A, 1)": lambda r, a, n: r.gamma(a, 1, n),
    "Gamma(2, A)": lambda r, a, n: r.gamma(2, 1 / a, n),
    "Chi2(3 * A)": lambda r, a, n: r.chisquare(3 * a, n),
    "Beta(A, 3)": lambda r, a, n: r.beta(a, 3, n),
    "StudentT(3 * A)": lambda r, a, n: r.standard_t(3 * a, n),
    "Bernoulli(0.3 * A)": lambda r, a, n: (r.random(n) < 0.3 * a).astype(np.int32),
    "Categorical([0.1 * A, 0.3, 0.7 - 0.1 * A])": _categorical,
    "DiscreteUniform(0, floor(5 * A))": lambda r, a, n: r.integers(0, np.floor(5 * a).astype(int) + 1, n),
    "Binomial(20, 0.3 * A)": lambda r, a, n: r.binomial(20, 0.3 * a, n),
    "Binomial(1000, 0.3 * A)": lambda r, a, n: r.binomial(1000, 0.3 * a, n),
    "Poisson(3 * A)": lambda r, a, n: r.poisson(3 * a, n),
    "Poisson(200 * A)": lambda r, a, n: r.poisson(200 * a, n),
    "Geometric(0.2 * A)": lambda r, a, n: r.geometric(0.2 * a, n),
    "NegativeBinomial2(3 * A, 2)": lambda r, a, n: r.negative_binomial(2, 2 / (2 + 3 * a), n),
}


def families(quick):
    heading("Families, ns a draw", "Call", "Fixed: scm", "NumPy", "Ratio", "With a parent: scm", "NumPy", "Ratio")
    rng, n = np.random.default_rng(0), 10**7
    for call, peer in FAMILIES.items():
        cells = []
        fixed = "X ~ " + call.replace("floor(5 * A)", "7").replace("A", "1.5")
        for text, argument in (
            (fixed, lambda: 1.5),
            (f"latent A ~ Uniform(1, 2); X ~ {call}", lambda: rng.uniform(1, 2, n)),
        ):
            model = scm.parse(text)
            ours = seconds(lambda m=model: m.sample(n, seed=0))
            theirs = seconds(lambda peer=peer, argument=argument: peer(rng, argument(), n), 3)
            cells += [ours / n * 1e9, theirs / n * 1e9, ratio(theirs, ours)]
        row(f"`{call}`", *cells)


SECTIONS = {
    section.__name__: section
    for section in (
        continuous,
        networks,
        streamed,
        first_call,
        small,
        families,
        memory,
        *questions.SECTIONS,
        *graphs.SECTIONS,
        *discovery.SECTIONS,
        *studies.SECTIONS,
        features.features,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)}")
    parser.add_argument("--quick", action="store_true", help="leave out the slowest peers")
    arguments = parser.parse_args()
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](arguments.quick)
