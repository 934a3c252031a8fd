import re
from itertools import islice

import networkx as nx
import numpy as np
import pytest
from diagrams import adjustment_sets, is_open, listed, minimal, proper_paths, random_case, subsets
from hypothesis import given, settings
from hypothesis import strategies as st

import scm

seeds = st.integers(0, 2**32)


@given(seeds)
def test_backdoors_against_every_path(seed):
    graph, dag = random_case(seed)
    paths = proper_paths(dag, "A", "B")
    for z in subsets("CDEFG"):
        leaks = [path for path in paths if dag.has_edge(path[1], "A") and is_open(dag, path, z)]
        verdict = graph.is_backdoor("A", "B", z)
        assert bool(verdict) == (not leaks and not z & nx.descendants(dag, "A") and not z & graph.latent)
        if "is open" in verdict.reason and not verdict:
            assert re.findall(r"\b[A-G]\b", verdict.reason) in [[n for n in path if len(n) == 1] for path in leaks]


@settings(max_examples=300)
@given(seeds, st.sampled_from(["A", "AC"]), st.sampled_from(["B", "B", "BD"]), st.booleans())
def test_adjustment_against_every_subset(seed, xs, ys, is_constrained):
    graph, dag = random_case(seed)
    others, sides = set(graph.nodes) - set(xs + ys) - graph.latent, (list(xs), list(ys))
    valid = adjustment_sets(dag, xs, ys, others)
    assert [z for z in subsets(others) if graph.is_adjustment_set(*sides, z)] == valid
    if valid:
        assert graph.optimal_adjustment_set(*sides) in valid
    include, exclude = (set(sorted(others)[part]) if is_constrained else set() for part in (slice(1), slice(1, 2)))
    valid = [z for z in valid if z >= include and not z & exclude]
    assert listed(graph.adjustment_sets(*sides, include=include, exclude=exclude)) == listed(minimal(valid))
    if valid:
        smallest = graph.smallest_adjustment_set(*sides, include=include, exclude=exclude)
        assert smallest in valid and len(smallest) == len(valid[0])


def linear(dag, seed):
    """The covariance of random linear equations, the weights and the total effects, by name."""
    random, nodes = np.random.default_rng(seed), list(dag)
    weights = nx.to_numpy_array(dag, nodes) * random.uniform(0.5, 1.5, (len(nodes),) * 2)
    total = np.linalg.inv(np.eye(len(nodes)) - weights)
    covariance = total.T * 10 ** random.uniform(-1.5, 1.5, len(nodes)) @ total

    def partial(a, b, z):
        a, b, z = nodes.index(a), nodes.index(b), [nodes.index(each) for each in z]
        return covariance[a, b] - covariance[a, z] @ np.linalg.solve(covariance[np.ix_(z, z)], covariance[z, b])

    return partial, weights[nodes.index("A"), nodes.index("B")], total[nodes.index("A"), nodes.index("B")]


def causal_cases(count, **options):
    cases = (random_case(seed, **options) for seed in range(10**6))
    return islice(((graph, dag) for graph, dag in cases if nx.has_path(dag, "A", "B")), count)


def test_the_optimal_set_has_the_least_variance_wherever_one_set_always_has():
    checked = 0
    for graph, dag in causal_cases(250, confounding=0.12):
        valid = [z for z in subsets(set("CDEFG") - graph.latent) if graph.is_adjustment_set("A", "B", z)]
        best = set(range(len(valid)))
        for seed in range(60 * (len(valid) > 1)):
            partial = linear(dag, seed)[0]
            variances = np.array([partial("B", "B", ["A", *z]) / partial("A", "A", z) for z in valid])
            best &= set(np.flatnonzero(variances < variances.min() * (1 + 1e-7)))
        if len(valid) > 1 and best:
            assert valid.index(graph.optimal_adjustment_set("A", "B")) in best, graph
            checked += 1
    assert checked > 50


