"""Published networks, against pyAgrum's exact inference and against closed forms."""

import gzip
import json
import re

import numpy as np
import pyagrum
import pytest
from scipy import stats

import scm

NETWORKS = "alarm andes asia barley cancer child diabetes earthquake insurance link munin pigs sachs survey"
N = 100_000


def file_of(reference_data, name):
    (path,) = (reference_data / "bif").glob(f"{name}.bif*")
    return path


def in_pyagrum(path, tmp_path):
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    # pyAgrum cannot read labels such as <7.5 or Asy/Patch. Only their order matters here.
    text = (
        re.sub(r"[<>=/+]|(?<=\d)-(?=\d)|(?<=[a-z])\.|(?<=[<=]7)\.", lambda m: f"x{ord(m[0])}", text)
        if "child" in path.name
        else text
    )
    (tmp_path / "network.bif").write_text(text)
    return pyagrum.loadBN(str(tmp_path / "network.bif"))


def assert_marginals(model, network, names):
    data = model.sample(N, seed=0, variables=names)
    for name in names:
        inference = pyagrum.VariableElimination(network)
        inference.addTarget(name)
        exact = inference.posterior(name).toarray().clip(0, 1)
        counts = np.bincount(data[name], minlength=len(exact))
        tails = np.minimum(stats.binom.cdf(counts, N, exact), stats.binom.sf(counts - 1, N, exact))
        assert tails.min() > 1e-6, (name, counts / N, exact)


@pytest.mark.parametrize("name", NETWORKS.split())
def test_marginals_also_under_do(reference_data, tmp_path, name):
    path = file_of(reference_data, name)
    model, network = scm.load(path), in_pyagrum(path, tmp_path)
    graph = model.graph
    assert (len(graph.nodes), len(graph.edges)) == (network.size(), network.sizeArcs())
    chosen = [
        str(node) for node in np.random.default_rng(0).permutation(graph.nodes)[: 8 if name == "diabetes" else 30]
    ]
    assert_marginals(model, network, chosen)
    treatment = max(graph.nodes, key=lambda node: (bool(graph.parents(node)), len(graph.children(node))))
    for parent in graph.parents(treatment):
        network.eraseArc(parent, treatment)
    states = model.states[treatment]
    network.cpt(treatment).fillWith([0] * (len(states) - 1) + [1])
    affected = [*graph.children(treatment)[:8], *graph.parents(treatment), *chosen[:5]]
    assert_marginals(model.do({treatment: states[-1]}), network, list(dict.fromkeys(affected)))


@pytest.mark.parametrize("name", ["alarm", "child", "munin"])
def test_a_network_saves_as_text(reference_data, tmp_path, name):
    model = scm.load(file_of(reference_data, name))
    model.save(tmp_path / "copy.scm")
    assert scm.load(tmp_path / "copy.scm") == model


def test_xmlbif_as_pyagrum_writes_it(reference_data, tmp_path):
    network = in_pyagrum(file_of(reference_data, "alarm"), tmp_path)
    network.saveBIFXML(str(tmp_path / "alarm.bifxml"))
    model = scm.load(tmp_path / "alarm.bifxml")
    assert_marginals(model, network, list(model.variables))


BROKEN = {
    "agrum_carpo": r"line \d+: the table of N5 is incomplete: it has no row for N143=1, N187=1",
    "agrum_dbn": "lasubt_1 has two probability tables",
    "agrum_bifreader_file1": "declares no variable",
    "agrum_bifreader_file3_short_table": "n6 needs 12 numbers here, but has 10",
}
# A marginal in each dialect that a transposed table would change.
DOG_OUT = 0.01 * (0.15 * 0.99 + 0.85 * 0.97) + 0.99 * (0.15 * 0.9 + 0.85 * 0.3)
KNOWN = {
    "javabayes_dog-problem": ('P(dog_out="true")', DOG_OUT),
    "pgmpy_dog_default_as_table": ('P(`dog-out`="true")', DOG_OUT),
    "pgmpy_dog_mixed_rows": ("P(`dog-out`=true)", DOG_OUT),
    "javabayes_asia": ('P(Dyspnea="Present")', 0.4359706),
    "agrum_asia_bool": ('P(dyspnoea="true" | do(tuberculos_or_cancer="true", bronchitis="false"))', 0.7),
    "agrum_watersprinkler": ("P(w=1)", 0.6471),
}


def test_dialects(reference_data, tmp_path):
    paths = sorted((reference_data / "bif" / "dialects").glob("*.bif"))
    assert {*BROKEN, *KNOWN} < {path.stem for path in paths}
    for path in paths:
        if path.stem in BROKEN:
            with pytest.raises(scm.SCMError, match=BROKEN[path.stem]):
                scm.load(path)
            continue
        model = scm.load(path)
        assert len(model.sample(10)) == len(re.findall(r"^variable", path.read_text(), re.MULTILINE))
        if path.stem in KNOWN:
            text, truth = KNOWN[path.stem]
            estimate = model.query(text)
            assert estimate.value == pytest.approx(truth, abs=1e-4), path.name
        elif path.stem.startswith("agrum"):
            assert_marginals(model, in_pyagrum(path, tmp_path), list(model.variables))


@pytest.mark.parametrize("name", ["ecoli70", "magic-niab"])
@pytest.mark.parametrize("is_intervened", [False, True])
def test_gaussian_networks(reference_data, tmp_path, name, is_intervened):
    path = reference_data / "gaussian" / f"{name}.json"
    model, spec = scm.load(path), json.loads(path.read_text())
    nodes = spec["nodes"]
    rows = [spec["cpds"][node] for node in nodes]
    weights = np.array([[row["coefficients"].get(parent, [0.0])[0] for parent in nodes] for row in rows])
    intercepts, variances = np.array([[row["coefficients"]["(Intercept)"][0], row["variance"][0]] for row in rows]).T
    if is_intervened:
        at = int(np.argmax((weights != 0).sum(0) * weights.any(1)))
        weights[at], intercepts[at], variances[at], model = 0, 3, 0, model.do({nodes[at]: 3})
    spread = np.linalg.inv(np.eye(len(nodes)) - weights)
    mean, covariance = spread @ intercepts, spread * variances @ spread.T
    draws = model.sample(N, seed=0)[nodes].to_dataarray().values
    variance = np.diag(covariance)
    assert (abs(draws.mean(1) - mean) <= 5 * np.sqrt(variance / N) + 1e-12).all()
    assert (
        abs(np.cov(draws) - covariance) <= 5 * np.sqrt((np.outer(variance, variance) + covariance**2) / N) + 1e-12
    ).all()
    model.save(tmp_path / "copy.scm")
    assert scm.load(tmp_path / "copy.scm") == model
