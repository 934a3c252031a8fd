"""Evidence on values that sampling never hits."""

import numpy as np
import pytest
from helpers import assert_near, slow
from numpyro import distributions as dist
from scipy import special, stats

import scm

CAUSES = "latent U ~ Normal(0.3, 1); latent S ~ Bernoulli(0.4); X = U + Normal(0, 1); "
EQUATIONS = [
    "Y = exp(X / 2) * (1 + abs(U)) + Laplace(0, 1)",
    "Y = tanh(X / 3 + Normal(0, 0.5 + S))",
    slow("Y = sqrt(softplus(X + Gumbel(0, 1))) + log1p(S)"),
    "Y = (X + Normal(0, 1))^2",
    slow("Y = 1 / (X + Logistic(0, 1))^3"),
    "Y = abs(X + U * Uniform(-1, 2))",
    "Y = clip(X + Normal(0, 1), -1, 1.5)",
    "Y = max(X, Normal(0, 1))",
    "Y = 0 if S else X + Exponential(1)",
    "Y = X + S * Normal(0, 1)",
    "Y = S * (X + Normal(0, 1))",
    slow("Y = Poisson(exp(X / 2)) if S else Normal(X, 2)"),
    "Y = [Normal(X, 1), 2 * X][S]",
    "Y = X if X > 0 else 0.1 * X",
    "Y = 3 * X - U + X * S",
    slow("Y = sinh(X) + X"),
    slow("Y = X + Normal(0, 1) > 0.5"),
    slow("Y = floor(X + Cauchy(0, 0.1) / 100 + Normal(0, 1))"),
    slow("Y = Bernoulli(logits=X) + Binomial(3, sigmoid(U)) + S"),
    slow("Y ~ Weibull(exp(X / 3), 2 + S)"),
    slow("Y ~ Gamma(exp(X / 3), 2)"),
    slow("Y ~ TruncatedNormal(X, 1, low=0)"),
    "Y ~ Categorical(logits=[X, 0, -X])",
    slow("Y ~ NegativeBinomial2(exp(X / 2), 3)"),
]


@pytest.mark.parametrize("equation", EQUATIONS)
def test_units_rebuilt_from_evidence_are_like_the_originals(equation):
    """Given Y alone, (Y, causes, Y under do) must have the joint distribution that shared noise gives them."""
    model, n, names = scm.parse(CAUSES + equation), 4000, ["U", "S", "Y"]
    actual, twin = model.sample(n, seed=1), model.do(X=0.5).sample(n, seed=1, variables=names)
    rebuilt = model.counterfactual(actual[["Y"]], {"X": 0.5}, n=1, seed=2, variables=names).isel(draw=0)
    y = np.tanh(actual.Y.values / 2)
    for name in names:
        true, found = np.tanh(twin[name].values / 2), np.tanh(rebuilt[name].values / 2)
        for gaps in (found - true, (found - true) * y, (found - true) * y**2, found**2 - true**2):
            assert abs(gaps.mean()) <= 4.5 * stats.sem(gaps) + 1e-9, name


def posterior_mean(function, log_density, low, high):
    grid = np.linspace(low, high, 200_001)
    weights = special.softmax(log_density(grid))
    return weights @ function(grid)


