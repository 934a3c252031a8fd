import pickle

import jax
import numpy as np
import pytest
import xarray as xr
from helpers import assert_near, assert_same_draws
from numpyro import distributions as dist

import scm
from scm.engine import histories

MODEL = scm.example("time_varying")
EVERYTHING = """
Z ~ Normal(0, 1)
states S = ["well", "ill"]
S[0] = "well"
S[t] ~ Categorical({"well": [0.9, 0.1], "ill": [0.3, 0.7]}[S[t-1]])
N[0] = 0
N[t] = N[t-1] + (S == "ill")
L[0] ~ Normal(Z, 1)
L[1] = L[0] + Normal(0, 1)
L[t] = 0.5 * L[t-1] - 0.2 * L[t-2] + 0.1 * L[0] + Z + B + t / 1000 + Laplace(0, 1)
B = 2 * L[1]
latent V[0] = zeros(2)
latent V[t] = [[0.5, 0.1], [0, 0.5]] @ V[t-1] + MultivariateNormal(0, [[1, 0.5], [0.5, 1]])
W[t] = V + L
Y = L[70] + Normal(0, 1)
"""


def test_a_series_has_the_moments_of_its_recursion():
    data = scm.parse("X[0] = 8; X[t] = 0.5 * X[t-1] + Normal(0, 1)").sample(20_000, seed=0, steps=300)
    assert data.X.dims == ("draw", "step")
    np.testing.assert_allclose(data.X.mean("draw"), 8 * 0.5 ** np.arange(300), atol=0.04)
    noise = data.X.values[:, 1:] - 0.5 * data.X.values[:, :-1]
    np.testing.assert_allclose(np.cov(noise.T), np.eye(299), atol=5.5 * (2 / 20_000) ** 0.5)


@pytest.mark.parametrize(
    "changes", [{}, {"L[50]": 3}, "L[t] = L[t] + Normal(0, 1)", {"S": "ill"}, "N = N[t-3] + 1 if t > 2 else 0"]
)
def test_windows_and_loops_give_what_the_unrolled_model_does(changes, monkeypatch):
    model = scm.parse(EVERYTHING).do(changes)
    data = model.sample(5, seed=1, steps=140)
    xr.testing.assert_allclose(data, model.unroll(140).sample(5, seed=1), rtol=1e-10)
    xr.testing.assert_allclose(data.drop_vars("Y").head(step=9, draw=2), model.sample(2, seed=1, steps=9), rtol=1e-10)
    assert (
        data.W.dims == ("draw", "step", "W_dim")
        and (data.N.dtype.kind == "i" or "N =" in changes)
        and data.S.states == ["well", "ill"]
    )
    assert_same_draws(scm.parse(str(model)), model, 5, steps=80)
    np.testing.assert_allclose(scm.parse(str(model.unroll(3))).sample(5, seed=1).W, data.W[:, :3], rtol=1e-10)
    if not changes:
        monkeypatch.setattr(histories, "_LONG_RUN", 100)
        xr.testing.assert_allclose(scm.parse(EVERYTHING).sample(5, seed=1, steps=140), data, rtol=1e-10)


def test_a_long_run_of_one_unit():
    model = scm.parse("X[0] = 0; X[t] = 0.9 * X[t-1] + Normal(0, 1)")
    series = model.sample(1, seed=0, steps=300_000).X.values[0]
    assert np.corrcoef(series[1:], series[:-1])[0, 1] == pytest.approx(0.9, abs=0.004)
    np.testing.assert_allclose(series[::1000], model.sample(200, seed=0, steps=300_000).X[0, ::1000], atol=1e-10)


@pytest.mark.parametrize("steps", [1000, 200_000])
def test_a_late_fault_names_its_step(steps):
    with pytest.raises(scm.SCMError, match=r"in X\[778\]: sqrt\(-1\)"):
        scm.parse("X[t] = sqrt(777 - t) + Normal(0, 1)").sample(1, steps=steps)


def test_a_longer_horizon_compiles_nothing(compilations):
    MODEL.sample(10, steps=60)
    compilations.clear()
    MODEL.do({"A[700]": 1}).sample(10, steps=3000)
    assert not compilations


def test_python_builds_the_same_series():
    equations = {
        "U": dist.Normal(0, 1),
        "L[0]": lambda U: dist.Normal(U, 1),
        "L[t]": scm.equation(
            lambda L, A, U, e: 0.5 * L - A + 0.5 * U + e, parents=["L[t-1]", "A[t - 1]", "U"], e=dist.Normal(0, 1)
        ),
        "A[t]": lambda L: dist.Bernoulli(logits=L),
        "Y[t]": lambda L, A, U: dist.Normal(L - A + U, 1),
    }
    model = scm.Model(equations, latent=["U"])
    assert_same_draws(pickle.loads(pickle.dumps(model)), MODEL, steps=6)
    assert_same_draws(model.do(A=lambda L: L > 0), MODEL.do("A = L[t] > 0"), steps=6)
    whole_at_first = scm.Model({"X[0]": 1, "X[t]": scm.equation(lambda x: x.astype(int) + x / 2, parents=["X[t-1]"])})
    assert whole_at_first.sample(1, steps=4).X.values.tolist() == [[1, 1.5, 1.75, 1.875]]


