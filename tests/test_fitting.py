import jax
import matplotlib
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, autoguide, util
from scipy import optimize, special, stats

import scm

matplotlib.use("agg")

LINE = scm.parse("param a = 1; param b = 2; param s = 0.5; X ~ Normal(0, 1); Y = a + b * X + Normal(0, s)")
HIDDEN = scm.parse(
    "param b = 2; param c = 1; latent U ~ Normal(0, 1); X = U + Normal(0, 1); Y = b * X + c * U + Normal(0, 1)"
)


@pytest.mark.parametrize("scale", [1, 1e5, 1e-5])
def test_a_regression_equals_least_squares(scale):
    data = LINE.with_params(a=scale, b=2 * scale, s=scale / 2).sample(2000, seed=0)
    slope, intercept = np.polyfit(data.X, data.Y, 1)
    truth = intercept, slope, float((data.Y - intercept - slope * data.X).std())
    assert tuple(LINE.with_params(a=0, b=-1, s=3).fit(data).params.values()) == pytest.approx(truth, rel=1e-5)


def test_nearly_collinear_params_are_still_settled():
    data = LINE.do(X=dist.Normal(300, 1)).sample(2000, seed=0)
    assert tuple(LINE.fit(data).params.values())[:2] == pytest.approx(np.polyfit(data.X, data.Y, 1)[::-1], rel=1e-3)


def test_the_end_of_a_flat_ridge_is_no_maximum():
    model = scm.parse("param a = 0.001; param b = 1; X ~ Normal(0, sqrt(a^2 + b^2))")
    with pytest.raises(scm.SCMError, match="do not settle a, b"):
        model.fit(model.sample(1000, seed=0))


def test_tables_are_counted_and_interventions_left_out():
    model = scm.example("kidney_stones")
    seen, done = model.sample(3000, seed=0), model.do(treatment="open").sample(3000, seed=1)
    both = np.concatenate(
        [scm.to_pandas(part).query("size == 'large' and treatment == 'open'").recovered for part in (seen, done)]
    )
    for data in [seen, done], [scm.to_pandas(seen), (done.drop_attrs(deep=False), {"treatment": "open"})]:
        fitted = model.fit(data)
        assert fitted.query('E[recovered | size="large", treatment="open"]').value == pytest.approx(both.mean())
        assert fitted.query('P(treatment="open" | size="small")').value == pytest.approx(
            float((seen.treatment[seen["size"] == 0] == 0).mean())
        )
    assert scm.parse(str(fitted)) == fitted
    with pytest.warns(UserWarning, match="2 of the 4 rows of recovered"):
        model.fit(done, only="recovered")


def test_a_published_network_is_recovered(reference_data):
    model = scm.load(reference_data / "bif" / "asia.bif")
    data = scm.to_pandas(model.sample(200_000, seed=0))
    data.loc[::3, "lung"] = None
    fitted = model.fit(data)
    for text in 'P(lung="yes" | smoke="yes")', 'P(dysp="yes" | do(lung="yes"))':
        assert fitted.query(text).value == pytest.approx(model.query(text).value, abs=0.015)
    assert fitted.log_prob(data).sum() > model.log_prob(data).sum()


def test_a_mixture_maximises_log_prob():
    model = scm.parse("param low = -1; param high = 2; latent S ~ Bernoulli(0.3); Y ~ Normal(high if S else low, 1)")
    y = model.sample(3000, seed=0).Y.values
    loss = lambda t: -np.log(t[2] * stats.norm.pdf(y, t[1]) + (1 - t[2]) * stats.norm.pdf(y, t[0])).sum()
    truth = optimize.minimize(loss, [-1, 2, 0.3], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-9}).x
    fitted = model.with_params(low=0, high=1).fit({"Y": y})
    assert (*fitted.params.values(), fitted.query("E[S]").value) == pytest.approx(truth, abs=1e-4)


