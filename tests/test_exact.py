"""Exact answers against brute force, linear algebra, pyAgrum and sampling."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import assert_near
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import scm

NAMES = "ABCD"


@st.composite
def finite_models(draw):
    """Text, and the same equations as functions of the earlier values and of a uniform. Steps are at tenths."""
    lines, functions = [], []
    for at, name in enumerate(NAMES):
        a, b = (draw(st.sampled_from(NAMES[:at])) if at else "0" for _ in range(2))
        p, q = draw(st.integers(0, 10)), draw(st.integers(0, 10))
        text, function = draw(
            st.sampled_from(
                [
                    (
                        f"Bernoulli({p / 10} if {a} else {q / 10})",
                        lambda x, y, u, p=p, q=q: u > 1 - np.where(x, p, q) / 10,
                    ),
                    (
                        f"xor({a}, Bernoulli({p / 10})) + ({b} > 0)",
                        lambda x, y, u, p=p: ((x != 0) ^ (u > 1 - p / 10)) * 1 + (y > 0),
                    ),
                    (f"min({a} + DiscreteUniform(0, 1), 2)", lambda x, y, u: np.minimum(x + (u > 0.5), 2)),
                    (
                        f"Categorical([[0.2, 0.5, 0.3], [0.6, 0, 0.4]][{a} == {b}])",
                        lambda x, y, u: np.where(x == y, 2 * (u > 0.6), (u > 0.2) * 1 + (u > 0.7)),
                    ),
                ]
            )
        )
        lines.append(f"{name} = {text}")
        functions.append((a, b, function))
    return "\n".join(lines), functions


def brute_force(functions, **settings):
    noise = np.array(list(itertools.product(np.arange(0.05, 1, 0.1), repeat=len(NAMES)))).T
    values = {"0": np.zeros(noise.shape[1], int)}
    for name, (a, b, function), u in zip(NAMES, functions, noise):
        values[name] = values["0"] + (settings[name] if name in settings else function(values[a], values[b], u))
    return values


@settings(max_examples=150)
@given(finite_models(), st.sampled_from("AB"), st.integers(0, 1), st.sampled_from("BCD"), st.integers(0, 1))
def test_finite_counterfactuals_equal_brute_force(case, x, setting, seen, value):
    text, functions = case
    actual, twin = brute_force(functions), brute_force(functions, **{x: setting})
    nested = brute_force(functions, **{x: 1 - setting, "C": twin["C"]})
    model, keep = scm.parse(text), actual[seen] == value
    for query, truth in [
        (f"P(D=1, A=0 | {seen}={value})", lambda: np.mean(((actual["D"] == 1) & (actual["A"] == 0))[keep])),
        (f"Var[D{{{x}={setting}}} - D | {seen}={value}]", lambda: np.var((twin["D"] - actual["D"])[keep])),
        (f"E[D{{{x}={1 - setting}, C=C{{{x}={setting}}}}} | {seen}={value}]", lambda: np.mean(nested["D"][keep])),
    ]:
        if keep.any():
            estimate = model.query(query)
            assert estimate.exact and estimate.value == pytest.approx(truth(), abs=1e-12)
        else:
            with pytest.raises(scm.SCMError, match="impossible"):
                model.query(query)


@settings(max_examples=8)
@given(finite_models())
@pytest.mark.slow
def test_sampled_answers_equal_exact_ones(case):
    model = scm.parse(case[0])
    value = int(model.query("P(D)").value.idxmax())
    text = f"E[D{{A=1}} + C{{B=0}} * A | D={value}]"
    assert_near(model.query(text, 10**5, seed=0, method="sample"), model.query(text, method="exact").value)


def linear_model(seed, size=7):
    random = np.random.default_rng(seed)
    weights = np.tril(random.normal(size=(size, size)) * (random.random((size, size)) < 0.6), -1)
    shifts, scales = random.normal(size=size), random.uniform(0.3, 2, size)
    lines = [
        f"X{i} = {shifts[i]} + Normal(0, {scales[i]})"
        + "".join(f" + {w} * X{j}" for j, w in enumerate(weights[i]) if w)
        for i in range(size)
    ]
    return scm.parse("\n".join(lines)), weights, shifts, scales


@pytest.mark.parametrize("seed", range(6))
def test_gaussian_counterfactuals_equal_linear_algebra(seed):
    model, weights, shifts, scales = linear_model(seed)
    cut = np.arange(7) != 2
    total, twin = (np.linalg.inv(np.eye(7) - w) for w in (weights, weights * cut[:, None]))
    loadings = np.vstack([total[[3, 6]] * scales, twin[6] * cut * scales])
    mean = np.append(total[[3, 6]] @ shifts, twin[6] @ np.where(cut, shifts, 1.5))
    covariance = loadings @ loadings.T
    gain = np.linalg.solve(covariance[:2, :2], covariance[:2, 2])
    centre, variance = mean[2] + gain @ ([1, -2] - mean[:2]), covariance[2, 2] - gain @ covariance[:2, 2]
    cases = [("E[{}]", centre), ("Var[{}]", variance), ("E[{0} * {0}]", variance + centre**2)]
    if variance > 1e-9:
        cases.append(("P(0 < {} < 3)", np.diff(stats.norm(centre, variance**0.5).cdf([0, 3]))[0]))
    for form, truth in cases:
        text, evidence = form.format("X6{X2=1.5}"), {"X3": 1, "X6": -2}
        assert model.query(text, given=evidence, method="exact").value == pytest.approx(truth, abs=1e-9)
    assert_near(model.query("E[X6{X2=1.5}]", seed=0, given=evidence, method="sample"), centre)


def test_python_models_are_recognised():
    import jax.numpy as jnp
    from numpyro import distributions as dist

    linear = scm.Model(
        {
            "Z": dist.Normal(0, 1),
            "X": lambda Z: dist.Normal(Z, 1),
            "Y": scm.equation(lambda X, Z, e: 2 * X + Z + e, e=dist.Normal(0, 1)),
        }
    )
    assert linear.query("E[Y | X=1]", method="exact").value == pytest.approx(2.5)
    finite = scm.Model({"K": dist.Binomial(3, 0.5), "Y": lambda K: dist.Bernoulli(jnp.cumsum(jnp.ones(4) * K / 12)[3])})
    assert finite.query("P(K=3 | Y=1)", method="exact").value == pytest.approx(1 / 4)


def test_hundreds_of_observations_do_not_underflow():
    model = scm.parse("S ~ Bernoulli(0.3)\n" + "\n".join(f"Y{i} ~ Bernoulli(0.99 if S else 0.01)" for i in range(801)))
    evidence = {f"Y{i}": int(i > 399) for i in range(801)}
    assert model.query("P(S=1)", given=evidence).value == pytest.approx(special.expit(np.log(99 * 3 / 7)), rel=1e-9)
    assert model.log_prob(evidence) == pytest.approx(400 * np.log(0.0099) + np.log(0.3 * 0.99 + 0.7 * 0.01))
    assert abs(model.sample(2000, seed=0, given=evidence, variables="S").S.mean() - 0.977) < 0.015


def test_a_long_sum_stays_exact_and_a_wide_one_falls_back():
    coins = "\n".join(f"C{i} ~ Bernoulli(0.3)" for i in range(60))
    counted = scm.parse(f"{coins}\nY = " + " + ".join(f"C{i}" for i in range(60)))
    assert counted.query("P(C0=1 | Y=45)", method="exact").value == pytest.approx(0.75)
    weighted = scm.parse(f"{coins}\nY = " + " + ".join(f"{1.37**i / 1.37**60} * C{i}" for i in range(60)))
    estimate = weighted.query("Var[Y]", seed=0)
    assert not estimate.exact
    assert_near(estimate, 0.21 * sum(1.37 ** (2 * i - 120) for i in range(60)))
    with pytest.raises(scm.SCMError, match="no exact answer: Z draws from Gamma"):
        scm.parse("Z ~ Gamma(2, 1)").query("E[Z]", method="exact")


def test_a_mixture_is_exact():
    model = scm.parse("S ~ Categorical([0.2, 0.5, 0.3]); Y ~ Normal([0, 1, 5][S], 1 + S); K ~ Poisson(1 + S)")
    joint = np.array([0.2, 0.5, 0.3]) * stats.norm.pdf(2, [0, 1, 5], [1, 2, 3]) * stats.poisson.pmf(4, [1, 2, 3])
    np.testing.assert_allclose(model.query("P(S | Y=2, K=4)", method="exact").value, joint / joint.sum())


def test_a_fault_is_raised_however_rare_unless_evidence_rules_it_out():
    model = scm.parse("X ~ Bernoulli(1e-12)\nY ~ Bernoulli(0.7 + 0.6 * X)")
    with pytest.raises(
        scm.SCMError, match=r"line 2: in Y: Bernoulli's probs must be in \[0, 1\], but got 1.3 \(where X=1\)"
    ):
        model.query("E[Y]")
    assert model.query("E[Y | X=0]").value == pytest.approx(0.7)
    with pytest.raises(scm.SCMError, match=r"log\(0\)"):
        model.query("E[log(X)]")


@pytest.mark.parametrize("file", ["asia.bif", "alarm.bif", "insurance.bif", "andes.bif", "pigs.bif"])
def test_published_networks_equal_pyagrum(reference_data, file):
    gum = pytest.importorskip("pyagrum")
    path = reference_data / "bif" / file
    model, peer = scm.load(path), gum.loadBN(str(path))
    names, random = list(model.variables), np.random.default_rng(0)
    for _ in range(4):
        target, *seen = random.choice(names, 6, replace=False).tolist()
        table = scm.to_pandas(model.sample(5, seed=0, variables=seen)).astype(object).mask(random.random((5, 5)) < 0.2)
        estimate = model.query(f"P(`{target}`)", given=table)
        assert estimate.exact
        for row, values in zip(table.to_dict("records"), estimate.value.values):
            engine = gum.LazyPropagation(peer)
            engine.setEvidence({name: label for name, label in row.items() if not pd.isna(label)})
            engine.addTarget(target)
            np.testing.assert_allclose(values, engine.posterior(target).toarray(), atol=2e-6)


@pytest.mark.slow
def test_scattered_missing_cells_give_what_each_row_gives_alone():
    model, random = scm.example("burglary"), np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 2, (40, 5)), columns=list("BEARW")).mask(random.random((40, 5)) < 0.4)
    rows = [row.dropna().to_dict() for _, row in table.iterrows()]
    truth = np.array([model.query("P(W{B=0} = 1)", given=row).value for row in rows])
    np.testing.assert_allclose(model.query("P(W{B=0} = 1)", given=table).value, truth)
    np.testing.assert_allclose(model.log_prob(table), [model.log_prob(row) for row in rows], atol=1e-12)
    shares = model.counterfactual(table, {"B": 0}, n=2000, seed=0).W.mean("draw")
    assert (abs(shares - truth) <= 4.5 * np.sqrt(truth * (1 - truth) / 2000) + 1e-3).all()
    assert_near(model.query("P(W{B=0} = 1)", 10**4, 0, given=table[:14], method="sample"), truth[:14])


def test_rows_are_taken_in_chunks_and_an_impossible_one_is_named():
    model = scm.example("burglary")
    data = model.sample(70_000, seed=0)[["W", "R"]]
    answers = model.query("P(B=1)", given=data).value.values
    assert answers[((data.W == 1) & (data.R == 1)).values] == pytest.approx(0.0285065, abs=1e-7)
    with pytest.raises(scm.SCMError, match="row b is impossible"):
        scm.example("coins").query("P(X=1)", given=pd.DataFrame({"E": [1, 0], "W": [1, 0], "Y": [1, 1]}, ["a", "b"]))
