import json
import re
import subprocess
import sys
from itertools import chain, combinations, islice, pairwise

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scm


def subsets(items):
    return [set(each) for each in chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))]


def random_case(seed):
    """A Graph, and the same as a DAG of networkx with a hidden parent for each bidirected edge."""
    rng = np.random.default_rng(seed)
    nodes = [str(node) for node in rng.permutation(list("ABCDEFG"))]
    arrows = [pair for pair in combinations(nodes, 2) if rng.random() < 0.35]
    both = [pair for pair in combinations(nodes, 2) if rng.random() < 0.06]
    dag = nx.DiGraph(arrows + [(a + b, end) for a, b in both for end in (a, b)])
    dag.add_nodes_from(nodes)
    latent = [node for node in "EFG" if rng.random() < 0.2]
    return scm.Graph(arrows + [(a, "<->", b) for a, b in both], nodes, latent), dag


def is_open(dag, path, z):
    for before, node, after in zip(path, path[1:], path[2:]):
        is_collider = dag.has_edge(before, node) and dag.has_edge(after, node)
        if not z & (nx.descendants(dag, node) | {node}) if is_collider else node in z:
            return False
    return True


def adjusts(dag, xs, y, z):
    """The complete adjustment criterion (Shpitser, VanderWeele and Robins 2010), path by path."""
    proper = [p for x in xs for p in nx.all_simple_paths(dag.to_undirected(), x, y) if not xs & set(p[1:])]
    causal = [path for path in proper if nx.is_path(dag, path)]
    cut = nx.restricted_view(dag, [], list(dag.in_edges(xs)))
    forbidden = {d for path in causal for node in path[1:] for d in nx.descendants(cut, node) | {node}}
    return not z & forbidden and not any(is_open(dag, path, z) for path in proper if path not in causal)


@given(st.integers(0, 2**32))
def test_separation_and_backdoors_against_every_path(seed):
    graph, dag = random_case(seed)
    paths = list(nx.all_simple_paths(dag.to_undirected(), "A", "B"))
    for z in subsets("CDEFG"):
        assert graph.is_d_separated("A", "B", z) == nx.is_d_separator(dag, "A", "B", z)
        leaks = [path for path in paths if dag.has_edge(path[1], "A") and is_open(dag, path, z)]
        verdict = graph.is_backdoor("A", "B", z)
        assert bool(verdict) == (not leaks and not z & nx.descendants(dag, "A") and not z & graph.latent)
        if "is open" in verdict.reason and not verdict:
            assert re.findall(r"\b[A-G]\b", verdict.reason) in [[n for n in path if len(n) == 1] for path in leaks]


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.sampled_from(["A", "AC"]))
def test_adjustment_sets_against_every_subset(seed, xs):
    graph, dag = random_case(seed)
    valid = [z for z in subsets(sorted(set("CDEFG") - set(xs) - graph.latent)) if adjusts(dag, set(xs), "B", z)]
    minimal = [z for z in valid if not any(other < z for other in valid)]
    assert sorted(map(sorted, graph.adjustment_sets(list(xs), "B"))) == sorted(map(sorted, minimal))


def test_reasons():
    mediated, m_bias = scm.example("mediator").graph, scm.example("m_bias").graph
    assert mediated.is_backdoor("X", "Y", ["M"]).reason == "M is a descendant of X: X -> M"
    assert m_bias.is_backdoor("X", "Y", "Z").reason == "the backdoor path X <- U -> Z <- V -> Y is open"
    assert "U is latent" in m_bias.is_backdoor("X", "Y", ["U"]).reason
    assert "X <-> Y is open" in scm.Graph([("X", "Y"), ("Y", "<->", "X")]).is_backdoor("X", "Y").reason


def test_no_set_differs_from_the_empty_set():
    chain_edges = [("X", "M"), ("M", "Y")]
    assert list(scm.Graph(chain_edges).adjustment_sets("X", "Y")) == [set()]
    assert list(scm.Graph([*chain_edges, ("X", "<->", "Y")]).adjustment_sets("X", "Y")) == []


def test_large_graphs():
    confounders = [f"Z{i}" for i in range(500)]
    wide = scm.Graph([("X", "Y")] + [(z, end) for z in confounders for end in "XY"])
    assert list(wide.adjustment_sets("X", "Y")) == [set(confounders)]
    ladder = scm.Graph([edge for z in confounders for edge in [(z, "X"), (z, z + "'"), (z + "'", "Y")]])
    assert len({frozenset(each) for each in islice(ladder.adjustment_sets("X", "Y"), 20)}) == 20  # of 2^500
    long = scm.Graph(pairwise(map(str, range(50_000))))
    assert not long.is_d_separated("0", "49999") and long.is_d_separated("0", "49999", ["7"])


def test_dagittys_published_diagrams(reference_data):
    answers = json.loads((reference_data / "dagitty" / "computed.json").read_text())["graphs"]
    files = sorted((reference_data / "dagitty").glob("*.txt"))
    assert len(files) >= 12
    for file in files:
        case, found = (
            answers[file.stem],
            re.findall(r'^"?(.+?)"? (<?->|<-) "?(.+?)"?(?: \[.*)?$', file.read_text(), re.MULTILINE),
        )
        graph = scm.Graph([(b, a) if mark == "<-" else (a, mark, b) for a, mark, b in found], latent=case["latent"])
        assert len(graph.edges) == case["edges"], file.name
        sets = graph.adjustment_sets(case["exposure"], case["outcome"])
        assert sorted(map(sorted, sets)) == sorted(map(sorted, case["minimal_total"])), file.name


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: scm.Graph([("A", "B"), ("B", "A")]), "cycle: . -> . -> ."),
        (lambda: scm.Graph(["AB"]), "expected an edge"),
        (lambda: scm.Graph([("age", "B")]).is_d_separated("Age", "B"), "Did you mean 'age'"),
        (lambda: scm.Graph([("A", "B")]).is_backdoor("A", "B", ["A"]), "two hold A"),
        (lambda: scm.Graph([("A", "B")]).adjustment_sets([], "B"), "at least one node"),
    ],
)
def test_mistakes(attempt, message):
    with pytest.raises(scm.SCMError, match=message):
        attempt()


def test_graphs_and_help_do_not_import_jax():
    code = "import sys, scm, scm.cli; scm.Graph([('A', 'B')]).is_d_separated('A', 'B'); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
