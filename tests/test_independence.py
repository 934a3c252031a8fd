from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scm
from scm.discover import check_graph, p_values
from scm.synthetic import dataset


def test_fisher_z_against_residuals():
    values = dataset(6, 200, 0).pooled().to_numpy()
    for given in [], [2], [2, 3, 5]:
        design = np.column_stack([np.ones(200), values[:, given]])
        residuals = values[:, :2] - design @ np.linalg.lstsq(design, values[:, :2])[0]
        z = np.arctanh(np.corrcoef(residuals.T)[0, 1]) * (200 - len(given) - 3) ** 0.5
        statement = [("X1", "X2", [f"X{at + 1}" for at in given])]
        for scaled in values, values * [1e-200, 1e200, 1, 1, 1, 1], values + 1e5:
            assert p_values(scaled, statement) == pytest.approx([2 * stats.norm.sf(abs(z))], rel=1e-7)


@pytest.mark.parametrize("rows", [301, 9001])
def test_g_square_against_scipy_in_each_stratum(rows):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, [2, 3, 4, 7, 9, 11], (rows, 6)), columns=[*"ABCDEF"])
    for x, y, given in ("A", "B", ""), ("B", "C", "A"), ("D", "E", "B"), *[("A", "B", "DEF")] * (rows < 1000):
        statistic = freedom = 0
        for table in (pd.crosstab(part[x], part[y]) for _, part in frame.groupby([*given] or np.zeros(rows))):
            if min(table.shape) > 1:
                plain, n = stats.chi2_contingency(table, correction=False, lambda_=0), table.sum(axis=None)
                excess = ((n / table.sum(axis=0)).sum() - 1) * ((n / table.sum(axis=1)).sum() - 1) / (6 * n * plain.dof)
                statistic, freedom = statistic + plain.statistic / (1 + excess), freedom + plain.dof
        assert p_values(frame, [(x, y, [*given])], test="g_square") == pytest.approx(
            [stats.chi2.sf(statistic, freedom)]
        )


def test_chi_square_has_the_moments_of_every_permutation():
    def pearson(x, y):
        return stats.chi2_contingency(stats.contingency.crosstab(x, y).count, correction=False).statistic

    strata = [
        ("aabbc", "uuvvv"),
        ("aaabb", "uuuvw"),
        ("aab", "uuv"),
        ("abbbbbb", "uvvvvvv"),
        ("aaa", "uvw"),
        ("a", "u"),
    ]
    mean = variance = seen = 0
    for x, y in strata:
        every = [pearson([*x], order) for order in set(permutations(y))]
        weight = min(2 * np.mean(every) / np.var(every), 1) if np.var(every) > 1e-9 else 0
        mean, variance = mean + weight * np.mean(every), variance + weight**2 * np.var(every)
        seen += weight * pearson([*x], [*y])
    frame = pd.DataFrame([(a, b, z) for z, pair in enumerate(strata) for a, b in zip(*pair)], columns=[*"XYZ"])
    wanted = stats.gamma.sf(seen, mean**2 / variance, scale=variance / mean)
    assert p_values(frame, [("X", "Y", "Z")]) == pytest.approx([wanted])


@pytest.mark.parametrize(
    ("test", "shares", "given", "rows"),
    [
        ("chi_square", [1 / 3] * 3, 5, 1000),
        ("chi_square", [0.95, 0.05], 3, 2000),
        ("chi_square", [0.96, 0.04], 0, 250),
        ("g_square", [0.5, 0.5], 2, 100),
    ],
)
def test_counts_hold_their_level_in_sparse_tables(test, shares, given, rows):
    random = np.random.default_rng(0)
    values = np.hstack([random.integers(0, 3, (rows, given)), random.choice(len(shares), (rows, 50), p=shares)])
    names = [f"X{at + 1}" for at in range(given + 50)]
    p = p_values(values, [(x, y, names[:given]) for x, y in combinations(names[given:], 2)], test=test)
    assert abs(np.mean(p < 0.05) - 0.05) < 3.5 * (0.05 * 0.95 / len(p)) ** 0.5


def forks(test, random, rows):
    """X and Y share the causes Z and W, in ways that the test should allow for."""
    z, w, first, second = random.standard_normal((4, rows))
    if test == "fisher_z":
        return [z + w + first, z - 2 * w + second, z, w]
    if test == "nonlinear":
        return [np.sin(2 * z) + z * w + first, z**2 + np.tanh(z + w) + np.exp(z / 2) * second, z, w]
    if test == "mixed":
        return [np.digitize(2 * z + (w > 0) + first, [-1, 1]), (2 * z + (w > 0) + second > 0) * 1, z, (w > 0) * 1]
    z, w = np.digitize(z, [-0.5, 0.5]), (w > 0) * 1
    return [np.digitize(z / 2 + w / 2 + first, [0.3, 1.2]), (z / 2 - w / 2 + second > 0.2) * 1, z, w]