def test_the_optimal_set_takes_a_collider_behind_a_latent():
    assert scm.parse_graph("X -> Y <-> C <- P; Z -> {X Y}; I -> X").optimal_adjustment_set("X", "Y") == {"C", "P", "Z"}


def test_direct_sets_and_instruments_give_the_linear_effects():
    directs = instruments = 0
    for seed, (graph, dag) in enumerate(causal_cases(200, confounding=0.12)):
        partial, direct, total = linear(dag, seed)
        works = [
            z
            for z in subsets(set("CDEFG") - graph.latent)
            if abs(partial("A", "B", z) / partial("A", "A", z) - direct) < 1e-9
        ]
        found = list(graph.adjustment_sets("A", "B", effect="direct"))
        assert listed(found) == listed(minimal(works))
        for name, z in graph.instruments("A", "B"):
            assert partial(name, "B", z) / partial(name, "A", z) == pytest.approx(total)
            instruments += 1
        directs += len(found)
    assert directs > 100 and instruments > 50


def test_front_doors_against_every_subset():
    found = 0
    for graph, dag in causal_cases(300, density=0.3):
        paths, valid = list(nx.all_simple_paths(dag, "A", "B")), []
        for z in subsets(set("CDEFG") - graph.latent):
            below_x, below_z = (nx.restricted_view(dag, [], list(dag.out_edges(cut))) for cut in ("A", z))
            if (
                all(z & set(path) for path in paths)
                and nx.is_d_separator(below_x, "A", z, set())
                and nx.is_d_separator(below_z, z, "B", {"A"})
            ):
                valid.append(z)
        assert listed(graph.frontdoor_sets("A", "B", minimal=False)) == listed(valid)
        assert listed(graph.frontdoor_sets("A", "B")) == listed(minimal(valid))
        found += bool(valid)
    assert found > 25
    assert list(scm.parse_graph("X -> {M1 M2} -> Y <-> X").frontdoor_sets("X", "Y")) == [{"M1", "M2"}]


def test_reasons():
    mediated, m_bias = scm.example("mediator").graph, scm.example("m_bias").graph
    assert mediated.is_backdoor("X", "Y", ["M"]).reason == "M is a descendant of X: X -> M"
    assert m_bias.is_backdoor("X", "Y", "Z").reason == "the backdoor path X <- U -> Z <- V -> Y is open"
    assert "U is latent" in m_bias.is_backdoor("X", "Y", ["U"]).reason
    assert "X <-> Y is open" in scm.Graph([("X", "Y"), ("Y", "<->", "X")]).is_backdoor("X", "Y").reason
    assert (
        "D is a descendant of M, which lies on"
        in scm.parse_graph("X -> M -> {Y D}").is_adjustment_set("X", "Y", "D").reason
    )


def test_no_set_differs_from_the_empty_set():
    plain, confounded = scm.parse_graph("X -> M -> Y"), scm.parse_graph("X -> M -> Y <-> X")
    assert list(plain.adjustment_sets("X", "Y")) == [set()] and list(confounded.adjustment_sets("X", "Y")) == []
    for method in scm.Graph.optimal_adjustment_set, scm.Graph.smallest_adjustment_set:
        assert method(plain, "X", "Y") == set()
        with pytest.raises(scm.SCMError, match="no allowed set"):
            method(confounded, "X", "Y")


def test_many_confounders():
    confounders = [f"Z{i}" for i in range(500)]
    wide = scm.Graph([("X", "Y")] + [(z, end) for z in confounders for end in "XY"])
    assert list(wide.adjustment_sets("X", "Y")) == [set(confounders)] == [wide.smallest_adjustment_set("X", "Y")]
    ladder = scm.Graph([edge for z in confounders for edge in [(z, "X"), (z, z + "'"), (z + "'", "Y")]])
    assert len({frozenset(each) for each in islice(ladder.adjustment_sets("X", "Y"), 20)}) == 20  # of 2^500
