"""The answers of dagitty and of Tetrad."""

import json
from itertools import product

import pytest
from diagrams import listed

import scm


def as_set(independencies):
    return {(frozenset(each[:2]), frozenset(each[2])) for each in independencies}


def as_dict(instruments):
    return {each["instrument"]: set(each["given"]) for each in instruments}


def test_what_dagitty_computes(reference_data):
    answers = json.loads((reference_data / "dagitty" / "computed.json").read_text("utf-8"))["graphs"]
    assert len(answers) == 16
    for name, case in answers.items():
        graph = scm.load_graph(reference_data / "dagitty" / f"{name}.txt")
        assert (len(graph.nodes), len(graph.edges)) == (case["nodes"], case["edges"]), name
        assert all(
            getattr(graph, role) == set(case[role])
            for role in ("exposure", "outcome", "latent", "adjusted", "selected")
        )
        if "minimal_total" in case:
            for effect in "total", "direct":
                assert listed(graph.adjustment_sets(effect=effect)) == listed(case[f"minimal_{effect}"]), name
            assert dict(graph.instruments()) == as_dict(case["instruments"]), name
        if "minimal_independencies" in case:
            assert as_set(graph.implied_independencies()) == as_set(case["minimal_independencies"]), name


def test_what_dagitty_states(reference_data):
    cases = json.loads((reference_data / "dagitty" / "expected.json").read_text("utf-8"))["cases"]
    for case in (case for case in cases if case["query"] != "n_vanishing_tetrads"):
        graph = (
            scm.parse_graph(case["text"])
            if "text" in case
            else scm.load_graph(reference_data / "dagitty" / case["graph"])
        )
        expected, limits = (
            case["expected"],
            {"include": case.get("must_include", ()), "exclude": case.get("must_exclude", ())},
        )
        if hidden := case.get("make_latent"):
            graph = scm.Graph(graph.edges, graph.nodes, hidden)
        match case["query"]:
            case _ if graph.exposure & set(limits["include"]):  # dagitty lets a set hold the treatment itself.
                with pytest.raises(scm.SCMError, match="must not overlap"):
                    graph.adjustment_sets(**limits)
            case "minimal_adjustment_sets_total" | "minimal_separators_of_moralised_bias_graph":
                assert listed(graph.adjustment_sets(**limits)) == listed(expected), case
            case "minimal_adjustment_sets_direct":
                assert listed(graph.adjustment_sets(**limits, effect="direct")) == listed(expected), case
            case "contains_forbidden_node" | "is_adjustment_set" as query:
                verdict = graph.is_adjustment_set(graph.exposure, graph.outcome, case["adjusted"])
                is_forbidden = "descendant" in verdict.reason or "mediator" in verdict.reason
                assert (bool(verdict) if query == "is_adjustment_set" else is_forbidden) == expected, case
            case "minimal_independencies" | "basis_independencies" as query:
                assert as_set(graph.implied_independencies(one_per_pair="basis" in query)) == as_set(expected), case
            case "minimal_independencies_subset":
                assert all(set(z) in list(graph.separators(a, b)) for a, b, z in expected)
            case "d_connected":
                assert graph.is_d_separated(case["x"], case["y"], case["given"]) != expected
            case "ancestors_including_self":
                assert graph.ancestors(case["node"]) == set(expected)
            case "instruments":
                assert dict(graph.instruments()) == as_dict(expected), case
            case "n_separable_pairs":
                assert len(list(graph.implied_independencies(one_per_pair=True))) == expected
            case "n_equivalent_dags":
                assert count_members(graph) == expected
            case query:
                pytest.fail(query)


def count_members(graph):
    count = 0
    for marks in product(["-->", "<--"], repeat=len(graph.edges)):
        try:
            count += graph.is_markov_equivalent(scm.Graph([(a, m, b) for (a, _, b), m in zip(graph.edges, marks)]))
        except scm.SCMError:
            continue
    return count


def test_tetrads_pags(reference_data):
    cases = json.loads((reference_data / "tetrad" / "fci_oracle_cases.json").read_text("utf-8"))["cases"]
    assert len(cases) == 12
    for case in cases:
        observed = [node for node in case["nodes"] if node not in case["latent"]]
        assert scm.Graph(case["dag"], case["nodes"], case["latent"]).pag() == scm.MixedGraph(case["pag"], observed), (
            case["name"]
        )


def test_published_files(reference_data):
    assert len(scm.load_graph(reference_data / "tetrad" / "alarm.graph.txt").edges) == 46
    assert scm.load_graph(reference_data / "tetrad" / "tetrad_graph_linear_1.txt").kind == "pdag"
    graphs = [
        scm.load_graph(reference_data / "sachs" / name) for name in ("graph_bnlearn_17.csv", "graph_tetrad_20.txt")
    ]
    assert [len(graph.edges) for graph in graphs] == [17, 20] and set(graphs[0].nodes) == set(graphs[1].nodes)
    with pytest.raises(scm.SCMError, match=r"cycle: .*PIP3 -> plcg"):
        scm.load_graph(reference_data / "sachs" / "graph_cdt_18.csv")