CASES = [
    ("Z ~ Normal(0, 1)", "E[Z | Z > 8]", stats.truncnorm(8, np.inf).mean()),
    ("Z ~ Normal(0, 1)", "E[Z | -60.5 < Z < -60]", stats.truncnorm(-60.5, -60).mean()),
    ("Z ~ Normal(0, 1); Y = Z + Normal(0, 1)", "E[Z | Y > 15]", stats.truncnorm(15 / 2**0.5, np.inf).mean() / 2**0.5),
    slow("L ~ Gamma(2, 1); K ~ Poisson(L)", "E[L | K=200]", 101),
    ("L ~ Gamma(2, 1); K ~ Poisson(L)", "Var[L | K=4]", 1.5),
    slow("K ~ Poisson(1)", "P(K=30 | K >= 30)", stats.poisson(1).pmf(30) / stats.poisson(1).sf(29)),
    slow("p ~ Beta(2, 3); K ~ Binomial(500, p)", "E[p | K=499]", 501 / 505),
    ("X ~ Exponential(1); W ~ Exponential(1); Y = X + W", "Var[X | Y=3]", 0.75),
    ("X ~ Exponential(1); W ~ Exponential(1)", "E[X | X + W = 3, X > 1]", 2),
    ("A ~ Normal(0, 1); B ~ Laplace(0, 1); C = A + B; D = A - B", "E[A * B | C=3, D=1]", 2),
    ("X ~ Normal(1, 1); Y = X^2", "P(X > 0 | Y=4)", special.expit(4)),
    ("X ~ Normal(1, 1); Y = relu(X)", "E[X | Y=0]", stats.truncnorm(-np.inf, -1, 1).mean()),
    ("S ~ Bernoulli(0.5); Y = relu(Normal(0, 1))^2 if S else 0", "P(S=1 | Y=0)", 1 / 3),
    ("K = 1 + 2 * Bernoulli(0.5); Y = Normal(0, 1)^K", "P(K=3 | Y=-1)", 1 / 4),
    # Proposals for an outlier must not reach the faults of values that X never has.
    (
        "X ~ Normal(0, 1); Y = X^3 + Cauchy(0, 1); W = sqrt(9 + X)",
        "E[W^2 | Y=30]",
        posterior_mean(lambda x: 9 + x, lambda x: stats.norm.logpdf(x) + stats.cauchy.logpdf(30 - x**3), -8, 8),
    ),
    ("X ~ Normal(0, 1); Y = 2^X", "E[X | Y > 256]", stats.truncnorm(8, np.inf).mean()),
    ("X ~ Normal(0, 1); Y = X^3", "E[X | Y < -512]", -stats.truncnorm(8, np.inf).mean()),
    # The Jacobian decides this one: Y is half as dense under S=1.
    ("S ~ Bernoulli(0.5); Y = (1 + S) * Uniform(0, 1)", "P(S=1 | Y=0.5)", 1 / 3),
    ("S ~ Bernoulli(1e-9); Y = 0 if S else Normal(0, 1)", "P(S=1 | Y=0)", 1),
    ("S ~ Bernoulli(1e-8); U ~ Laplace(0, 1); Y ~ Normal(100 * S + U, 1)", "P(S=1 | Y=100)", 1),
    # A count that the evidence rules out would be a fault.
    ("N ~ Poisson(3); K ~ Binomial(N, 0.5); J ~ Binomial(N - K, 0.5)", "E[J | K=4]", 0.75),
    (
        "X ~ Normal(0, 1); Y ~ Normal(X, exp(X))",
        "E[X | Y=2]",
        posterior_mean(lambda x: x, lambda x: stats.norm.logpdf(x) + stats.norm.logpdf(2, x, np.exp(x)), -8, 8),
    ),
]


@pytest.mark.parametrize(("model", "text", "truth"), CASES)
def test_closed_forms(model, text, truth):
    assert_near(scm.parse(model).query(text, seed=0), truth)


# Far out, each noise explains an outlier in proportion to its own tail: for Cauchy noise, to its scale.
OUTLIERS = [
    ("Y = X + Cauchy(0, 3)", "Y=3e4", 1 / 4),
    slow("Y = X + Cauchy(0, 1) + Cauchy(0, 1)", "Y=3e4", 1 / 3),
    slow("Y = X + Cauchy(0, 1)", "3e4 < Y < 30001", 1 / 2),
    slow("Y = floor(X + Cauchy(0, 1))", "Y=3e4", 1 / 2),
    ("Y = abs(X) + Cauchy(0, 1)", "Y=3e4", 1 / 3),
    slow("Y = X + Cauchy(0, 1) if Bernoulli(0.5) else X + Cauchy(0, 2)", "Y=3e4", 2 / 5),
    slow("Y = X + 1000 * Bernoulli(0.5) + Normal(0, 20) + Cauchy(0, 1)", "Y=3e6", 1 / 2),
    slow("Y = X + Cauchy(0, 1); W = X + Cauchy(0, 1); V = X + Cauchy(0, 1)", "V=0, W=3e4, Y=3e4", 1 / 2),
    slow("Y = X + Cauchy(0, 2 + tanh(X))", "Y=3e4", 1 / 3),
    slow("Y = X + Pareto(1, 1)", "Y=3e6", 1 / (1 + np.pi)),
]


