import subprocess
import sys
from itertools import islice, pairwise

import networkx as nx
import pytest
from diagrams import independences, is_open, listed, minimal, proper_paths, random_case, subsets
from hypothesis import given
from hypothesis import strategies as st

import scm

seeds = st.integers(0, 2**32)


@given(seeds)
def test_separation_in_three_ways_against_networkx(seed):
    graph, dag = random_case(seed)
    for z in subsets("CDEFG"):
        truth = nx.is_d_separator(dag, "A", "B", z)
        assert graph.is_d_separated("A", "B", z) == truth == ("B" in graph.d_separated_from("A", z))
        assert graph.ancestral({"A", "B"} | z).moralize().without(z).is_connected("A", "B") != truth


@given(seeds, st.sampled_from(["A", "AC"]), st.sampled_from(["B", "BD"]))
def test_open_paths_against_every_path(seed, xs, ys):
    graph, dag = random_case(seed, density=0.45)
    paths = [path for path in proper_paths(dag, xs, ys) if not set(ys) & set(path[:-1])]
    for z in subsets("EFG"):
        truth = [tuple(node for node in path if len(node) == 1) for path in paths if is_open(dag, path, z)]
        found = list(graph.open_paths(list(xs), list(ys), z))
        assert sorted(path.nodes for path in found) == sorted(truth) and len(set(found)) == len(found)


def test_a_path_names_its_junctions():
    (path,) = scm.parse_graph("A <- B -> C -> D <-> E").open_paths("A", "E", "D")
    assert str(path) == "A <- B -> C -> D <-> E (fork at B, chain at C, collider at D)" and not path.is_causal


@given(seeds, st.sampled_from(["", "C"]), st.sampled_from(["", "D"]))
def test_separators_against_every_subset(seed, include, exclude):
    graph, dag = random_case(seed)
    allowed = set("CDEFG") - graph.latent - set(exclude)
    valid = [z for z in subsets(allowed) if z >= set(include) and nx.is_d_separator(dag, "A", "B", z)]
    options = {"include": list(include), "exclude": list(exclude)}
    assert listed(graph.separators("A", "B", **options)) == listed(minimal(valid))
    if valid:
        assert (smallest := graph.smallest_separator("A", "B", **options)) in valid and len(smallest) == len(valid[0])
    else:
        with pytest.raises(scm.SCMError, match="no allowed set of observed nodes separates A from B"):
            graph.smallest_separator("A", "B", **options)


@given(seeds)
def test_blankets_and_implied_independencies(seed):
    graph, dag = random_case(seed, "ABCDEF")
    others = set(graph.nodes) - graph.latent - {"A"}
    assert graph.markov_blanket("A") == {b for b in others if not nx.is_d_separator(dag, "A", b, others - {b})}
    every = independences(graph)
    least = {(a, b, z) for a, b, z in every if not any((a, b) == other[:2] and other[2] < z for other in every)}
    assert {(*sorted(each[:2]), each.given) for each in graph.implied_independencies()} == least
    assert len(list(graph.implied_independencies(one_per_pair=True))) == len({each[:2] for each in least})


@pytest.mark.slow
def test_a_chain_of_100_000_nodes():
    names = [f"N{i}" for i in range(100_000)]
    graph, first, last = scm.Graph([*pairwise(names), ("N0", "<->", "N99999")]), names[0], names[-1]
    assert not graph.is_d_separated("N1", last, first) and graph.is_d_separated("N1", last, [first, "N7"])
    assert [len(path.nodes) for path in graph.open_paths(first, last)] == [2, 100_000]
    assert list(graph.adjustment_sets(first, last)) == [] and len(next(graph.frontdoor_sets(first, last))) == 1
    assert graph.identify(first, last) and graph.optimal_adjustment_set("N5", last) == {"N0"}
    assert {mark for _, mark, _ in graph.without(last).cpdag().edges} == {"---"}


def test_full_layers_have_paths_without_end():
    layers = [[f"{i}.{j}" for j in range(8)] for i in range(60)]
    graph = scm.Graph([(a, b) for upper, lower in pairwise(layers) for a in upper for b in lower])
    assert graph.is_d_separated("0.0", "59.0", layers[30]) and not list(graph.open_paths("0.0", "59.0", layers[30]))
    assert len(set(islice(graph.open_paths("0.0", "59.0"), 50))) == 50
    assert len(graph.smallest_separator("0.0", "59.0")) == 8


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: scm.Graph([("A", "B"), ("B", "A")]), "cycle: . -> . -> ."),
        (lambda: scm.Graph([("A", "A")]), "cycle: A -> A"),
        (lambda: scm.Graph(["AB"]), "expected an edge"),
        (lambda: scm.Graph([("A", "o->", "B")]), "only --> and <->"),
        (lambda: scm.Graph([("A", "B")], latent="U"), "unknown node 'U'"),
        (lambda: scm.Graph([("age", "B")]).is_d_separated("Age", "B"), "Did you mean 'age'"),
        (lambda: scm.Graph([("A", "B")]).is_d_separated("A", 1), "expected a node's name"),
        (lambda: scm.Graph([("A", "B")]).is_backdoor("A", "B", ["A"]), "two hold A"),
        (lambda: scm.Graph([("A", "B")]).open_paths("A", "A"), "two hold A"),
        (lambda: scm.Graph([("A", "B")]).adjustment_sets([], "B"), "at least one node"),
        (lambda: scm.Graph([("A", "B")]).adjustment_sets(), "name the treatment"),
        (lambda: scm.Graph([("A", "B")]).adjustment_sets("A", "B", effect="net"), "total"),
        (lambda: scm.parse_graph("A -> B U[latent]").adjustment_sets("A", "B", include="U"), "U is latent"),
        (lambda: scm.Graph([("A", "B")]).mag().adjustment_sets("A", "B"), "may hide a confounder"),
        (lambda: scm.parse_graph("A <-> B").cpdag(), r"Use pag\(\)"),
        (lambda: scm.parse_graph("A -> B").can_mimic(scm.parse_graph("A -> C")), "only one has B, C"),
    ],
)
def test_mistakes(attempt, message):
    with pytest.raises(scm.SCMError, match=message):
        attempt()


def test_graphs_and_their_commands_do_not_import_jax(tmp_path):
    (path := tmp_path / "g.txt").write_text("dag { X [e] Y [o] X -> M -> Y X <-> Y }")
    code = f"""
import sys, scm, scm.cli
scm.cli.app(["adjust", {str(path)!r}], standalone_mode=False)
scm.cli.app(["show", {str(path)!r}, "--plot", {str(tmp_path / "g.png")!r}], standalone_mode=False)
sys.exit("jax" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, encoding="utf-8")
    assert "Front door: {M}" in result.stdout and (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")
