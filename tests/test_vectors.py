import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from helpers import assert_same_draws
from numpyro import distributions as dist
from scipy import special, stats

import scm

COVARIANCE = np.array([[2, 1, 0.5], [1, 3, -1], [0.5, -1, 1]])
TEXT = """
param beta = [1, -2, 0.5]
V ~ Normal(zeros(3), [1, 2, 3])
X ~ Bernoulli(logits=V[0])
Y = V @ beta + 2 * X + Normal(0, 1)
"""
MODEL = scm.parse(TEXT)


def test_a_vector_is_a_named_dimension_of_independent_components():
    data = MODEL.sample(50_000, seed=0)
    assert data.V.dims == ("draw", "V_dim") and MODEL.variables == ("V", "X", "Y")
    assert MODEL.params["beta"].tolist() == [1, -2, 0.5] and MODEL.graph.parents("X") == ("V[0]",)
    residual = data.Y - data.V.values @ [1, -2, 0.5] - 2 * data.X
    np.testing.assert_allclose(np.cov(np.column_stack([data.V / [1, 2, 3], residual]).T), np.eye(4), atol=0.025)
    wider = scm.parse("V ~ Normal(zeros(100), 1)").sample(9, seed=0)
    np.testing.assert_allclose(wider.V[:, :3] * [1, 2, 3], data.V[:9])
    assert list(scm.to_pandas(data)) == ["V[0]", "V[1]", "V[2]", "X", "Y"]
    np.testing.assert_array_equal(MODEL.sample(9, seed=0, variables=["V[1]"])["V[1]"], data.V[:9, 1])


def test_python_builds_the_same_equations():
    equations = {
        "V": dist.Normal(np.zeros(3), np.arange(1, 4)),
        "X": lambda V: dist.Bernoulli(logits=V[0]),
        "Y": scm.equation(lambda V, X, beta, eps: V @ beta + 2 * X + eps, eps=dist.Normal(0, 1)),
    }
    model = scm.Model(equations, params={"beta": [1, -2, 0.5]})
    assert_same_draws(model, MODEL)
    assert model.graph == MODEL.graph and pickle.loads(pickle.dumps(model)) == model
    assert_same_draws(scm.parse(str(model)), MODEL)


W = np.array([[1, 0, 2], [0.5, -1, 0]])


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("W @ V + [1, 2]", lambda V, K: W @ V + jnp.array([1, 2])),
        ("V[:2] @ W", lambda V, K: V[:2] @ W),
        ("tanh(V) * linspace(1, 2, 3) - V[-1]", lambda V, K: jnp.tanh(V) * jnp.linspace(1, 2, 3) - V[-1]),
        (
            "sum(V^2) + mean(V) + prod(V[1:]) + max(V) - min(W)",
            lambda V, K: (V**2).sum() + V.mean() + V[1:].prod() + V.max() + 1,
        ),
        ("V[K] + W[1, K]", lambda V, K: V[K] + jnp.array(W)[1, K]),
        ("[[0, 1], [2, 3], [4, 5]][K]", lambda V, K: jnp.arange(6).reshape(3, 2)[K]),
        ("V if K > 0 else arange(3)", lambda V, K: jnp.where(K > 0, V, jnp.arange(3))),
        ("softmax(300 * V)", lambda V, K: jax.nn.softmax(300 * V)),
        ("(eye(3) + ones(3, 3)) @ V", lambda V, K: V + V.sum()),
    ],
)
def test_array_expressions_equal_jax(text, function):
    model = scm.parse(f"param W = {W.tolist()}; V ~ Normal(zeros(3), 1); K ~ DiscreteUniform(0, 2); Y = {text}")
    data = model.sample(200, seed=0)
    with jax.enable_x64(True):
        np.testing.assert_allclose(data.Y, jax.vmap(function)(data.V.values, data.K.values), atol=1e-12)
    python = scm.Model({"V": dist.Normal(0, 1).expand([3]), "K": dist.DiscreteUniform(0, 2), "Y": function})
    np.testing.assert_allclose(python.sample(200, seed=0).Y, data.Y, atol=1e-12)
    assert_same_draws(scm.parse(str(model)), model)


