"""Models declared in Python mean what the same text means."""

import functools
import math
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from helpers import assert_same_draws
from numpyro import distributions as dist
from scipy import special, stats

import scm

BASE = {"Z": dist.Normal(0, 1), "X": dist.Bernoulli(0.25), "size": dist.Categorical(np.array([0.5, 0.25, 0.25]))}
STATES = {"size": ["small", "large", "huge"]}
TEXT = 'Z ~ Normal(0, 1); X ~ Bernoulli(0.25); size ~ Categorical({"small": 0.5, "large": 0.25, "huge": 0.25})\n'


def with_y(function, **options):
    return scm.Model({**BASE, "Y": function}, states=STATES, **options)


def test_the_design_example_equals_its_text():
    python = scm.Model(
        {
            "Y": scm.equation(lambda X, Z, effect, eps: effect * X + Z + eps, eps=dist.Normal(0, 0.5)),
            "Z": dist.Normal(0, 1),
            "X": lambda Z: dist.Bernoulli(logits=Z),
        },
        params={"effect": 2.0},
        latent=["Z"],
    )
    text = "param effect = 2.0\nY = effect * X + Z + Normal(0, 0.5)\nlatent Z ~ Normal(0, 1)\nX ~ Bernoulli(logits=Z)"
    assert str(python) == text
    assert python == scm.parse(text)
    assert list(python.sample(3)) == ["Y", "X"]


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda Z, X: 3 - Z**2 / 2 + jnp.tanh(X * Z), "3 - Z^2 / 2 + tanh(X * Z)"),
        (lambda Z, X: (Z > 0) + (X == 1), "(Z > 0) + (X == 1)"),
        (lambda Z, X: ((Z > 0) + (X == 1)) * (Z < 1), "((Z > 0) + (X == 1)) * (Z < 1)"),
        (lambda Z, X: ~X | (Z > 1), "not X or Z > 1"),
        (lambda size: jnp.where(size == "large", 1.5, 0), '1.5 if size == "large" else 0'),
        (lambda size: size >= "large", 'size != "small"'),
        (lambda size, X: jnp.array([[1, 2], [3, 4], [5, 6]])[size, X], "[[1, 2], [3, 4], [5, 6]][size, X]"),
        (lambda X, Z: jnp.array([Z, 2 * Z])[X], "2 * Z if X else Z"),
        (lambda X: dist.Categorical(jnp.array([[0.1, 0.9], [0.6, 0.4]])[X]), "Categorical([[0.1, 0.9], [0.6, 0.4]][X])"),
        (lambda Z: dist.Categorical(logits=jnp.array([0, Z, -Z])), "Categorical(logits=[0, Z, -Z])"),
        (lambda Z, X: np.array([0.5, 2.0]) @ jnp.stack([Z, X]), "0.5 * Z + 2 * X"),
        (lambda X: (X + 6) // 4 + (X - 3) % 2, "(X + 6) // 4 + (X - 3) % 2"),
        (lambda Z: dist.TruncatedNormal(Z, 2, low=0), "TruncatedNormal(Z, 2, low=0)"),
        (lambda Z: dist.NegativeBinomial2(jnp.exp(Z), 3), "NegativeBinomial2(exp(Z), 3)"),
        (lambda Z, w=3.0: jax.nn.softplus(Z) * w + jax.nn.relu(Z), "3 * softplus(Z) + max(Z, 0)"),
        (functools.partial(lambda a, Z: a * Z, 4.0), "4 * Z"),
        (scm.equation(lambda a, b, e: dist.Normal(a - e, 1 + b), parents=["Z", "X"], e=dist.Gumbel(0, 1)),
         "Normal(Z - Gumbel(0, 1), 1 + X)"),
        (scm.equation(lambda Z, e: Z * e * e, e=dist.Normal(0, 1)), 'Z * Normal(0, 1) * Normal(0, 1, noise="0")'),
        (2.5, "2.5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_functions_draw_and_save_as_text_does(function, text, tmp_path):
    model = with_y(function)
    assert_same_draws(model, scm.parse(f"{TEXT}Y = {text}"))
    model.save(tmp_path / "model.scm")
    assert_same_draws(model, scm.load(tmp_path / "model.scm"))


@pytest.mark.parametrize(
    "call",
    [
        "Normal(1, 2)", "LogNormal(1, 2)", "HalfNormal(2)", "TruncatedNormal(1, 2, low=0, high=3)", "Uniform(1, 2)",
        "Exponential(2)", "Laplace(1, 2)", "Logistic(1, 2)", "Gumbel(1, 2)", "Cauchy(1, 2)", "Weibull(1, 2)", "Pareto(1, 2)",
        "Gamma(3, 2)", "Chi2(3)", "Beta(3, 2)", "StudentT(5, 1, 2)", "Bernoulli(0.25)", "Bernoulli(logits=1)",
        "DiscreteUniform(1, 6)", "Binomial(9, 0.25)", "Binomial(9, logits=1)", "Poisson(3)", "Geometric(0.25)",
        "Geometric(logits=1.0)", "NegativeBinomial2(4, 2)",
    ],
)  # fmt: skip
def test_arguments_mean_what_they_mean_in_numpyro(call):
    distribution = eval(call, vars(dist))
    model = scm.Model({"X": distribution})
    assert model == scm.parse(f"X ~ {call}")
    if not call.startswith(("Bernoulli", "Geometric", "Binomial")):  # NumPyro's samplers for these compile slowly.
        theirs = distribution.sample(jax.random.key(0), (4000,))
        assert stats.ks_2samp(model.sample(4000, seed=0).X, np.asarray(theirs), method="asymp").pvalue > 1e-3


def network(seed):
    rng = np.random.default_rng(seed)
    w, v = rng.normal(size=(2, 8)), rng.normal(size=8)
    return lambda Z, X: jax.nn.relu(jnp.stack([Z, X]) @ w) @ v * (1.0 + seed), w, v


def test_any_jax_code_runs_pickles_and_shares_one_program(compilations):
    for seed in range(3):
        function, w, v = network(seed)
        model = pickle.loads(pickle.dumps(with_y(function)))
        compilations.clear()
        data = model.do(X=0.5 if seed == 2 else dist.Bernoulli(0.25)).sample(200, seed=0)
        np.testing.assert_allclose(
            data.Y, np.maximum(np.stack([data.Z, data.X], 1) @ w, 0) @ v * (1 + seed), atol=1e-12
        )
        assert seed == 0 or not compilations


def test_jax_functions_survive_the_programs_compiler_options():
    names = "arctan arcsin arccos arctanh arcsinh tan sin cos sinh cosh tanh exp2 expm1 log1p log2 cbrt"
    pairs = [(getattr(jnp, name), getattr(np, name)) for name in names.split()]
    pairs += [(jax.lax.erfc, special.erfc), (jax.lax.erf_inv, special.erfinv), (jax.lax.lgamma, special.gammaln)]
    for group in pairs[:1], pairs[1:]:  # An arc tangent changes the options of its whole program.
        equations = {f"Y{i}": lambda U, f=f: jax.lax.erf(f(U)) for i, (f, _) in enumerate(group)}
        data = scm.Model({"U": dist.Uniform(0.1, 0.9), **equations}).sample(100, seed=0)
        for i, (_, reference) in enumerate(group):
            np.testing.assert_allclose(data[f"Y{i}"], special.erf(reference(data.U.values)), rtol=1e-12)


def test_a_function_may_handle_its_own_nans():
    model = with_y(lambda Z: jnp.where(jnp.isnan(root := jnp.sqrt(Z)), 0, root))
    data = model.sample(100, seed=0)
    np.testing.assert_allclose(data.Y, np.sqrt(np.maximum(data.Z, 0)))
    assert str(model).endswith("Y = <lambda>(Z)")


def test_powers_of_counts_do_not_wrap_round():
    data = with_y(lambda X: 2 ** (70 * X) / 4).sample(50, seed=0)
    np.testing.assert_array_equal(data.Y, 2.0 ** (70 * data.X) / 4)
    with pytest.raises(scm.SCMError, match="in Y: overflow"):
        with_y(lambda X: 2 ** (70 * X)).sample(50, seed=0)


def test_control_flow_and_long_recurrences():
    def iterated(Z):
        for _ in range(60):
            Z = jnp.sin(Z) + 0.1 * Z
        return Z

    model = scm.Model(
        {**BASE, "A": iterated, "B": lambda Z, X: jax.lax.cond(X > 0, jnp.exp, lambda z: jax.lax.fori_loop(0, 3, lambda i, a: a + i, z), Z),
         "C": lambda size: jnp.take(jnp.array([4, 5, 6]), size)},
        states=STATES,
    )  # fmt: skip
    data = model.sample(100, seed=0)
    expected = functools.reduce(lambda z, _: np.sin(z) + 0.1 * z, range(60), data.Z.values)
    np.testing.assert_allclose(
        [data.A, data.B, data.C], [expected, np.where(data.X, np.exp(data.Z), data.Z + 3), data["size"] + 4]
    )
    values, ok = model.sampler(100)(jax.random.key(0))
    assert ok
    np.testing.assert_allclose(values["B"], data.B, rtol=1e-4)


def test_a_later_change_to_a_closure_changes_nothing(tmp_path):
    weights = np.ones((2, 2))
    model = with_y(lambda Z: jnp.sort(jnp.stack([Z, Z]) @ weights)[0])
    weights[:] = 5
    data = model.sample(5, seed=0)
    np.testing.assert_allclose(data.Y, 2 * data.Z)
    with pytest.raises(scm.SCMError, match="has changed since"):
        pickle.dumps(model)
    with pytest.raises(scm.SCMError, match="Y holds Python code"):
        model.save(tmp_path / "model.scm")


def test_labels_that_spell_numbers_are_those_numbers():
    model = scm.Model(
        {"dose": dist.Categorical(np.array([0.5, 0.5])), "Y": lambda dose: jnp.log(dose) + (dose == "10"), "die": dist.DiscreteUniform(1, 2)},
        states={"dose": [10, 2.5], "die": [2, 1]},
    )  # fmt: skip
    frame = scm.to_pandas(model.sample(100, seed=0))
    np.testing.assert_allclose(frame.Y, np.where(frame.dose == "10", np.log(10) + 1, np.log(2.5)))
    assert (frame.die.astype(int) == scm.parse("die ~ DiscreteUniform(1, 2)").sample(100, seed=0).die).all()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda Z: 1 if Z > 0 else 0, "in Y: a Python if.*jnp.where"),
        (lambda Z: max(Z, 0), "jnp.maximum"),
        (lambda Z: np.exp(Z), "in Y: NumPy.*jax.numpy"),
        (lambda Z: math.exp(Z), "math module"),
        (lambda X: [0.1, 0.9][X], r"jnp.array\(\[...\]\)\[index\]"),
        (lambda size: {"small": 1}[size], "key of a dict"),
        (lambda Zz: Zz, "in Y: unknown name 'Zz'. Did you mean 'Z'"),
        (lambda size: size == 1, "but got the number 1"),
        (lambda size: size == "smal", "Did you mean 'small'"),
        (lambda size, X: size == X, "cannot be compared with X"),
        (lambda size: 2 * size, "size has the labels.*used as a number"),
        (lambda size: jnp.where(size, 1, 0), "used as a number"),
        (lambda size: size > 0, "used as a number"),
        (lambda size: dist.Normal(size, 1), "used as a number"),
        (lambda Z: Z == "small", "Z is a number, but is compared with the label 'small'"),
        (lambda X, Z=2: X * Z, "Z has a default"),
        (lambda *parents: sum(parents), r"parents=\["),
        (lambda Z: Z * jnp.ones((2, 2, 2)), r"a vector or a matrix.*\(2, 2, 2\)"),
        (lambda Z: jnp.where(Z > 0, "a", "b"), "cannot choose between labels"),
        (lambda Z: None, "must return a number"),
        (lambda Z: dist.Normal(Z, -1), "in Y.*scale"),
        (lambda Z: np.random.normal() + Z, "in Y.*random"),
        (lambda Z: dist.Normal(Z, 1).sample(jax.random.key(0)), "random numbers of its own"),
        (lambda Z: numpyro.sample("y", dist.Normal(Z, 1)), "Return the distribution"),
        (lambda Y: Y + 1, "cycle: Y -> Y"),
        (lambda Z: jax.lax.erf(1.0 * ((Z > 0) + (Z > 1))), r"True \+ True"),
        (scm.equation(lambda X, Z: X + Z, Z=dist.Normal(0, 1)), "the noise Z has the name of a variable"),
        (dist.HalfCauchy(np.ones(3)), r"shape \(3,\)"),
        (dist.BetaBinomial(1, 2, 3), "BetaBinomial has no quantile function"),
        ("Normal(0, 1)", "Y is a number and has no labels"),
        ([1, None], "Y needs one finite number"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_mistakes(function, message):
    with pytest.raises(scm.SCMError) as raised:
        with_y(function)
    assert re.search(message, str(raised.value)), str(raised.value)


@pytest.mark.parametrize("pick", [lambda table, i: table[i], lambda table, i: jax.lax.erf(table[i]), jnp.take])
def test_an_index_out_of_range_is_not_clamped(pick):
    with pytest.raises(scm.SCMError, match=r"in Y.*index"):
        with_y(lambda size: pick(jnp.array([1.0, 2.0]), size)).sample(100, seed=0)


OTHERS = {
    "HalfCauchy(2)": stats.halfcauchy(0, 2),
    "LogUniform(1, 50)": stats.loguniform(1, 50),
    "Kumaraswamy(2, 1)": None,
    "Gompertz(2, 0.5)": stats.gompertz(2, 0, 2),
    "Levy(1, 2)": stats.levy(1, 2),
    "Dagum(2, 3, 1.5)": stats.burr(3, 2, 0, 1.5),
    "SoftLaplace(1, 2)": stats.hypsecant(1, 2),
    "AsymmetricLaplace(1, 2, 0.5)": stats.laplace_asymmetric(0.5, 1, 2),
    "TruncatedCauchy(0, 1, low=0)": stats.halfcauchy(),
    "InverseGamma(3, 2)": None,
    "BetaProportion(0.25, 8)": None,
    "GammaPoisson(2, 0.5)": None,
    "NegativeBinomialProbs(2, 0.25)": None,
    "VonMises(0, 1)": None,
    "ZeroInflatedPoisson(0.5, 2)": None,
}


@pytest.mark.parametrize("call", OTHERS)
def test_other_numpyro_distributions_are_right_or_refused(call):
    uniform = scm.parse("X ~ Uniform(0, 1)").sample(2000, seed=0).X
    for build in lambda: scm.parse(f"X ~ {call}"), lambda: scm.Model({"X": lambda: eval(call, vars(dist))}):
        if OTHERS[call] is None:
            with pytest.raises(scm.SCMError, match="no quantile function"):
                build()
        else:
            np.testing.assert_allclose(build().sample(2000, seed=0).X, OTHERS[call].ppf(uniform), rtol=1e-8, atol=1e-11)


def test_a_transformed_distribution_and_invalid_foreign_arguments():
    mirrored = dist.TransformedDistribution(dist.Exponential(1), dist.transforms.AffineTransform(0, -2))
    assert stats.kstest(-scm.Model({"X": mirrored}).sample(5000, seed=0).X, stats.expon(0, 2).cdf).pvalue > 1e-3
    with pytest.raises(scm.SCMError, match=r"in X: HalfCauchy\(-"):
        scm.parse("Z ~ Normal(0, 1); X ~ HalfCauchy(Z)").sample(100, seed=0)
