"""Discovery and the generators beside their peers."""

import os
from pathlib import Path

import numpy as np
from timing import fresh, heading, ratio, row, seconds

import scm
from scm import discover, synthetic

ALPHA = 0.01
REFERENCE = Path(os.environ.get("SCM_REFERENCE_DATA", "."))


def skeleton_of(found):
    return {frozenset(map(found.nodes.index, edge[::2])) for edge in found.edges}


def pairs_of(matrix):
    return set(map(frozenset, np.argwhere(matrix).tolist()))


def against(work, values, ours, name, peer):
    found, theirs = ours(values), pairs_of(peer(values))
    mine, other = seconds(lambda: ours(values)), seconds(lambda: peer(values))
    row(
        work,
        1e3 * mine,
        name,
        1e3 * other,
        ratio(other, mine),
        f"{len(skeleton_of(found) ^ theirs)} of {len(theirs):,}",
    )


def searches(quick):
    import andrey
    from causallearn.search.ConstraintBased.PC import pc as causal_learn_pc

    heading("Discovery", "Work", "scm, ms", "Peer", "Peer, ms", "Ratio", "Edges that differ")
    table = lambda nodes, **more: synthetic.dataset(nodes, 5000, 1, **more).pooled().to_numpy()
    pc, fci = (lambda values, method=method: method(values, ALPHA) for method in (discover.pc, discover.fci))
    peer = lambda method, **more: lambda values: method(values, alpha=ALPHA, **more).structure.to_numpy()
    for nodes in 10, 200, 1000:
        against(f"PC, {nodes:,} variables", table(nodes), pc, "andrey", peer(andrey.pc))
    slow = lambda values: causal_learn_pc(values, ALPHA, show_progress=False).G.graph
    against("PC, 100 variables", table(100), pc, "causal-learn", slow)
    against("FCI, 200 variables and 20 latents", table(200, latents=20), fci, "andrey", peer(andrey.fci))
    if (alarm := REFERENCE / "tetrad" / "alarm_10000.txt.gz").exists():
        values = np.loadtxt(alarm, skiprows=1)
        against("PC with chi-square on alarm", values, pc, "andrey", peer(andrey.pc, indep_test="chisq"))


def numpy_loop(count, size, n, mechanism):
    """Standardised by each sample's own moments, which is the cheapest way."""
    random, data, (later, earlier) = np.random.default_rng(0), np.empty((count, size, n)), np.tril_indices(size, -1)
    signed = lambda *shape: np.copysign(np.abs(u := random.uniform(-1.5, 1.5, shape)) + 0.5, u)
    for table in data:
        dag, picks = np.zeros((size, size), bool), random.choice(len(later), 2 * size, replace=False)
        dag[later[picks], earlier[picks]] = True
        values = random.standard_normal((size, n))
        if mechanism == "mlp":
            inner, biases, outer = (
                signed(size, 10, size),
                random.standard_normal((size, 10, 1)),
                signed(size, 10) * 0.63,
            )
        else:
            weights = signed(size, size) * dag
        for node in np.flatnonzero(dag.any(1)):
            line = values[node]
            if mechanism == "mlp":
                hidden = inner[node][:, dag[node]] @ values[dag[node]]
                hidden += biases[node]
                line += outer[node] @ np.tanh(hidden, out=hidden)
                line -= line.sum() / n
            else:
                line += weights[node, :node] @ values[:node]
            line *= (line @ line / n) ** -0.5
        table[random.permutation(size)] = values
    return data


def generators(quick):
    heading("1,000 fresh models of 20 variables, 1,000 rows each", "Mechanism", "scm, ms", "NumPy loop, ms", "Ratio")
    for mechanism in "linear", "mlp":
        ours = seconds(lambda mechanism=mechanism: synthetic.datasets(1000, 20, 1000, 0, mechanism=mechanism))
        theirs = seconds(lambda mechanism=mechanism: numpy_loop(1000, 20, 1000, mechanism))
        row(mechanism, 1e3 * ours, 1e3 * theirs, ratio(theirs, ours))


def first_searches(quick):
    heading("PC in a new process, 5,000 rows", "Variables", "First call, s", "Peak memory, MB")
    for nodes in 10, 5000:
        time, memory = fresh(
            f"data = scm.synthetic.dataset({nodes}, 5000, 1).data; scm.discover; start = time.perf_counter()\n"
            "scm.discover.pc(data)\n"
            "print(time.perf_counter() - start, peak_mb())"
        )
        row(f"{nodes:,}", time, memory)


def sachs(quick):
    if not (REFERENCE / "sachs").is_dir():
        return
    heading("Sachs, in logarithms", "Rows", "Method", "Edges", "Skeleton precision", "Skeleton recall", "SHD")
    truth = scm.load_graph(REFERENCE / "sachs" / "graph_tetrad_20.txt")
    for name in "observational_853", "pooled_7466":
        frame = np.log(scm.columns.as_frame(REFERENCE / "sachs" / f"{name}.tsv", truth.nodes))
        for method in discover.pc, discover.fci:
            scores = scm.metrics.score(found := method(frame, ALPHA), truth)
            shares = (f"{scores[f'skeleton_{share}']:.2f}" for share in ("precision", "recall"))
            row(name.replace("_", ", "), method.__name__.upper(), len(found.edges), *shares, scores["shd"])


SECTIONS = searches, generators, first_searches, sachs
