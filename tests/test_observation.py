import jax
import numpy as np
import pytest
import xarray as xr
from helpers import assert_same_draws
from numpyro import distributions as dist
from scipy import stats

import scm

BASE = "X ~ Normal(0, 1); Y = X + Normal(0, 1)\n"
WHOLE = scm.parse(BASE).sample(20_000, seed=0)


def test_a_sample_keeps_the_selected_units_and_a_query_all():
    model = scm.parse(BASE + "select S = Y > 0")
    data = model.sample(20_000, seed=0)
    xr.testing.assert_equal(data.drop_vars("draw"), WHOLE.isel(draw=WHOLE.Y.values > 0))
    xr.testing.assert_equal(data.drop_vars("draw"), WHOLE.isel(draw=data.draw.values))
    assert model.query("E[Y]").value == 0 and model.graph.selected == {"S"} and model.graph.parents("S") == ("Y",)
    assert model.do(S=1).sample(9).sizes["draw"] == 9 and model.do(S=0).sample(9).sizes["draw"] == 0
    arms = model.do(X=scm.sweep([0, 1])).sample(1000, seed=0)
    xr.testing.assert_equal(arms.Y[0].dropna("draw").drop_vars("do_X"), model.do(X=0).sample(1000, seed=0).Y)
    with pytest.raises(scm.SCMError, match="selection by S"):
        scm.parse("param a = 0; Y ~ Normal(a, 1); select S = Y > 0").fit(data[["Y"]])


@pytest.mark.parametrize(
    ("rule", "parents", "mean"),
    [("Bernoulli(0.3)", (), 0), ("X > 0", ("X",), -((2 / np.pi) ** 0.5)), ("Y > 0", ("Y",), -2 / np.pi**0.5)],
    ids=["MCAR", "MAR", "MNAR"],
)
def test_missing_cells(rule, parents, mean):
    model = scm.parse(f"{BASE}missing Y = {rule}")
    data = model.sample(20_000, seed=0)
    xr.testing.assert_equal(data, WHOLE.assign(Y=WHOLE.Y.where(data.Y.notnull())))
    assert abs(data.Y.mean() - mean) < 0.05 and model.graph.parents("missing_Y") == parents
    xr.testing.assert_equal(model.do(missing_Y=0).sample(20_000, seed=0), WHOLE)
    assert model.query("E[Y]").value == 0 and scm.parse(str(model)) == model
    np.testing.assert_allclose(model.sampler(99)(jax.random.key(0))[0]["Y"], data.Y[:99], atol=1e-5)


def test_python_declares_the_same():
    equations = {"X": dist.Normal(0, 1), "Y": lambda X: dist.Normal(X, 1), "S": lambda Y: dist.Bernoulli(logits=Y)}
    model = scm.Model(equations, select=["S"], missing={"Y": lambda X: dist.Bernoulli(logits=X)})
    assert_same_draws(model, scm.parse(BASE + "select S ~ Bernoulli(logits=Y); missing Y ~ Bernoulli(logits=X)"))


def test_labels_vectors_and_dropout():
    text = """
    C ~ Categorical({"a": 0.5, "b": 0.5}); missing C = C == "b"
    V ~ Normal(zeros(2), 1); missing V = V > 0
    L[t] ~ Normal(zeros(2), 1); missing L[0] = 0; missing L[t] ~ missing_L[t-1] or Bernoulli(0.2)
    """
    data = (model := scm.parse(text)).sample(5000, seed=0, steps=4)
    assert (
        set(scm.to_pandas(data).C.dropna()) == {"a"} and data.V.max() <= 0 and abs(data.V.isnull().mean() - 0.5) < 0.03
    )
    np.testing.assert_allclose(data.L.notnull().mean("draw").T, [0.8 ** np.arange(4)] * 2, atol=0.03)
    assert (data.L.isnull().astype(int).diff("step") >= 0).all()
    assert_same_draws(scm.parse(str(model)), model, steps=4)
    np.testing.assert_array_equal(model.sample(5000, 0, steps=4, variables=["L[2][1]"])["L[2][1]"], data.L[:, 2, 1])


def test_a_fit_uses_how_cells_go_missing():
    model = scm.parse("param p = 0.5; Y ~ Bernoulli(p); missing Y ~ Bernoulli(0.6 * Y)")
    data = model.with_params(p=0.3).sample(4000, seed=0)
    assert model.fit(data).params["p"] == pytest.approx((data.Y != 0).mean().item(), 1e-4)
    assert stats.binomtest(int(data.Y.sum()), int(data.Y.count()), 0.3).pvalue < 1e-9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("select S ~ Normal(0, 1)", "S must be 0 or 1"),
        ("missing Y = 0.1", "must be 0 or 1"),
        ("missing Z ~ Bernoulli(0.1)", "unknown variable 'Z'"),
        ("missing Y = [X > 0, Y > 0]", "has the shape"),
        ("select S[t] = X > t", "one value for each unit"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(scm.SCMError, match=message):
        scm.parse(BASE + text)