@pytest.mark.parametrize("base", ["M", "[[1, 2, 3], [4, 5, 6], [7, 8, 9]]"])
def test_a_subscript_after_a_slice_runs_along_the_same_axis(base):
    matrix = np.arange(1, 10).reshape(3, 3)
    head = f"param M = {matrix.tolist()}; K = 1; Y = "
    cases = {"[1:][0]": matrix[1], "[:2][K]": matrix[1], "[1:][:1]": matrix[1:2], "[:, K][1:][0]": 5, "[K][1:]": [5, 6]}
    for subscripts, wanted in cases.items():
        np.testing.assert_array_equal(scm.parse(head + base + subscripts).sample(1, seed=0).Y[0], wanted)
    for subscripts in "[[2, 0, 1]]", "[[2, 0, 1]][0]":
        with pytest.raises(scm.SCMError, match="only single entries"):
            scm.parse(head + base + subscripts)


def test_a_categorical_takes_a_vector_of_logits():
    model = scm.parse(f"param W = {W.tolist()}; V = [1, 2, 3]; C ~ Categorical(logits=W @ V / 4)")
    assert model.query("P(C)").value.values == pytest.approx(special.softmax(W @ [1, 2, 3] / 4))


@pytest.mark.parametrize(
    "model",
    [
        lambda: scm.parse(f"V ~ MultivariateNormal([1, 2, 3], {COVARIANCE.tolist()})"),
        lambda: scm.parse(f"V ~ MultivariateNormal([1, 2, 3], precision_matrix={np.linalg.inv(COVARIANCE).tolist()})"),
        lambda: scm.parse(
            f"param S = {COVARIANCE.tolist()}; param r = 1; V ~ MultivariateNormal([1, 2, 3], [[2, r, .5], [r, 3, -r], [.5, -r, 1]])"
        ),
        lambda: scm.Model({"V": dist.MultivariateNormal(np.arange(1.0, 4), COVARIANCE)}),
        lambda: scm.Model({"V": lambda a: dist.MultivariateNormal(a + jnp.arange(3), COVARIANCE)}, {"a": 1}),
    ],
)
def test_multivariate_normal_noise(model):
    model, point = model(), [0.5, 1, 4]
    assert model.log_prob({"V": point}) == pytest.approx(
        stats.multivariate_normal([1, 2, 3], COVARIANCE).logpdf(point), 1e-5
    )
    np.testing.assert_allclose(np.cov(model.sample(50_000, seed=0).V.T), COVARIANCE, atol=0.07)
    assert model.query("E[V[1] | V[0]=3]").value == pytest.approx(3) and model.query("E[V[1] | do(V[0]=3)]").value == 2
    assert ("V[0]", "<->", "V[1]") in model.graph.project().edges
    assert_same_draws(scm.parse(str(model)), model)


def test_one_draw_that_is_broadcast_is_shared_and_the_graph_says_so():
    model = scm.parse("V = [0, 10] + Normal(0, 1)")
    data = model.sample(100, seed=0)
    np.testing.assert_allclose(data.V[:, 1] - data.V[:, 0], 10)
    assert not model.graph.is_d_separated("V[0]", "V[1]") and list(data) == ["V"]


def test_interventions_on_vectors():
    assert MODEL.do(V=[1, 2, 4], X=0).query("E[Y]").value == -1 == MODEL.query("E[Y | do(V=[1, 2, 4], X=0)]").value
    assert MODEL.do(V=2).do({"V[1]": 0, "X": 1}).query("E[Y]").value == 5 == MODEL.query("E[Y{V=2, V[1]=0, X=1}]").value
    base = MODEL.sample(5000, seed=0).V
    np.testing.assert_allclose(MODEL.do(V=scm.shift([1, 2, 3])).sample(5000, seed=0).V, base + [1, 2, 3])  # noqa: RUF005
    np.testing.assert_allclose(MODEL.do(V=lambda V: abs(V)).sample(5000, seed=0).V, abs(base))
    random = MODEL.do(V=dist.Normal(0, 1)).sample(5000, seed=0).V
    np.testing.assert_allclose(np.corrcoef(np.hstack([random, base]).T), np.eye(6), atol=0.06)
    swept = MODEL.do(V=1, X=0).with_params(beta=scm.sweep([[1, 1, 1], 2]))
    assert swept.query("E[Y]").value.values.tolist() == [3, 6] and swept.sample(2).V.dims == ("beta", "draw", "V_dim")


