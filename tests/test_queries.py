import math

import numpy as np
import pytest
from helpers import assert_near
from scipy import stats

import scm
from scm.loading import example_files

EXAMPLES = [
    ("time_varying", "E[Y[3] | do(A=1)] - E[Y[3] | do(A=0)]", -2.75),
    ("burglary", "P(B=1 | W=1)", 0.1333138),
    ("burglary", "P(B=1 | W=1, R=1)", 0.0285065),
    ("burglary", "P(B=1 | do(A=1))", 0.01),
    ("burglary", "E[E | do(W=1)]", 0.02),
    ("coins", "P(X=1 | W=1)", 4 / 7),
    ("coins", "P(X=1 | W=1, Y=1)", 1 / 2),
    ("coins", "P(X=1 | W=1 and Y=0)", 2 / 3),
    ("coins", "P(X=1 or Y=1)", 3 / 4),
    ("monty_hall", "P(switching_wins=1)", 2 / 3),
    ("monty_hall", "P(car=2 | pick=1, host=3)", 2 / 3),
    ("monty_hall", "P(car=2 | pick=1, do(host=3))", 1 / 3),
    ("monty_hall", "P(host != pick, host != car)", 1),
    ("fever", "P(B=0 | A=0)", 45 / 46),
    ("fever", "P(B=0 | do(A=0))", 0.9),
    ("fever", "P(B=0 | do(C=1))", 0.9),
    ("matching_coins", "P(A=1, C=1) - P(A=1) * P(C=1)", 0),
    ("matching_coins", "P(C=1 | B=1) - P(C=1)", 0),
    ("matching_coins", "P(C=1 | A=1, B=1)", 1),
    ("kidney_stones", 'P(recovered=1 | treatment="open")', 0.78),
    ("kidney_stones", 'P(recovered=1 | treatment="puncture")', 289 / 350),
    ("kidney_stones", 'P(recovered=1 | do(treatment="open"))', 0.8325462),
    ("kidney_stones", 'E[recovered | do(treatment="puncture")]', 0.778875),
    ("kidney_stones", 'P(recovered=1 | do(treatment="open"), size="large")', 192 / 263),
    ("m_bias", "E[Y | X=1] - E[Y | X=0]", 1),
    ("front_door", "P(cancer=1 | do(smoking=1)) - P(cancer=1 | do(smoking=0))", 0.24),
    ("front_door", "log(P(cancer=1 | do(smoking=1)) / P(cancer=1 | do(smoking=0)))", math.log(0.44 / 0.2)),
    ("instrument", "(E[Y | Z=1] - E[Y | Z=0]) / (E[X | Z=1] - E[X | Z=0])", 2),
    ("mediator", "E[Y | do(X=1)] - E[Y | do(X=0)]", 4),
    ("mediator", "E[Y | do(X=1, M=0)] - E[Y | do(X=0), do(M=0)]", 1),
    ("mediator", "Var[Y | do(X=1)]", 3.25),
    ("mediator", "E[Y | do(M = M + 1)] - E[Y]", 1.5),
    ("mediator", "E[Y | do(X=Bernoulli(probs=0.25))]", 1),
    ("firing_squad", "P(B=1 | A=1)", 0.9375),
    ("firing_squad", "P(B=1 | do(A=1))", 0.6),
    ("firing_squad", "P(death=1 | do(A=0))", 0.6),
]
NORMAL = scm.parse("Z ~ Normal(0, 1); X ~ Bernoulli(logits=Z); Y = 2 * X + Z + Normal(0, 1)")


@pytest.mark.parametrize(("name", "text", "truth"), EXAMPLES)
def test_textbook_values(name, text, truth):
    model = scm.example(name)
    assert_near(model.query(text, seed=0, method="sample"), truth)
    if not any("Normal" in line for line in str(model).splitlines()):
        estimate = model.query(text)
        assert estimate.exact and estimate.value == pytest.approx(truth, abs=1e-7)


