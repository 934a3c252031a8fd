import math
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from helpers import assert_same_draws
from hypothesis import given
from hypothesis import strategies as st
from numpyro import distributions as dist
from scipy import stats

import scm
from scm.metrics import r2_sortability, varsortability
from scm.synthetic import random_dag, random_model

KINDS = ["erdos_renyi", "scale_free", "small_world", "block", "layered", "chain", "tree"]


@given(st.sampled_from(KINDS), st.integers(1, 30), st.floats(0, 20), st.integers(0, 99))
def test_a_graph_has_the_edges_that_were_asked_for(kind, size, density, seed):
    graph = random_dag(size, density, kind, seed)
    wanted = size - 1 if kind in ("chain", "tree") else min(round(density * size), math.comb(size, 2))
    assert len(graph.nodes) == size and graph == random_dag(size, density, kind, seed)
    assert len(graph.edges) == wanted or (kind == "layered" and len(graph.edges) < wanted)


@pytest.mark.parametrize("kind", KINDS)
def test_names_say_nothing_about_the_order(kind):
    shares = [
        np.mean([int(a[1:]) < int(b[1:]) for a, _, b in random_dag(20, kind=kind, seed=s).edges]) for s in range(200)
    ]
    assert stats.ttest_1samp(shares, 0.5).pvalue > 1e-3


def test_each_kind_has_its_character():
    graphs = {kind: random_dag(400, 3, kind, seed=0).to_networkx() for kind in KINDS}
    plain = {kind: graph.to_undirected() for kind, graph in graphs.items()}
    assert max(dict(plain["scale_free"].degree).values()) > 2.5 * max(dict(plain["erdos_renyi"].degree).values())
    assert nx.average_clustering(plain["small_world"]) > 0.2 > 5 * nx.average_clustering(plain["erdos_renyi"])
    assert nx.community.modularity(plain["block"], nx.community.louvain_communities(plain["block"], seed=0)) > 0.7
    assert nx.is_bipartite(plain["layered"]) and nx.dag_longest_path_length(graphs["layered"]) == 19
    assert nx.is_arborescence(graphs["tree"]) and nx.dag_longest_path_length(graphs["chain"]) == 399
    pairs = Counter(frozenset(edge[::2]) for seed in range(500) for edge in random_dag(6, 1, seed=seed).edges)
    assert len(pairs) == 15 and stats.chisquare([*pairs.values()]).pvalue > 1e-3


@pytest.mark.parametrize(
    "mechanism",
    ["linear", "polynomial", "mlp", "gaussian_process", "post_nonlinear", "heteroscedastic", "discrete", "mixed"],
)
def test_a_model_is_an_ordinary_one_of_unit_variance(mechanism):
    graph = random_dag(8, seed=0, latents=1)
    model = random_model(graph, mechanism, seed=0)
    data = model.sample(50_000, seed=0)
    assert (
        model.graph == graph and list(data) == list(graph.nodes[:8]) and model == random_model(graph, mechanism, seed=0)
    )
    assert {"discrete": {9}, "mixed": set(range(1, 9))}.get(mechanism, {0}) >= {len(model.states)}
    for name in set(data) - set(model.states):
        assert abs(data[name].mean()) < 0.05 and abs(data[name].std() - 1) < 0.05, name
    assert_same_draws(model, scm.parse(str(model)))


@pytest.mark.parametrize("mechanism", ["heteroscedastic", "post_nonlinear", "mixed"])
def test_counterfactuals_recover_the_noise(mechanism):
    model = random_model(scm.parse_graph("A -> B -> C <- A"), mechanism, seed=1)
    found = model.counterfactual(model.do(A=1).sample(20, seed=0), {"A": 1}, n=1, seed=0).C
    np.testing.assert_allclose(found.values.ravel(), model.do(A=1).sample(20, seed=0).C, atol=1e-9)


@pytest.mark.parametrize("scale", ["standardized", "uumc", "dao"])
def test_linear_variances_are_exactly_one(scale):
    model = random_model(scm.Graph([*random_dag(12, 3, seed=0).edges, ("X1", "<->", "X2")]), scale=scale, seed=0)
    assert model.latent == ("U_X1_X2",)
    assert [model.query(f"Var[{name}]", method="exact").value for name in model.variables] == pytest.approx([1] * 13)


