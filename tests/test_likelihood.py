"""log_prob, the tails behind conditioning, and regimes."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import assert_near
from numpyro import distributions as dist
from scipy import special, stats

import scm
from scm.engine import laws
from scm.equations.expressions import Law
from scm.equations.families import FAMILIES

FAMILY_CASES = {
    "Normal(1, 2)": stats.norm(1, 2),
    "LogNormal(1, 2)": stats.lognorm(2, scale=np.e),
    "HalfNormal(2)": stats.halfnorm(0, 2),
    "TruncatedNormal(1, 2, low=0, high=4)": stats.truncnorm(-0.5, 1.5, 1, 2),
    "Uniform(-1, 3)": stats.uniform(-1, 4),
    "Exponential(2)": stats.expon(0, 0.5),
    "Laplace(1, 2)": stats.laplace(1, 2),
    "Logistic(1, 2)": stats.logistic(1, 2),
    "Gumbel(1, 2)": stats.gumbel_r(1, 2),
    "Cauchy(1, 2)": stats.cauchy(1, 2),
    "Weibull(2, 3)": stats.weibull_min(3, 0, 2),
    "Pareto(2, 3)": stats.pareto(3, 0, 2),
    "Gamma(2.5, 2)": stats.gamma(2.5, 0, 0.5),
    "Chi2(3)": stats.chi2(3),
    "Beta(2, 0.5)": stats.beta(2, 0.5),
    "StudentT(3, 1, 2)": stats.t(3, 1, 2),
    "Bernoulli(0.3)": stats.bernoulli(0.3),
    "Bernoulli(logits=1)": stats.bernoulli(special.expit(1)),
    "Categorical([0.25, 0.5, 0.25])": stats.binom(2, 0.5),
    "Categorical(logits=[0, log(2), 0])": stats.binom(2, 0.5),
    "DiscreteUniform(-1, 3)": stats.randint(-1, 4),
    "Binomial(7, 0.3)": stats.binom(7, 0.3),
    "Binomial(7, 1)": stats.binom(7, 1),
    "Binomial(7, logits=1)": stats.binom(7, special.expit(1)),
    "Poisson(2.5)": stats.poisson(2.5),
    "Poisson(0)": stats.poisson(0),
    "Geometric(0.3)": stats.geom(0.3, -1),
    "Geometric(logits=1)": stats.geom(special.expit(1), -1),
    "NegativeBinomial2(3, 2)": stats.nbinom(2, 0.4),
}


@pytest.mark.parametrize("call", FAMILY_CASES)
def test_each_family_equals_scipy(call):
    peer, model = FAMILY_CASES[call], scm.parse(f"X ~ {call}")
    is_count = hasattr(peer, "logpmf")
    x = np.array([-40, -2, -0.3, 0.2, 0.9, 2.5, 7, 40, *[-1, 0, 1, 2, 3] * is_count])
    truth = peer.logpmf(x) if is_count else peer.logpdf(x)
    np.testing.assert_allclose(model.log_prob({"X": x}), truth, rtol=1e-11, atol=1e-12)
    assert model.log_prob({"X": x[-1]}) == pytest.approx(truth[-1])


TAILS = [
    ("Normal", [0, 1], stats.norm()),
    ("Laplace", [0, 1], stats.laplace()),
    ("Logistic", [0, 1], stats.logistic()),
    ("Gumbel", [0, 1], stats.gumbel_r()),
    ("Cauchy", [0, 1], stats.cauchy()),
    ("Uniform", [0, 1], stats.uniform()),
    ("Exponential", [1], stats.expon()),
    ("TruncatedNormal", [1, 2, 0, np.inf], stats.truncnorm(-0.5, np.inf, 1, 2)),
    ("Gamma", [2.5, 1], stats.gamma(2.5)),
    ("Beta", [2, 3], stats.beta(2, 3)),
    ("StudentT", [3, 0, 1], stats.t(3)),
    ("Categorical", [0.25, 0.5, 0.25], stats.binom(2, 0.5)),
    ("DiscreteUniform", [-1, 3], stats.randint(-1, 4)),
    ("Binomial", [30, 0.3], stats.binom(30, 0.3)),
    ("BinomialLogits", [30, 1], stats.binom(30, special.expit(1))),
    ("Poisson", [2.5], stats.poisson(2.5)),
    ("NegativeBinomial2", [3, 2], stats.nbinom(2, 0.4)),
    ("Geometric", [0.3], stats.geom(0.3, -1)),
    ("GeometricLogits", [1], stats.geom(special.expit(1), -1)),
]


@pytest.mark.parametrize(("key", "args", "peer"), TAILS, ids=[case[0] for case in TAILS])
def test_the_mass_of_an_interval_equals_scipy(key, args, peer):
    points = [-np.inf, -3, -1, 0, 1, 4, 25, np.inf] + [0.4] * hasattr(peer, "pdf")
    low, high = np.array(list(itertools.combinations(sorted(points), 2))).T
    truth = np.where(peer.cdf(low) < 0.5, peer.cdf(high) - peer.cdf(low), peer.sf(low) - peer.sf(high))
    found = laws.in_numpy(Law("log_mass", FAMILIES[key], ()), [*args, low, high])
    np.testing.assert_allclose(np.exp(found), truth, rtol=1e-9)


def test_jacobians_censoring_and_thresholds():
    model = scm.parse(
        "X ~ Normal(0, 1); Y = exp(X + Normal(0, 2)); C = max(X + Normal(0, 1), 0); B = X + Normal(0, 1) > 1; Q = Normal(X, 1)^2"
    )
    data = model.sample(200, seed=0)
    x, c, root = data.X.values, data.C.values, np.sqrt(data.Q.values)
    truth = (
        stats.norm.logpdf(x)
        + stats.lognorm.logpdf(data.Y, 2, scale=np.exp(x))
        + np.where(c > 0, stats.norm.logpdf(c, x), stats.norm.logcdf(-x))
        + stats.norm.logcdf(np.where(data.B, x - 1, 1 - x))
        + np.log((stats.norm.pdf(root, x) + stats.norm.pdf(-root, x)) / (2 * root))
    )
    found = model.log_prob(data)
    assert found.dims == ("draw",)
    np.testing.assert_allclose(found, truth, rtol=1e-10)


def test_a_threshold_behind_labels_that_spell_numbers():
    model = scm.parse('states K = ["1", "2"]; K = 1 + (Normal(0, 1) > 1)')
    np.testing.assert_allclose(model.log_prob({"K": [1, 2]}), stats.norm.logcdf([1, -1]))


def test_latents_and_missing_cells_are_summed_or_integrated_out():
    model = scm.parse(
        "latent U ~ Normal(0, 1); latent S ~ Bernoulli(0.3); X = U + Normal(0, 1); Y = X + U + Normal(0, 1); W ~ Laplace(3 * S + X^2, 1)"
    )
    table = pd.DataFrame({"X": [1, 1, np.nan], "Y": [2, np.nan, 2], "W": [0.5, 0.5, np.nan]})
    mixture = np.log(0.7 * stats.laplace.pdf(0.5, 1) + 0.3 * stats.laplace.pdf(0.5, 4))
    pair = stats.multivariate_normal([0, 0], [[2, 3], [3, 6]]).logpdf([1, 2])
    truth = [pair + mixture, stats.norm.logpdf(1, 0, 2**0.5) + mixture, stats.norm.logpdf(2, 0, 6**0.5)]
    np.testing.assert_allclose(model.log_prob(table), truth)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("X ~ Normal(0, 1); Y = 2 * X", "Y is determined by X"),
        ("latent U ~ Normal(0, 1); X = U; Y = 2 * U", "no density exists"),
        ("latent U ~ Laplace(0, 1); X = U; Y = U", "no density exists"),
        ("latent U ~ Laplace(0, 1); X = U; Y = 2 * U", "no density exists"),
        ("latent U ~ Normal(0, 1); X ~ Bernoulli(logits=U); Y = U + Normal(0, 1)", "no exact value"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(scm.SCMError, match=message):
        scm.parse(text).log_prob({"X": [1], "Y": [2]})


def test_truncated_factorisation_regime_and_submodel_agree():
    model = scm.example("burglary")
    table = pd.DataFrame(itertools.product([0, 1], repeat=5), columns=list("BEARW"))
    own = np.array([[0.001, 0.29], [0.94, 0.95]])[table.B, table.E]
    truncated = np.exp(model.log_prob(table)) / own * (table.A == 1).to_numpy()
    np.testing.assert_allclose(np.exp(model.do(A=1).log_prob(table)), truncated)
    regimes = model.with_regimes(A=[0, 1])
    assert regimes.states["F_A"] == ["idle", "0", "1"] and regimes.graph.children("F_A") == ("A",)
    np.testing.assert_allclose(3 * np.exp(regimes.log_prob(table.assign(F_A="1"))), truncated)
    np.testing.assert_allclose(np.log(3) + regimes.log_prob(table.assign(F_A="idle")), model.log_prob(table))
    assert regimes.query("P(W=1, B=1 | F_A=1)").value == pytest.approx(model.query("P(W=1, B=1 | do(A=1))").value)
    assert regimes.graph.is_d_separated("F_A", "W", ["A", "B", "E"]) and not regimes.graph.is_d_separated(
        "F_A", "B", "A"
    )


def test_regimes_take_whatever_do_takes():
    model = scm.parse("Z ~ Normal(1, 1); X = Z + Normal(0, 1); Y = X + Z + Normal(0, 1)")
    options = {"set": 2, "random": dist.Normal(5, 1), "policy": lambda Z: -Z, "shift": scm.shift(1)}
    regimes = model.with_regimes(X=options)
    assert scm.parse(str(regimes)) == regimes
    data = regimes.sample(500, seed=0)
    for position, (label, option) in enumerate(options.items(), 1):
        chosen = (position == data.F_X).values
        np.testing.assert_allclose(data.Y[chosen], model.do(X=option).sample(500, seed=0).Y[chosen])
        assert_near(regimes.query(f'E[Y | F_X="{label}"]', seed=0), model.do(X=option).query("E[Y]").value)
    assert model.with_regimes(X=[0, scm.shift(1)], Z=3).states == {"F_Z": ["idle", "3"], "F_X": ["idle", "0", "do2"]}
    with pytest.raises(scm.SCMError, match="F_X, but that is taken"):
        regimes.with_regimes(X=0)