def test_every_example_is_checked():
    assert {name for name, _, _ in EXAMPLES} == set(example_files())


@pytest.mark.parametrize(
    ("model", "text", "truth"),
    [
        ("S ~ Bernoulli(0.5); Y = 0 if S else Normal(0, 1)", "P(S=1 | Y=0)", 1),
        ("X ~ Bernoulli(0.5); W ~ Bernoulli(0.5); Y = xor(X, W)", "P(Y=1 | do(X=1), W=0)", 1),
        ("Z ~ Normal(0, 1)", "Var[Z | Z > 0]", 1 - 2 / math.pi),
        ("Z ~ Normal(0, 1)", "P(0 < Z < 1 | Z >= 0)", 2 * stats.norm.cdf(1) - 1),
        ("Z ~ Normal(0, 1)", "E[log(Z) | Z > 0]", -(np.euler_gamma + math.log(2)) / 2),
        ("Z ~ Normal(1e12, 1)", "Var[Z | Z > 1e12]", 1 - 2 / math.pi),
        ("P ~ Bernoulli(0.5); E = P + Normal(0, 1); Var = E", "E[E * Var | do(P=1)] + P(P=1)", 2.5),
        ('D ~ Categorical({"10": 0.25, "20": 0.75})', "E[D] + P(D=10)", 17.75),
    ],
)
def test_closed_forms(model, text, truth):
    for method in "auto", "sample":
        assert_near(scm.parse(model).query(text, seed=0, method=method), truth)


def test_a_query_is_the_statistic_of_the_sample():
    data = NORMAL.sample(300_000, seed=5)
    y = data.Y.values[data.Z.values > 1]
    mean, variance = (NORMAL.query(f"{kind}[Y | Z > 1]", 300_000, seed=5) for kind in ("E", "Var"))
    assert (mean.value, variance.value) == pytest.approx((y.mean(), y.var(ddof=1)), rel=1e-12)
    assert (mean.stderr, variance.stderr) == pytest.approx((stats.sem(y), stats.sem((y - y.mean()) ** 2)), rel=1e-4)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("P(Y > 1 | do(X=1)) - P(Y > 1 | do(X=0))", 2 * stats.norm.cdf(0.5**0.5) - 1),
        ("E[Y | do(X=1), Z > 0] / Var[Y | do(X=0)]", (2 + (2 / math.pi) ** 0.5) / 2),
        ("logit(P(Z > 1 | Z > 0))", math.log(stats.norm.sf(1) / (0.5 - stats.norm.sf(1)))),
    ],
)
def test_intervals_cover_as_stated(text, truth):
    repeats = 400
    scores = np.array(
        [
            (e.value - truth) / e.stderr
            for e in (NORMAL.query(text, 4000, seed, method="sample") for seed in range(repeats))
        ]
    )
    assert abs(np.mean(abs(scores) < 1.96) - 0.95) < 4 * (0.95 * 0.05 / repeats) ** 0.5
    assert abs(scores.std() - 1) < 4 / (2 * repeats) ** 0.5


def test_terms_share_their_noise():
    effect = NORMAL.query("E[Y | do(X=1)] - E[Y | do(X=0)]", 10_000, seed=0, method="sample")
    assert float(effect) == pytest.approx(2, abs=1e-12) and effect.stderr < 1e-8


def test_given_is_a_condition():
    stones = scm.example("kidney_stones")
    with_given = stones.query('P(recovered=1 | do(treatment="open"))', seed=0, given={"size": "large"})
    assert with_given == stones.query('P(recovered=1 | do(treatment="open"), size="large")', seed=0)