def test_interventions_at_chosen_times():
    natural, once = MODEL.sample(500, 0, steps=6), MODEL.do({"A[3]": 1}).sample(500, 0, steps=6)
    xr.testing.assert_equal(once.head(step=3), natural.head(step=3))
    np.testing.assert_allclose(once.L[:, 4] - natural.L[:, 4], natural.A[:, 3] - 1, atol=1e-12)
    assert (once.A[:, 3] == 1).all() and not (once.A[:, 4] == 1).all()
    assert (MODEL.do(L=2).sample(2, steps=3).L == 2).all()
    assert ([natural.L[0, 0], 2, 2] == MODEL.do({"L[t]": 2}).sample(1, 0, steps=3).L).all()
    swept = MODEL.do(A=scm.sweep([0, 1])).sample(2, steps=9).Y.diff("do_A")
    np.testing.assert_allclose(swept[0, 0], -1 - 2 * (1 - 0.5 ** np.arange(9)))


def test_questions_about_a_series():
    assert MODEL.query("E[Y[3] | do(A=1)] - E[Y[3] | do(A=0)]").value == pytest.approx(-2.75)
    assert MODEL.query("E[Y[2]{A[0]=1, A[1]=0, A[2]=0} - Y{A=0}[2]]").value == pytest.approx(-0.5)
    assert MODEL.query("E[sum(Y) | do(A=1)]", steps=2).value == pytest.approx(-3)
    assert MODEL.query("P(A[1] | do(L[1] = 0))").value.values == pytest.approx([0.5, 0.5])
    policy = MODEL.do(A=lambda L: L > 0).sample(400_000, 1, steps=3).Y[:, 2]
    assert abs(MODEL.query("E[Y[2] | do(A = L > 0)]", seed=0).value - policy.mean()) < 5 * policy.std() / 500
    assert_near(MODEL.query("E[A[0] | L[0] > 0] + E[A[0] | L[0] < 0]", seed=0), 1)
    graph = MODEL.unroll(3).graph
    assert graph.parents("L[2]") == ("L[1]", "A[1]", "U") and not list(graph.adjustment_sets(["A[0]", "A[1]"], "Y[2]"))


def test_counterfactuals_and_fits_of_a_series():
    data = MODEL.sample(4, seed=0, steps=4)
    twins = MODEL.counterfactual(data, {"A": 0}, n=2, seed=0)
    np.testing.assert_allclose(twins.Y.isel(draw=0), MODEL.do(A=0).sample(4, seed=0, steps=4).Y, atol=1e-9)
    model = scm.parse("param a = 0.5; X[0] ~ Normal(0, 1); X[t] ~ Normal(a * X[t-1], 1)")
    x = (data := model.sample(200, seed=0, steps=4)).X.values
    assert model.fit(data).params["a"] == pytest.approx((x[:, 1:] * x[:, :-1]).sum() / (x[:, :-1] ** 2).sum())
    assert model.log_prob(data).values == pytest.approx(model.log_prob(scm.to_pandas(data)).values)
    assert model.sample(3, steps=3, given={"X[1]": 2}).X[:, 1].values.tolist() == [2, 2, 2]
    np.testing.assert_allclose(model.sampler(200, steps=4)(jax.random.key(0))[0]["X"], x, atol=1e-5)
    assert scm.to_pandas(data, long=True).iloc[5].tolist() == [1, 1, x[1, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("X[t] = X[t-1] + 1", r"an initial value .* as in X\[0\] = 0"),
        ("X[0] = 0; X[t] = X[t-2]", r"X\[1\] would need X\[-1\]"),
        ("X[0] = 0; X[t] = X[t+1]", "expected a step"),
        ("X[0] = 0; Y[0] = 0; X[t] = Y[t]; Y[t] = X[t]", "cycle"),
        ("X[0] = 0; X[t] = X[5]", "cannot come after"),
        ("X[t] = 1; Y = X", "Y has no step"),
        ("X[t] = 1; t = 2", "names the step"),
        ("X[t] = 1; X = 2", "with and without a step"),
        ("X[t-1] = 1", "an equation defines"),
        ("X[0] = [1, 2]; X[t] = [1, 2, 3]", "same shape"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(scm.SCMError, match=message):
        scm.parse(text)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MODEL.sample(5), "steps=10"),
        (lambda: MODEL.graph, r"unroll\(10\).graph"),
        (lambda: MODEL.query("E[sum(Y)]"), "steps="),
        (lambda: MODEL.unroll(10**6), "Only sample"),
        (lambda: MODEL.sample(10**6, steps=10**6), "GB"),
        (lambda: MODEL.do("A = L[t-1] > 0"), r"A\[0\] would need L\[-1\]"),
        (lambda: scm.example("coins").sample(5, steps=3), "steps are for a model with lags"),
    ],
)
def test_mistaken_requests(attempt, message):
    with pytest.raises(scm.SCMError, match=message):
        attempt()


def test_a_fit_of_a_series_honours_recorded_interventions():
    model = scm.parse("param a = 0.5; A[t] ~ Bernoulli(0.3); X[0] ~ Normal(0, 1); X[t] ~ Normal(a * X[t-1], 1)")
    x = (data := model.do({"X[2]": 50, "A": 1}).sample(200, seed=0, steps=4)).X.values
    past, now = x[:, [0, 2]], x[:, [1, 3]]
    assert model.fit(data).params["a"] == pytest.approx((past * now).sum() / (past**2).sum())
    with pytest.raises(scm.SCMError, match="just params"):
        model.fit(data, only=["A"])