@pytest.mark.parametrize(("equations", "evidence", "truth"), OUTLIERS)
def test_every_heavy_tail_has_its_share_of_an_outlier(equations, evidence, truth):
    assert_near(scm.parse(f"X ~ Cauchy(0, 1); {equations}").query(f"P(X > 1e4 | {evidence})", 10**5, 0), truth)


@pytest.mark.parametrize(
    ("noise", "y"),
    [("Weibull(1, 0.3)", 1), slow("LogNormal(0, 5)", 1), slow("Gamma(0.1, 1)", 1), slow("Gamma(0.1, 1)", 1e-13), slow("Beta(0.3, 0.3)", 1.2)],
)  # fmt: skip
def test_like_noises_with_poles_share_a_sum_evenly(noise, y):
    model, n = scm.parse(f"X ~ {noise}; Y = X + {noise}"), 4000
    assert_near(model.query(f"P(X > {y / 2} | Y={y})", 200_000, 0), 0.5)
    assert abs((y / 2 < model.sample(n, 0, given={"Y": y}).X).mean() - 0.5) < 4.5 * 0.5 / n**0.5


def test_outliers_in_a_table_are_shared_between_like_noises():
    y, n = np.array([5, 300, 3e4]), 2000
    x = scm.parse("X ~ LogNormal(0, 2); Y = X + LogNormal(0, 2)").counterfactual({"Y": y}, n=n, seed=0).X.values
    assert np.abs((x > y[:, None] / 2).mean(1) - 0.5).max() < 4.5 * 0.5 / n**0.5


def test_python_code_and_other_distributions_are_solved_numerically():
    import jax.numpy as jnp

    model = scm.Model(
        {
            "X": dist.Normal(0, 1),
            "Y": scm.equation(lambda X, eps: jnp.cbrt(eps + 50) * 40 + X, eps=dist.Normal(0, 1)),
            "W": lambda X: dist.HalfCauchy(jnp.exp(X)),
        }
    )

    def log_density(x):
        root = (148 - x) / 40
        return (
            stats.norm.logpdf(x)
            + stats.norm.logpdf(root**3 - 50)
            + 2 * np.log(root)
            + stats.halfcauchy.logpdf(3, 0, np.exp(x))
        )

    assert_near(model.query("E[X | Y=148, W=3]", 20_000, seed=0), posterior_mean(lambda x: x, log_density, -8, 8))


SENSORS = scm.parse(
    "M ~ Laplace(0, 1); B ~ Normal(0, 1)\n"
    + "\n".join(f"Y{i} = exp(M / 10) + {i % 2} * B + Normal(0, 0.01)" for i in range(40))
)
READINGS = {f"Y{i}": 3.0 + 9 * (i % 2) for i in range(40)}


def sensor_log_density(m):
    gap = np.exp(m / 10)
    return -abs(m) + stats.norm.logpdf(3, gap, 0.01 / 20**0.5) + stats.norm.logpdf(12, gap, (1 + 0.01**2 / 20) ** 0.5)


def test_dozens_of_precise_observations_far_in_the_tail():
    truth = posterior_mean(lambda m: m, sensor_log_density, 10.9, 11.1)
    estimate = SENSORS.query("E[M]", seed=0, given=READINGS)
    assert_near(estimate, truth)
    assert estimate.stderr < 1e-4
    draws = SENSORS.sample(3000, seed=0, given=READINGS).M.values
    spread = posterior_mean(lambda m: (m - truth) ** 2, sensor_log_density, 10.9, 11.1) ** 0.5
    assert stats.kstest(draws, stats.norm(truth, spread).cdf).pvalue > 1e-3 and len(set(draws)) > 2900