def test_questions_and_fits_take_vectors():
    data = MODEL.sample(3000, seed=1)
    twins = MODEL.counterfactual(data.head(draw=5), {"X": 1})
    np.testing.assert_allclose(twins.Y[:, 0], (data.Y + 2 * (1 - data.X))[:5])
    np.testing.assert_allclose(twins.V[:, 0], data.V[:5])
    assert (
        MODEL.query("E[Y | V=[1, 1, 2], X=1]").value == 2 == MODEL.query("E[Y]", given={"V": [1, 1, 2], "X": 1}).value
    )
    assert (MODEL.sample(4, seed=0, given={"V": [1, 1, 2]}).V == [1, 1, 2]).all()
    np.testing.assert_allclose(
        MODEL.log_prob({"V": data.V.values[:9]}), stats.norm.logpdf(data.V[:9], 0, [1, 2, 3]).sum(1)
    )
    assert MODEL.fit(data).params["beta"] == pytest.approx(np.linalg.lstsq(data.V, data.Y - 2 * data.X)[0], 1e-5)
    assert MODEL.check_adjustment("X", "Y", ["V"], n=2000, seed=0).valid
    assert ("V[1]", "-->", "Y") in scm.discover.pc(data[["V", "Y"]]).edges


def test_the_sampler_takes_and_gives_vectors():
    sampler = MODEL.sampler(50)
    values, ok = sampler(jax.random.key(0))
    np.testing.assert_allclose(values["V"], MODEL.sample(50, seed=0).V, rtol=1e-4, atol=1e-5)
    slope = jax.grad(lambda beta: sampler(jax.random.key(0), {"beta": beta})[0]["Y"].mean())(jnp.ones(3))
    assert ok and np.allclose(slope, values["V"].mean(0), atol=1e-5)


def test_a_name_with_brackets_is_still_one_number(tmp_path):
    model = scm.parse("`V[0]` ~ Normal(0, 1); `V[1]` = `V[0]` + 1")
    assert list(model.sample(1)) == ["V[0]", "V[1]"]
    MODEL.do({"V[1]": dist.Uniform(0, 1)}).save(tmp_path / "a.scm")
    xr.testing.assert_allclose(scm.load(tmp_path / "a.scm").sample(9, 0), MODEL.do("V[1] ~ Uniform(0, 1)").sample(9, 0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Y = V + [1, 2]", r"line 2.*shapes \(3,\), \(2,\) do not fit"),
        ("Y = V[3]", "index from 0 to 2, but got 3"),
        ("Y = V[0][1]", "subscripts"),
        ("Y = W[0]", "unknown name 'W'"),
        ("Y = V @ [1, 2]", "@ cannot multiply"),
        ("Y = zeros(V[0])", "written out"),
        ("Y = zeros(10^9)", "written out|1,000,000 entries"),
        ("Y = eye(200) @ eye(200)", "1,000,000 terms"),
        ("Y = [V, 1]", "differ in length"),
        ("Y ~ MultivariateNormal(0, [[1, 2], [2, 1]])", "positive definite"),
        ("Y ~ MultivariateNormal(0, [[1, 0.5], [0, 1]])", "symmetric"),
        ("V_dim = 1", "names a dimension"),
        ("V[1] = 1", "defined twice|no equation"),
        ("Y[0] = 1; Y[2] = 1", r"Y\[1\] has no equation"),
        ("Y ~ Normal(0, V)", r"in Y\[\d\]: Normal's scale"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(scm.SCMError, match=message):
        scm.parse(f"V ~ Normal(zeros(3), 1)\n{text}").sample(100, seed=0)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MODEL.query("E[V]"), "Pick one"),
        (lambda: MODEL.do(V=[1, 2]), r"shape \(3,\), but the intervention has \(2,\)"),
        (lambda: MODEL.do(V=lambda V: V - V.mean()), "read one another"),
        (lambda: MODEL.with_params(beta=[1, 2]), r"shape \(3,\)"),
        (lambda: MODEL.compare("V", "Y"), r"Name a component: V\[0\]"),
        (lambda: MODEL.log_prob({"V": [1, 2]}), r"values have \(2,\)"),
        (lambda: scm.Model({"V": dist.Dirichlet(np.ones(3))}), "built-in families"),
    ],
)
def test_mistaken_requests(attempt, message):
    with pytest.raises(scm.SCMError, match=message):
        attempt()


def test_a_fit_of_many_weights_equals_least_squares():
    model = scm.parse("param beta = ones(12); V ~ Normal(zeros(12), 1); Y ~ Normal(V @ beta, 1)")
    data = model.sample(300, seed=0)
    assert model.fit(data).params["beta"] == pytest.approx(np.linalg.lstsq(data.V, data.Y)[0], 1e-6)