@pytest.mark.slow
def test_an_experiment_settles_what_observation_cannot():
    model = scm.parse("param s = 1\n" + str(HIDDEN).replace("c * U + Normal(0, 1)", "c * U + Normal(0, s)"))
    seen, done = model.sample(20_000, seed=0), model.do(X=scm.shift(3)).sample(20_000, seed=1)
    start = model.with_params(b=1, c=2, s=2)
    with pytest.raises(scm.SCMError, match="do not settle b, c, s"):
        start.fit(seen)
    assert dict(start.fit([seen, done]).params) == pytest.approx(dict(model.params), abs=0.08)


@pytest.mark.slow
def test_a_continuous_latent_behind_a_binary_outcome_equals_quadrature():
    model = scm.parse("param b = 1.5; latent U ~ Normal(0, 1); X = U + Normal(0, 0.5); Y ~ Bernoulli(logits=b * U)")
    data, u = model.sample(1000, seed=0), np.linspace(-7, 7, 301)[:, None]
    joint, sign = stats.norm.pdf(u) * stats.norm.pdf(data.X, u, 0.5), 2 * data.Y.values - 1
    truth = optimize.minimize_scalar(lambda b: -np.log((joint * special.expit(sign * b * u)).sum(0)).sum()).x
    assert model.with_params(b=0).fit(data).params["b"] == pytest.approx(truth, abs=1e-3)


@pytest.mark.slow
def test_counts_censoring_and_thresholds_are_recovered():
    model = scm.parse(
        "param a = 0.5; param k = 2; param t = 1; param c = 0.7; X ~ Normal(0, 1)\n"
        "K ~ NegativeBinomial2(exp(a * X), k); T = min(Weibull(exp(t * X), 1.5), 2); B = c * X + Normal(0, 1) > 0"
    )
    fitted = model.with_params(a=0.1, k=1, t=0.1, c=0).fit(model.sample(20_000, seed=0))
    assert dict(fitted.params) == pytest.approx(dict(model.params), rel=0.08)


def test_the_posterior_equals_the_conjugate_one_and_carries_effects():
    import arviz

    model = scm.parse("param b = 2; X ~ Bernoulli(0.3); Y = b * X + Normal(0, 1)")
    data = model.sample(60, seed=0)
    posterior = model.fit(data, {"b": dist.Normal(0, 1), "X": dist.Beta(2, 1)}, seed=0)
    precision, treated = 1 + float(data.X.sum()), float(data.X.sum())
    mean = float((data.X * data.Y).sum()) / precision
    assert stats.kstest(posterior.b.values.ravel()[::10], stats.norm(mean, precision**-0.5).cdf).pvalue > 1e-3
    assert (
        stats.kstest(posterior.X.sel(X_state=1).values.ravel(), stats.beta(2 + treated, 61 - treated).cdf).pvalue > 1e-3
    )
    assert float(arviz.summary(posterior).loc["b", "mean"]) == pytest.approx(mean, abs=0.03)
    assert arviz.plot_trace(posterior) is not None
    effects = model.with_posterior(posterior, 400).query("E[Y | do(X=1)] - E[Y | do(X=0)]").value
    assert effects.dims == ("posterior",) and (effects.mean(), effects.std()) == pytest.approx(
        (mean, precision**-0.5), abs=0.05
    )


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        ("X ~ Normal(0, 1)", {"X": [1]}, {}, "nothing to fit"),
        ("param rate = 1; X ~ Exponential(rate)", {"X": [1, -1]}, {}, "impossible"),
        ("param top = 5; X ~ Uniform(0, top)", {"X": [1, 2]}, {}, "no smooth maximum"),
        ("param rate = 1; X ~ Exponential(rate)", {"X": [1]}, {"only": "rat"}, "Did you mean 'rate'"),
        ("param rate = 1; X ~ Exponential(rate)", {"X": [1]}, {"priors": {"rate": 1}}, "NumPyro distribution"),
        ("X ~ Bernoulli(0.5)", {"X": [2]}, {}, "that the table of X lacks"),
        ("X ~ Bernoulli(0.5); Y = X", ({"X": [1], "Y": [1]}, {"Y": 0}), {}, "Y is set to one value"),
        ("X ~ Bernoulli(0.5)", scm.parse("X = 1").do(X=scm.sweep([0, 1])).sample(1).isel(do_X=0), {}, "as a pair"),
        ("param a = 1; N ~ Poisson(2); Y ~ Normal(a * N, 1)", {"Y": [1]}, {}, "joint states"),
    ],
)
def test_mistakes(model, data, options, message):
    with pytest.raises(scm.SCMError, match=message):
        scm.parse(model).fit(data, **options)