def test_a_whole_distribution():
    estimate = scm.parse("param n = 3; X ~ Bernoulli(0.5); Y ~ Binomial(n, 0.2 + 0.4 * X)").query(
        "P(Y | do(X=1))", seed=0
    )
    assert estimate.value.Y.values.tolist() == [0, 1, 2, 3]
    assert_near(estimate, stats.binom(3, 0.6).pmf(range(4)))
    swept = scm.example("kidney_stones").do(size=scm.sweep(["small", "large"])).query("P(treatment)", seed=0)
    assert swept.value.sel(do_size="large", treatment="open") == pytest.approx(263 / 343, abs=0.002)
    assert "do_size=large, treatment=open: 0.76" in str(swept)
    with pytest.raises(scm.SCMError, match="a value for each"):
        float(swept)


@pytest.mark.parametrize("text", ["P(R=1)", "E[R]", "E[H]", "Var[R]", "P(R=0)", "E[Y | do(X=1)] - E[Y | do(X=0)]"])
def test_an_event_that_no_draw_hit_has_an_error(text):
    model = scm.parse("R ~ Bernoulli(1e-9); H = 0.5 * R; X ~ Bernoulli(0.5); Y = X * H + Normal(0, 1)")
    estimate = model.query(text, 10_000, seed=0, method="sample")
    assert estimate.value in (0, 1) and 1e-4 < estimate.stderr < 3e-4 and not estimate.exact


def test_an_answer_without_noise_is_exact():
    estimate = scm.parse("A ~ Normal(0, 1); B = A + 1; C = 2 * B").query("E[C | do(A=4)]")
    assert (estimate.value, estimate.stderr, estimate.exact, str(estimate)) == (10, 0, True, "10 (exact)")


def test_it_draws_more_unless_n_is_given():
    estimate = NORMAL.query("log(P(abs(Z) > 4.65))", seed=0)
    assert estimate.n == 10**7 and abs(estimate.value - math.log(2 * stats.norm.sf(4.65))) < 4 * estimate.stderr
    with pytest.raises(scm.SCMError, match="1,000,000 draws cannot tell from 0"):
        NORMAL.query("log(P(abs(Z) > 4.65))", 10**6, seed=0)


def test_a_mean_that_does_not_exist_is_refused():
    with pytest.raises(scm.SCMError, match="may not exist"):
        scm.parse("X ~ Cauchy(0, 1)").query("E[X]", 10**6, seed=0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("P(X=1 | X=2)", "X == 2 is impossible"),
        ("P(Y > 0 | do(X=1), X=0)", "is impossible"),
        ("E[Y] / P(Y > 19)", "cannot tell from 0"),
        ("log(P(Y > 19))", "cannot tell from 0"),
        ("log(E[Y] - 9)", "not a finite number"),
        ("E[1e200 * Y]", "overflow"),
        ("E[Yy]", "column 3: unknown name 'Yy'. Did you mean 'Y'"),
        ("E[Y | do(x=1)]", "Did you mean 'X'"),
        ("E[Y | do(X)]", "takes assignments"),
        ("E[Y | do(X=1, X=0)]", "sets X twice"),
        ("E[Y | do(X=Y)]", "cycle"),
        ("E[Y | X]", "true or false"),
        ("P(Y + 1)", "true or false"),
        ("P(Y)", "continuous"),
        ("P(do(X=1))", "after the bar"),
        ("E[Y, Z]", "one expression"),
        ("Y", "inside a term"),
        ("1 + 1", "needs a term"),
        ("Mean[Y]", r"expected P\(...\)"),
        ("E[Normal(0, 1)]", "cannot draw"),
        ("E[Y | Z=1 or Z=2]", "a continuous value inside it cannot be solved"),
        ("E[Y{X}]", "takes assignments"),
        ("E[Y{W=0}]", "unknown variable 'W'"),
        ("E[(Y + 1){X=0}]", "only a variable takes a subscript"),
        ("Y{X=0}", "inside a term"),
        ("E[Y", "never closed"),
        ("", "a value was expected"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(scm.SCMError, match=message):
        NORMAL.query(text, 10_000, seed=0)
