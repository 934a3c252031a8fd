"""Every feature through each interface, at three sizes that nothing was tuned to."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from by_hand import PEERS
from numpyro import distributions as dist
from timing import fresh, heading, ratio, row, seconds

import scm
from scm import discover, synthetic

SIZES = 7, 37, 370
DO = "E[Y | do(X=1)] - E[Y | do(X=0)]"


class Workload:
    """Covariates in a random graph, a treatment X and an outcome Y, as text or as Python functions."""

    def __init__(self, size, form="text"):
        random, self.size, self.form = np.random.default_rng(size), size, form
        self.names = [f"Z{at}" for at in range(size - 2)]
        self.parents = {name: [self.names[i] for i in random.permutation(at)[:2]] for at, name in enumerate(self.names)}
        self.causes = self.names[-2:]

    @property
    def text(self):
        mean = lambda parents: " + ".join(f"0.6 * tanh({parent})" for parent in parents) or "0"
        lines = [f"{name} ~ Normal({mean(parents)}, 1)" for name, parents in self.parents.items()]
        lines += [f"X ~ Bernoulli(logits={mean(self.causes)})", f"Y ~ Normal(effect * X + {mean(self.causes)}, 1)"]
        return "\n".join(["param effect = 2", *lines])

    def build(self):
        if self.form == "text":
            return scm.parse(self.text)
        mean = lambda parents: sum(0.6 * jnp.tanh(parent) for parent in parents)
        equations = {n: scm.equation(lambda *v: dist.Normal(mean(v), 1), parents=p) for n, p in self.parents.items()}
        equations["X"] = scm.equation(lambda *v: dist.Bernoulli(logits=mean(v)), parents=self.causes)
        equations["Y"] = scm.equation(
            lambda b, x, *v: dist.Normal(b * x + mean(v), 1), parents=["effect", "X", *self.causes]
        )
        return scm.Model(equations, {"effect": 2})

    @functools.cached_property
    def model(self):
        return self.build()

    @functools.cached_property
    def data(self):
        return self.model.sample(2300, seed=0)

    @functools.cached_property
    def sampler(self):
        return self.model.sampler(23_000)

    @functools.cached_property
    def vectors(self):
        if self.form == "text":
            return scm.parse(f"V ~ Normal(zeros({self.size}), 1); Y ~ Normal(V @ ones({self.size}), 1)")
        return scm.Model({"V": dist.Normal(0, 1).expand([self.size]), "Y": lambda V: dist.Normal(V.sum(), 1)})


SERIES = scm.example("time_varying")
# Each with its command, in which MODEL and DATA stand for files.
FEATURES = {
    "Build": (lambda w: w.build(), "show MODEL"),
    "sample, 23,000 units": (lambda w: w.model.sample(23_000), "sample MODEL -n 23000 -o OUT.parquet"),
    "sample, a vector": (lambda w: w.vectors.sample(23_000), None),
    "sample, as many steps": (
        lambda w: SERIES.sample(23_000, steps=w.size),
        "sample time_varying -n 23000 --steps 37 -o OUT.parquet",
    ),
    "sample, given Y": (lambda w: w.model.sample(2300, given={"Y": 1}), "sample MODEL -n 2300 --given Y=1 -o OUT.csv"),
    "sampler": (lambda w: jax.block_until_ready(w.sampler(jax.random.key(0))), None),
    "do, a sweep of 9": (lambda w: w.model.do(Z0=scm.sweep(range(9))).sample(2300), None),
    "query, doing": (lambda w: w.model.query(DO), ["query", "MODEL", DO]),
    "query, seeing": (lambda w: w.model.query("P(X=1 | Y=1)"), ["query", "MODEL", "P(X=1 | Y=1)"]),
    "query, as many steps": (lambda w: SERIES.query(f"E[Y[{w.size - 1}] | do(A=1)]"), None),
    "counterfactual, 2,300 rows": (lambda w: w.model.counterfactual(w.data, {"X": 1}), None),
    "compare": (lambda w: w.model.compare("X", "Y"), "compare MODEL X Y"),
    "check_adjustment": (lambda w: w.model.check_adjustment("X", "Y", w.causes), "adjust MODEL X Y Z33 Z34"),
    "log_prob": (lambda w: w.model.log_prob(w.data), None),
    "fit": (lambda w: w.model.fit(w.data), None),
    "adjustment_sets, identify": (
        lambda w: (next(w.model.graph.adjustment_sets("X", "Y")), w.model.graph.identify("X", "Y")),
        None,
    ),
    "cpdag, pag": (lambda w: (w.model.graph.cpdag(), w.model.graph.pag()), None),
    "replicate, 230 of 230": (lambda w: scm.replicate(w.model, lambda data: jnp.mean(data["Y"]), 0, 230, 230), None),
    "dataset": (lambda w: synthetic.dataset(w.size, 2300), "generate --nodes 37 -n 2300 -o OUT.nc"),
    "pc": (lambda w: discover.pc(w.data, test="fisher_z"), "discover DATA --test fisher_z"),
    "fci": (lambda w: discover.fci(w.data, test="fisher_z"), "discover DATA --test fisher_z --method fci"),
    "benchmark, 3 seeds": (lambda w: scm.benchmark("pc", {"nodes": w.size}, 3), "benchmark pc --nodes 37 --seeds 3"),
}


def first_call(name, form):
    code = f"import features as f; w = f.Workload({SIZES[1]}, {form!r}); start = time.perf_counter()\n"
    return fresh(code + f"f.FEATURES[{name!r}][0](w); print(time.perf_counter() - start)")[0]


def command_seconds(command, folder):
    """The first run, and the second, which finds its programs on disk."""
    words, times = command.split() if isinstance(command, str) else command, []
    words = [{"MODEL": "model.scm", "DATA": "data.csv"}.get(word, word) for word in words]
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(2):
            start, env = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-m", "scm", *words], cwd=folder, env=env, capture_output=True, check=True)
            times.append(time.perf_counter() - start)
    return times


def features(quick):
    later, peer = [f"{size} variables, ms" for size in SIZES], ["Peer", "Peer, ms", "Ratio"]
    heading("Every feature", "Feature", *later, *peer, "From Python, ms", "First call, s", "Command, s", "Again, s")
    loads = [*map(Workload, SIZES), Workload(SIZES[1], "python")]
    with tempfile.TemporaryDirectory() as folder:
        loads[1].model.save(Path(folder, "model.scm"))
        scm.save(loads[1].data, Path(folder, "data.csv"))
        for name, (work, command) in FEATURES.items():
            *times, from_python = [1e3 * seconds(functools.partial(work, load), 3) for load in loads]
            who, peer = PEERS.get(name, ("", None))
            theirs = 1e3 * seconds(functools.partial(peer, loads[1]), 3) if peer else ""
            first = "" if quick else first_call(name, "text")
            commands = command_seconds(command, folder) if command and not quick else ["", ""]
            row(name, *times, who, theirs, theirs and ratio(theirs, times[1]), from_python, first, *commands)
