import contextlib
from collections import defaultdict
from itertools import combinations, product

import networkx as nx
import pytest
from diagrams import independences, random_case
from hypothesis import given, settings
from hypothesis import strategies as st

import scm

seeds = st.integers(0, 2**32)


def ends(graph):
    """The mark at b of each edge between a and b."""
    pairs = [((a, b, mark[2]), (b, a, mark[0].replace("<", ">"))) for a, mark, b in graph.edges]
    return {(a, b): sign for pair in pairs for a, b, sign in pair}


def colliders(marks):
    return {
        (a, b, c)
        for (a, b), (c, d) in combinations(sorted(marks), 2)
        if b == d and marks[a, b] == marks[c, b] == ">" and (a, c) not in marks
    }


def orientations(graph, choices):
    """The acyclic graphs with this one's skeleton and unshielded colliders."""
    pairs, wanted = [edge[::2] for edge in graph.edges], colliders(ends(graph))
    fixed = {pair for a, b, c in wanted for pair in ((a, b), (c, b))}
    options = [
        [m for m in choices if ((a, b) not in fixed or m[2] == ">") and ((b, a) not in fixed or m[0] == "<")]
        for a, b in pairs
    ]
    for marks in product(*options):
        with contextlib.suppress(scm.SCMError):
            other = scm.Graph([(a, mark, b) for (a, b), mark in zip(pairs, marks)], graph.nodes)
            if colliders(ends(other)) == wanted:
                yield other


def shared(members):
    signs = defaultdict(set)
    for member in members:
        for pair, sign in ends(member).items():
            signs[pair].add(sign)
    return signs


@given(seeds)
def test_a_cpdag_directs_what_all_its_members_do(seed):
    graph, _ = random_case(seed, "ABCDEF", density=0.5, confounding=0, hiding=0)
    members = list(orientations(graph, ["-->", "<--"]))
    assert ends(graph.cpdag()) == {
        pair: signs.pop() if len(signs) == 1 else "-" for pair, signs in shared(members).items()
    }
    assert graph.is_markov_equivalent(members[-1]) and graph.can_mimic(members[0])


@settings(max_examples=40)
@given(seeds)
def test_projection_and_mag_keep_independences_and_ancestors(seed):
    graph, _ = random_case(seed, confounding=0.12, hiding=0.6)
    mag, truth = graph.mag(), independences(graph)
    assert independences(graph.project()) == truth == independences(mag)
    assert all(mag.ancestors(node) == graph.ancestors(node) - graph.latent for node in mag.nodes)
    assert len(mag.edges) + len({each[:2] for each in truth}) == len(list(combinations(mag.nodes, 2)))


def is_ancestral(graph):
    return not any(a in graph.ancestors(b) or b in graph.ancestors(a) for a, mark, b in graph.edges if mark == "<->")


@settings(max_examples=120)
@given(seeds)
def test_a_pag_marks_what_all_its_members_do(seed):
    graph, _ = random_case(seed, "ABCDE", density=0.4, confounding=0.2, hiding=0)
    mag = graph.mag()
    if len(mag.edges) <= 7:
        truth = set(mag.implied_independencies())
        members = [
            g
            for g in orientations(mag, ["-->", "<--", "<->"])
            if is_ancestral(g) and set(g.implied_independencies()) == truth
        ]
        assert ends(graph.pag()) == {
            pair: signs.pop() if len(signs) == 1 else "o" for pair, signs in shared(members).items()
        }
        assert graph.is_markov_equivalent(members[0]) and graph.is_markov_equivalent(members[-1])


def test_mimicry_is_inclusion_of_independences():
    graphs = [random_case(seed, "ABCDE", density=0.4, confounding=0.1 * (seed % 3), hiding=1)[0] for seed in range(40)]
    models = [independences(graph) for graph in graphs]
    for (g, mine), (h, theirs) in product(zip(graphs, models), repeat=2):
        assert g.can_mimic(h) == (mine <= theirs) and g.is_markov_equivalent(h) == (mine == theirs)


@pytest.mark.parametrize("kind", ["project", "mag", "pag", "moralize"])
def test_networkx_round_trip(kind):
    graph = getattr(scm.parse_graph('dag { X [e, pos="1,2"] L [latent] A -> X -> Y <-> X <- L -> B W }'), kind)()
    again = type(graph)(graph.to_networkx())
    assert again == graph and (again.nodes, again.exposure, again.positions, again.kind) == (
        graph.nodes,
        {"X"},
        {"X": (1, 2)},
        graph.kind,
    )
    assert scm.Graph(nx.path_graph(3, nx.DiGraph)).edges == (("0", "-->", "1"), ("1", "-->", "2"))