@pytest.mark.parametrize(
    ("model", "text", "truth", "n", "repeats"),
    [
        ("X ~ Exponential(1); Y ~ Exponential(X)", "E[X | Y=2] / Var[X | Y=1]", (2 / 3) / (1 / 2), 5000, 300),
        ("X ~ Exponential(1); Y ~ Exponential(X); W ~ Exponential(X)", "E[X | Y=900, W=2099]", 1e-3, 4096, 150),
    ],
    ids=["weighted", "tempered"],
)
def test_intervals_cover_as_stated(model, text, truth, n, repeats):
    model = scm.parse(model)
    scores = np.array([(e.value - truth) / e.stderr for e in (model.query(text, n, seed) for seed in range(repeats))])
    assert abs(np.mean(abs(scores) < 1.96) - 0.95) < 3 * (0.95 * 0.05 / repeats) ** 0.5
    assert abs(scores.mean()) < 4 / repeats**0.5 and 0.8 < scores.std() < 1.15


@pytest.mark.parametrize(
    ("model", "given", "posterior"),
    [
        ("X ~ Gamma(2, 1); Y ~ Poisson(X)", {"Y": 7}, stats.gamma(9, scale=0.5)),
        ("X ~ Normal(0, 1); Y = X + Normal(0, 1)", {"Y": 40}, stats.norm(20, 0.5**0.5)),
        ("W ~ Normal(0, 1); X = W + Exponential(1)", {"W": 2}, stats.expon(2)),
        ("S ~ Bernoulli(0.5); Y ~ Bernoulli(1e-30 * S); X ~ Normal(5 * S, 1)", {"Y": 1}, stats.norm(5)),
    ],
)
def test_conditional_samples_are_unweighted_and_independent(model, given, posterior):
    model = scm.parse(model)
    data = model.sample(20_000, seed=0, given=given)
    assert stats.kstest(data.X, posterior.cdf).pvalue > 1e-3 and len(np.unique(data.X)) == 20_000
    assert all((data[name] == value).all() for name, value in given.items())
    assert data.identical(model.sample(20_000, seed=0, given=given))
    assert data.dtypes == model.sample(1).dtypes


def test_conditional_samples_keep_labels_types_and_sweeps():
    model = scm.example("kidney_stones").do(treatment=scm.sweep(["open", "puncture"]))
    data = model.sample(20_000, seed=0, given={"recovered": 0}, dtype="float32")
    assert data["size"].attrs["states"] == ["small", "large"]
    truth = model.query('P(size="large" | recovered=0)').value
    assert (abs(data["size"].mean("draw") - truth) < 4.5 * 0.5 / 20_000**0.5).all()
    assert scm.example("instrument").sample(0, given={"Y": 1}, dtype="float32").Y.dtype == np.float32


def test_a_table_gives_one_answer_a_row():
    model = scm.parse("X ~ Gamma(2, 1); Y ~ Poisson(X); W ~ Poisson(X)")
    estimate = model.query("E[X]", seed=0, given={"Y": [0, 3, None, 3], "W": [1, None, None, None]})
    assert estimate.value.dims == ("unit",)
    assert_near(estimate, np.array([1, 2.5, 2, 2.5]))


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        ("X ~ Normal(0, 1); Y ~ Exponential(exp(X))", {"Y": -1}, "impossible"),
        ("X ~ Normal(0, 1); Y ~ Poisson(exp(X))", {"Y": 0.5}, "impossible"),
        ("X ~ Normal(0, 1); Y = 2 * X", {"X": 1, "Y": 3}, "impossible"),
        ("X ~ Normal(0, 1); Y = sin(X)", {"Y": 0.5}, "line 1: in Y: .* does not steadily rise or fall"),
        ("X ~ Normal(0, 1); Y = X % 1", {"Y": 0.5}, "the value of Y cannot be solved"),
        ("X ~ Normal(0, 1)\nY ~ Normal(0, X)", {"Y": 1}, "line 2: in Y: Normal's scale must be"),
        ("X ~ Normal(0, 1); Y = X", {"y": 1}, "Did you mean 'Y'"),
        ("X ~ Normal(0, 1); Y = X", {"Y": float("nan")}, "finite number"),
    ],
)
def test_what_cannot_be_answered_is_refused(model, given, message):
    with pytest.raises(scm.SCMError, match=message):
        scm.parse(model).query("E[X]", 10_000, seed=0, given=given)
    with pytest.raises(scm.SCMError, match=message):
        scm.parse(model).sample(10, seed=0, given=given)