def test_dao_is_uniform_over_correlation_matrices_and_uumc_over_the_ball():
    complete, pair = scm.parse_graph("A -> {B C D}; B -> {C D}; C -> D"), scm.parse_graph("A -> B")
    for graph, scale, text, law in [
        (complete, "dao", "E[B * D]", stats.beta(2, 2, -1, 2)),
        (complete, "dao", "E[A * C]", stats.beta(2, 2, -1, 2)),
        (pair, "uumc", "E[A * B]", stats.uniform(-1, 2)),
    ]:
        values = [random_model(graph, scale=scale, seed=seed).query(text).value for seed in range(400)]
        assert stats.kstest(values, law.cdf).pvalue > 1e-3


def test_noises_are_standardized():
    for noise, law in [
        ("uniform", stats.uniform()),
        ("gumbel", stats.gumbel_r()),
        ("student_t", stats.t(5)),
        (dist.Gamma(2, 3), stats.gamma(2)),
    ]:
        draws = random_model(scm.Graph(nodes="A"), noise=noise, seed=0).sample(20_000, seed=0).A
        assert stats.kstest(draws * law.std() + law.mean(), law.cdf).pvalue > 1e-3


def test_sortability_has_the_published_values():
    found = {"classic": [], "standardized": []}
    for scale, seed in ((scale, seed) for scale in found for seed in range(12)):
        graph = random_dag(50, seed=seed)
        data = random_model(graph, scale=scale, seed=seed).sample(2000, seed=seed)
        found[scale].append((varsortability(data, graph), r2_sortability(data, graph)))
    assert np.mean(found["classic"], 0) == pytest.approx([0.98, 0.90], abs=0.035)
    assert np.mean(found["standardized"], 0) == pytest.approx([0.5, 0.51], abs=0.08)


def test_sortability_against_every_path():
    graph, random = random_dag(9, seed=3), np.random.default_rng(0)
    values = random.normal(size=(50, 9)) * random.uniform(1, 2, 9)
    paths = (path for a in graph.nodes for path in nx.all_simple_paths(graph.to_networkx(), a, set(graph.nodes) - {a}))
    triples = {(graph.nodes.index(path[0]), graph.nodes.index(path[-1]), len(path)) for path in paths}
    centred = values - values.mean(0)
    r2 = [
        1 - np.linalg.lstsq(np.delete(centred, i, 1), centred[:, i])[1][0] / (centred[:, i] ** 2).sum()
        for i in range(9)
    ]
    for measure, scores in (varsortability, values.var(0)), (r2_sortability, r2):
        assert measure(values, graph) == pytest.approx(np.mean([scores[i] < scores[j] for i, j, _ in triples]))
    assert varsortability(centred / centred.std(0), graph) == 0.5


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: random_dag(0), "nodes must be a whole number"),
        (lambda: random_dag(5, -1), "edges_per_node"),
        (lambda: random_dag(5, kind="scalefree"), "Did you mean 'scale_free'"),
        (lambda: random_model(random_dag(5), "mlp", scale="dao"), "needs linear"),
        (lambda: random_model(random_dag(5), noise="cauchy"), "has none"),
        (lambda: random_model(random_dag(5), noise=dist.StudentT(2.0)), "has none"),
        (lambda: random_model(random_dag(20, 10), "discrete"), "would pass"),
        (lambda: varsortability(np.ones((5, 3)), random_dag(2)), "a column for each of 2"),
        (lambda: r2_sortability(np.ones((5, 2)), random_dag(2)), "constant columns X1, X2"),
        (lambda: r2_sortability(np.arange(10).reshape(5, 2), random_dag(2)), "X1, X2 are collinear"),
        (lambda: varsortability([[1, np.nan], [2, 3]], random_dag(2)), "cells: X2"),
    ],
)
def test_mistakes(attempt, message):
    with pytest.raises(scm.SCMError, match=message):
        attempt()
