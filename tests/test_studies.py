import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from helpers import assert_near
from scipy import stats

import scm

MODEL = scm.parse("param b = 1; latent U ~ Normal(0, 1); X ~ Normal(b, 2); Y = X + U")


def mean(data):
    x = jnp.asarray(data["X"]) * 1.0 + 0 * jnp.sum(data["X"])
    return {"estimate": x.mean(), "stderr": x.std(ddof=1) / len(x) ** 0.5}


def test_each_measure_has_its_closed_form_and_an_honest_error():
    study = scm.replicate(MODEL, mean, "E[X] - 0.5", n=5, repeats=40_000, seed=0)
    assert_near(study.bias, 0.5)
    assert_near(study.variance, 0.8)
    assert_near(study.rmse, 1.05**0.5)
    assert_near(study.coverage, np.diff(stats.nct(4, 0.5 / 0.8**0.5).cdf([-1.959964, 1.959964]))[0])
    parts = [scm.Study(MODEL, study.estimates.isel(replication=slice(at, None, 100)), study.truth) for at in range(100)]
    for name in "bias", "variance", "rmse", "coverage":
        values, errors = np.transpose([(getattr(part, name).value, getattr(part, name).stderr) for part in parts])
        assert values.std(ddof=1) / errors.mean() == pytest.approx(1, abs=0.25), name


def test_sweeps_cross_and_any_replication_is_drawn_again_alone():
    model = MODEL.with_params(b=scm.sweep([0, 3])).do(Y=scm.shift(scm.sweep([0, 10])))
    estimators = {"x": lambda data: jnp.mean(data.X), "y": lambda frame: frame.Y.median()}
    study = scm.replicate(model, estimators, {"x": "E[X]", "y": "E[Y]"}, [7, 1500], 40, seed=1)
    assert study.estimates.estimate.dims == ("estimator", "b", "do_Y", "n", "replication")
    assert study.summary.truth.sel(b=3, do_Y=10, n=7).values.tolist() == [3, 13]
    for n in 7, 1500:
        data, found = study.data(39, b=3, do_Y=10, n=n), study.estimates.estimate.sel(b=3, do_Y=10, n=n)[:, 39]
        assert found.values == pytest.approx([data.X.mean().item(), data.Y.median().item()], 1e-12) and list(data) == [
            "X",
            "Y",
        ]
    assert len(np.unique(study.estimates.estimate[0, 0, 0, 0])) == 40 and "±" in repr(study)
    assert len(study.plot().axes) == 3 * 4


@pytest.mark.parametrize(
    "estimator",
    [lambda data: data["X"].std(), lambda data: data["X"].mean() + np.random.default_rng().random() * 1e-6],
    ids=["pandas' own meaning", "its own randomness"],
)
def test_a_function_of_a_frame_is_batched_only_if_that_changes_nothing(estimator):
    found, plain = (
        scm.replicate(MODEL, estimator, 0, 9, 20, 0, batched=each).estimates.estimate for each in (None, False)
    )
    np.testing.assert_allclose(found, plain, atol=1e-6)
    assert found.equals(plain) or len(np.unique((found - plain).round(12))) == 20


def test_a_changed_constant_is_not_stale(compilations):
    weights = {"w": 1.0}
    run = lambda: scm.replicate(MODEL, lambda data: weights["w"] * jnp.mean(data["X"]), 0, 9, 9, 0).mean.value
    first = run()
    compilations.clear()
    assert run() == first and not compilations
    weights["w"] = 2.0
    assert run() == pytest.approx(2 * first)


def test_statsmodels_with_labels_vectors_and_intervals():
    formula = pytest.importorskip("statsmodels.formula.api")
    model = scm.parse(
        'V ~ Normal(zeros(2), 1); G ~ Categorical({"a": 0.5, "b": 0.5}); Y ~ Normal(V[1] + (G == "b"), 1)'
    )

    def regression(frame):
        fit = formula.ols("Y ~ G + Q('V[1]')", frame).fit()
        return dict(zip(["estimate", "low", "high"], [fit.params["G[T.b]"], *fit.conf_int(0.5).loc["G[T.b]"]]))

    study = scm.replicate(model, regression, 'E[Y | do(G="b")] - E[Y | do(G="a")]', 40, 150, 0)
    assert abs(study.coverage.value - 0.5) < 0.15 and abs(study.bias.value) < 4 * study.bias.stderr


def test_estimators_see_selection_missing_cells_and_steps():
    model = scm.parse("X ~ Normal(0, 1); Y = X; select S = X > 0; missing Y = X > 1")
    for estimator in (
        lambda frame: frame.Y.mean(),
        lambda data: jnp.nanmean(data["Y"]),
        lambda data: jnp.mean(data["Y"][data["X"] <= 1]),
    ):
        study = scm.replicate(model, estimator, "E[Y]", 50, 3, 0)
        assert study.estimates.estimate[2] == pytest.approx(study.data(2).Y.mean()) and 0.3 < study.bias.value < 0.6
    study = scm.replicate(scm.example("time_varying"), lambda data: jnp.mean(data["Y"][:, 2]), None, 50, 3, 0, steps=3)
    assert study.estimates.estimate[1] == pytest.approx(
        scm.example("time_varying").sample(50, 0, stream=2, steps=3).Y[:, 2].mean()
    )


def test_failures_are_counted_and_spare_draws_are_no_faults():
    def fragile(frame):
        return 1 / int(frame.X.iloc[0] > 0)

    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        study = scm.replicate(MODEL, fragile, 1, 3, 200, 0)
    assert study.summary.failures == study.estimates.estimate.isnull().sum() > 30 and study.bias.value == 0
    risky = scm.parse("X = sqrt(Uniform(-0.01, 1))")
    assert scm.replicate(risky, mean, n=2, repeats=5, seed=0).mean.value > 0
    with pytest.raises(scm.SCMError, match="in X: sqrt"):
        scm.replicate(risky, mean, n=2, repeats=5000, seed=0)


def test_a_sampled_truth_adds_its_error():
    truth = MODEL.query("E[X]", 400, 0, method="sample")
    assert scm.replicate(MODEL, mean, truth, 5, 40_000, 0).bias.stderr == pytest.approx(truth.stderr, 0.01)
    few, many = (scm.replicate(MODEL, mean, 0, 5, repeats, 0).estimates.head(9) for repeats in (9, 9000))
    xr.testing.assert_allclose(few, many, rtol=1e-13)


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (lambda data: data["U"].mean(), {}, "failed on 64 data sets in a row: KeyError: 'U'"),
        (lambda data: (1, 2), {}, "must be one number"),
        (lambda data: {"estimate": 1, "se": 2}, {}, "unknown field 'se'"),
        (lambda data: data.iloc[0, 0], {"batched": True}, "cannot run under JAX"),
        (mean, {"truth": "P(Q=1)"}, "unknown name 'Q'"),
        (mean, {"repeats": 1}, "repeats must be"),
        (mean, {"client": "local"}, "dask.distributed.Client"),
    ],
)
def test_mistakes(estimator, options, message):
    with pytest.raises(scm.SCMError, match=message):
        scm.replicate(MODEL, estimator, **options)