@pytest.mark.parametrize("test", ["fisher_z", "chi_square", "g_square", "mixed", "nonlinear"])
def test_each_test_holds_its_level_and_has_power(test):
    random, repeats = np.random.default_rng(0), 600
    statements = [("X1", "X2", ["X3", "X4"]), ("X1", "X2", "X4"), ("X1", "X3", "X4")]
    p = np.array([p_values(np.transpose(forks(test, random, 600)), statements, test=test) for _ in range(repeats)])
    for level in 0.01, 0.05, 0.5:
        assert abs(np.mean(p[:, 0] < level) - level) < 3.5 * (level * (1 - level) / repeats) ** 0.5
    assert (np.mean(p[:, 1:] < 0.05, 0) > 0.3).all()


def test_the_mixed_test_is_not_misled_by_rare_labels():
    random, pairs = np.random.default_rng(0), [(f"X{a}", f"X{b}", "Z") for a in range(40) for b in range(a)]
    data = {f"X{at}": random.choice(4, 2000, p=[0.03, 0.7, 0.2, 0.07]) for at in range(40)}
    data |= {"Z": random.normal(size=2000), "copy": np.where(random.random(2000) < 0.2, data["X0"], data["X1"])}
    assert np.mean(p_values(data, pairs) < 0.01) < 0.01 + 3.5 * (0.01 / len(pairs)) ** 0.5
    assert p_values(data, [("X0", "copy", "Z")]) < 1e-6


@pytest.mark.parametrize("test", ["mixed", "nonlinear"])
def test_a_p_value_does_not_depend_on_the_other_tests_of_its_batch(test):
    data = dataset(6, 300, 0, mechanism="mixed").pooled()
    statements = [(x, y, rest[:size]) for x, y, *rest in [*permutations(data)][::37] for size in (0, 1, 2)]
    everything = ("X1", "X2", ["X3", "X4", "X5", "X6"])  # so that each call reads the same columns
    alone = [p_values(data, [statement, everything], test=test)[0] for statement in statements[::4]]
    assert p_values(data, statements, test=test)[::4] == pytest.approx(alone, rel=1e-6)


def test_the_nonlinear_test_sees_what_correlation_misses():
    x, noise = np.random.default_rng(0).standard_normal((2, 500))
    data = {"X": x, "bent": x**2 + noise, "spread": x * noise}
    assert (p_values(data, [("X", "bent"), ("X", "spread")], test="nonlinear") < 1e-6).all()


@pytest.mark.parametrize(
    ("test", "mechanism"),
    [("fisher_z", "linear"), ("chi_square", "discrete"), ("mixed", "mixed"), ("nonlinear", "mlp")],
)
def test_a_device_gives_the_same_values(test, mechanism, compilations):
    data = dataset(7, 200, 0, mechanism=mechanism).data
    statements = [("X1", "X2", ["X3", "X4", "X5", "X6", "X7"][: 5 if test == "chi_square" else 2])]
    compilations.clear()
    wanted = p_values(data, statements, test=test)
    assert not compilations
    assert p_values(data, statements, test=test, device="cpu") == pytest.approx(wanted, rel=1e-5)
    assert compilations


def test_a_graph_is_checked_against_data():
    model = scm.parse("A ~ Normal(0, 1); B ~ Normal(A, 1); C ~ Normal(B, 1); D ~ Normal(A + C, 1)")
    samples = [model.sample(500, seed) for seed in range(200)]
    assert 1 <= sum(check_graph(model.graph, data).rejected.any() for data in samples) <= 21
    table = check_graph(scm.parse_graph("A -> B -> C -> D"), samples[0])
    assert tuple(table.iloc[0][["x", "y", "rejected"]]) == ("A", "D", True) and len(table) == 3
    assert table.adjusted[0] == 3 * table.p_value[0] and table.adjusted.is_monotonic_increasing
    assert check_graph(scm.parse_graph("A -> B"), samples[0]).empty


def test_a_selected_sample_is_checked_given_the_selection():
    graph = scm.parse_graph("dag { S [selected]; A -> S <- B; C }")
    table = check_graph(graph, np.random.default_rng(0).normal(size=(99, 3)))
    assert {*zip(table.x, table.y)} == {("A", "C"), ("B", "C")}