def test_an_intervened_site_shows_its_set_value():
    draws = Predictive(scm.example("instrument").do(X=1).to_numpyro(), num_samples=4000)(jax.random.key(0))
    assert (draws["X"] == 1).all() and abs(draws["Y"].mean() - 2) < 4.5 * (3.25 / 4000) ** 0.5
    doors = Predictive(scm.example("monty_hall").to_numpyro(), num_samples=1)(jax.random.key(0), n=4000)
    assert abs(doors["switching_wins"].mean() - 2 / 3) < 0.035


@pytest.mark.slow
def test_numpyro_s_density_equals_log_prob():
    model = scm.parse(
        """param w = 0.5
        G ~ Categorical({"a": 0.3, "b": 0.7})
        A = {"a": Normal(0, 1), "b": Normal(2, 3)}[G]
        B = w * A - 2 * Gumbel(0, 1)
        C = exp(A / 3 + Laplace(0, 1))
        D = A + Gamma(2, C) / 2
        K ~ Binomial(5, logits=A)
        T ~ TruncatedNormal(A, 1, low=0)
        H ~ HalfCauchy(C)"""
    )
    data = model.sample(20, seed=0)
    with jax.enable_x64(True):
        density, _ = util.log_density(model.to_numpyro(), (data,), {}, {})
    assert float(density) == pytest.approx(float(model.log_prob(data).sum()), rel=1e-7)
    with pytest.raises(scm.SCMError, match="cannot observe host"):
        numpyro.handlers.seed(scm.example("monty_hall").to_numpyro(), 0)({"host": 1})


@pytest.mark.slow
def test_nuts_and_svi_run():
    run = MCMC(
        NUTS(numpyro.handlers.condition(HIDDEN.to_numpyro(), {"Y": 3.0})),
        num_warmup=200,
        num_samples=2000,
        progress_bar=False,
    )
    run.run(jax.random.key(0))
    assert float(run.get_samples()["U"].mean()) == pytest.approx(HIDDEN.query("E[U | Y=3]").value, abs=0.1)
    model = LINE.to_numpyro({"b": dist.Normal(0, 10)})
    guide = autoguide.AutoNormal(model)
    result = SVI(model, guide, numpyro.optim.Adam(0.02), Trace_ELBO()).run(
        jax.random.key(0), 1500, LINE.sample(500, seed=0), progress_bar=False
    )
    assert float(guide.median(result.params)["b"]) == pytest.approx(2, abs=0.15)


def test_a_sample_under_regimes_still_names_the_earlier_interventions():
    natural = LINE.sample(500, seed=1)[["X", "Y"]]
    forced = LINE.do(Y=50).with_regimes(X=[0]).sample(500, seed=0)[["X", "Y"]]
    slope, intercept = np.polyfit(natural.X, natural.Y, 1)
    fitted = LINE.fit([natural, forced]).params
    assert (fitted["a"], fitted["b"]) == pytest.approx((intercept, slope), rel=1e-5)


@pytest.mark.parametrize("value", [1.5, [1.5, 2], jax.numpy.array([2, 1.5])])
def test_the_export_refuses_a_fraction_for_a_count(value):
    with pytest.raises(scm.SCMError, match=r"X takes whole numbers, but the data hold 1\.5"):
        scm.parse("X ~ Poisson(3)").to_numpyro()({"X": value})
