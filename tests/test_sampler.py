"""`model.sampler` under the caller's jit, vmap and grad."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import slow
from numpyro import distributions as dist

import scm

KEY = jax.random.key(7)
MODEL = scm.parse(
    "param a = 0.5; param b = 2; param s = 1.5\nZ ~ Normal(0, 1); X ~ Bernoulli(logits=a * Z); Y = b * X + Z + Normal(0, s)"
)


@pytest.mark.parametrize("x64", [False, True])
def test_it_draws_what_sample_draws_in_the_callers_precision(x64):
    expected = MODEL.with_params(b=3).sample(101, seed=7)
    with jax.enable_x64(x64):
        values, ok = jax.jit(MODEL.sampler(101))(KEY, {"b": 3})
    assert ok and values["Y"].dtype == ("f8" if x64 else "f4") and values["X"].dtype.kind == "i"
    for name in expected:
        np.testing.assert_allclose(values[name], expected[name], atol=1e-12 if x64 else 1e-5)


def test_vmap_over_keys_and_params():
    sampler, scales = MODEL.sampler(50), jnp.array([1.0, 2.0, -1.0])
    keys = jax.random.split(KEY, 3)
    values, ok = jax.vmap(sampler)(keys, {"s": scales})
    assert ok.tolist() == [True, True, False]
    np.testing.assert_allclose(values["Y"][1], sampler(keys[1], {"s": 2.0})[0]["Y"], atol=1e-5)


def test_gradient_beside_a_discrete_draw():
    values, _ = MODEL.sampler(500)(KEY)
    gradient = jax.jit(jax.grad(lambda params: MODEL.sampler(500)(KEY, params)[0]["Y"].mean()))({"b": 2.0, "s": 1.5})
    residual = (values["Y"] - 2 * values["X"] - values["Z"]).mean() / 1.5
    np.testing.assert_allclose([gradient["b"], gradient["s"]], [values["X"].mean(), residual], atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "Z ~ LogNormal(p, p); Y = log(Z + 1) * sin(p * Z) / p + softplus(Z - p)^1.5 + max(Z, p) + [p, 2 * p][Bernoulli(0.5)]",
        "Y = Weibull(p, p) + Pareto(p, 3 * p) + Laplace(p, p) + Uniform(-p, p) + Exponential(p) + Poisson(3)",
        slow("Y = TruncatedNormal(p, p, low=0) + TruncatedNormal(0, 1, low=-p, high=p) + HalfCauchy(p)"),
        slow("Y = Gamma(p, 2) + Gamma(3, p)"),
        slow("Y = Beta(p, 2 * p) + StudentT(4 * p)"),
    ],
    ids=lambda text: text[:25],
)
def test_gradients_equal_finite_differences(text):
    model = scm.parse(f"param p = 1.3; {text}")
    with jax.enable_x64(True):
        gradient = jax.grad(lambda p: model.sampler(40)(KEY, {"p": p})[0]["Y"].mean())(1.3)
    low, high = (model.with_params(p=1.3 + step).sample(40, seed=7).Y.mean() for step in (-1e-5, 1e-5))
    assert float(gradient) == pytest.approx(float(high - low) / 2e-5, rel=1e-6)


def test_gradient_through_python_code():
    weights = np.arange(4.0).reshape(2, 2) / 4
    model = scm.Model(
        {"Z": dist.Normal(0, 1), "Y": lambda Z, p: jax.nn.gelu(jnp.stack([Z, p]) @ weights).sum()}, {"p": 1}
    )
    gradient = jax.grad(lambda p: model.sampler(20)(KEY, {"p": p})[0]["Y"].mean())(1.0)
    low, high = (model.with_params(p=1 + step).sample(20, seed=7).Y.mean() for step in (-1e-5, 1e-5))
    assert float(gradient) == pytest.approx(float(high - low) / 2e-5, rel=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        MODEL,
        scm.parse("param a = 1; Z ~ Normal(a, 1); Y = 1.5 if Z > 0 else 0"),
        scm.parse("param a = 1; latent Z = 2 * a; Y = 0.5 * Poisson(Z)"),
        scm.Model({"Z": lambda a: dist.Normal(a, 1), "Y": lambda Z: jnp.where(jax.lax.erf(Z) > 0, 1.0, 0.0)}, {"a": 1}),
    ],
)
def test_a_gradient_through_a_step_is_refused(model):
    loss = lambda a: model.sampler(10)(KEY, {"a": a})[0]["Y"].mean()
    assert np.isfinite(jax.jit(loss)(1.0))
    for transformed in jax.grad(loss), jax.grad(jax.jit(loss)), jax.jacfwd(loss):
        with pytest.raises(scm.SCMError, match="no gradient with respect to a"):
            transformed(1.0)


def test_mistakes():
    with pytest.raises(scm.SCMError, match="unknown param 'c'"):
        MODEL.sampler(2)(KEY, {"c": 1})
    with pytest.raises(scm.SCMError, match="expected a key"):
        MODEL.sampler(2)(0)
