import math
from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import scm
from scm.metrics import score

TRUTH = scm.parse_graph("A -> B -> C <- D")


def test_a_result_is_judged_by_what_could_be_known():
    mirrored = scm.parse_graph("A <- B -> C <- D")
    assert [score(found, TRUTH)["shd"] for found in (TRUTH, mirrored, TRUTH.cpdag(), TRUTH.pag())] == [0] * 4
    assert [score(found, TRUTH, "dag")["shd"] for found in (TRUTH, mirrored, TRUTH.cpdag())] == [0, 1, 1]
    hidden = scm.parse_graph("A -> B <- L -> C <- D; L [latent]")
    assert score(hidden.pag(), hidden)["shd"] == 0 == score(hidden, hidden)["shd"] and math.isnan(
        score(hidden, hidden)["aid"]
    )


def test_counts():
    found = score(scm.MixedGraph([("A", "---", "B"), ("C", "B"), ("D", "C"), ("A", "D")]), TRUTH)
    assert (found["shd"], found["skeleton_precision"], found["skeleton_recall"]) == (2, 3 / 4, 1)
    assert (found["arrowhead_precision"], found["arrowhead_recall"], found["arrowhead_f1"]) == (1 / 3, 1 / 2, 2 / 5)
    assert math.isnan(found["aid"]) and math.isnan(found["sid"])  # It is no CPDAG.
    assert score(np.zeros((4, 4)), TRUTH)["shd"] == 3


@pytest.mark.parametrize("seed", range(8))
def test_sid_counts_the_effects_that_adjusting_for_parents_gets_wrong(seed):
    truth, guess = scm.synthetic.random_dag(6, 1.2, seed=seed), scm.synthetic.random_dag(6, 1.2, seed=seed + 100)
    wrong = sum(
        y in truth.descendants(x) if y in guess.parents(x) else not truth.is_adjustment_set(x, y, guess.parents(x))
        for x, y in permutations(truth.nodes, 2)
    )
    assert score(guess, truth)["sid"] == wrong and score(truth.cpdag(), truth)["aid"] == 0
    assert score(guess.cpdag(), truth)["aid"] == score(guess, truth)["aid"] > 0


def test_other_libraries_results():
    matrix = np.array([[0, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0], [0, 0, 1, 0]])
    frame = pd.DataFrame(matrix, TRUTH.nodes, TRUTH.nodes).iloc[::-1, [2, 0, 1, 3]]
    for found in matrix, matrix.astype(bool), frame, nx.DiGraph(matrix), nx.DiGraph(["AB", "BA", "BC", "DC"]):
        assert score(found, TRUTH)["shd"] == 0 and score(found, TRUTH, "dag")["shd"] == 1
    codes = np.array([[0, -1, 0, 0], [-1, 0, -1, 0], [0, 1, 0, 1], [0, 0, -1, 0]])
    assert score(codes, TRUTH, convention="causal-learn")["shd"] == 0
    assert score([[0, 1, 0, 0], [1, 0, 2, 0], [0, 1, 0, 1], [0, 0, 2, 0]], TRUTH, convention="pcalg_pag")["shd"] == 0
    for found, message in (
        (codes, "Pass convention="),
        (matrix[1:, 1:], "4 by 4"),
        (scm.parse_graph("A -> B"), "only one has C, D"),
    ):
        with pytest.raises(scm.SCMError, match=message):
            score(found, TRUTH)


def test_stability():
    assert list(map(str, scm.example("matching_coins").check_stability())) == ["A _||_ C", "B _||_ C"]
    cancelling = "X ~ Normal(0, 1); M = 0.1 * X + Normal(0, 1); Y = 3 * M - {} * X + Normal(0, 1)"
    assert list(map(str, scm.parse(cancelling.format(0.3)).check_stability())) == ["X _||_ Y"]
    assert scm.parse(cancelling.format(0.3001)).check_stability() == [] == scm.example("burglary").check_stability()
    assert scm.synthetic.random_model(scm.synthetic.random_dag(7, seed=0), seed=0).check_stability() == []
    with pytest.raises(scm.SCMError, match="draws from Bernoulli"):
        scm.example("instrument").check_stability()
