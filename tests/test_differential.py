"""Random models that mix every construct, each written three ways: as text, in Python, and in plain NumPy."""

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from helpers import assert_near, slow
from numpyro import distributions as dist
from scipy import special, stats

import scm

STEPS, LABELS = 4, ["a", "b", "c"]
ROWS = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])
# Each kind has, for two parents' numbers a and b and a weight w: its text; Python; its quantile of u; and how a child
# reads it as a number, in text and in arrays.
KINDS = {
    "normal": (
        "Normal({w} * {a} - {b}, scale)",
        lambda a, b, w, s: dist.Normal(w * a - b, s),
        lambda a, b, w, u: w * a - b + 0.5 * special.ndtri(u),
    ),
    "laplace": (
        "tanh({a}) * {b} + Laplace(0, 1)",
        lambda a, b, w, s: dist.Laplace(jnp.tanh(a) * b, 1),
        lambda a, b, w, u: np.tanh(a) * b + stats.laplace.ppf(u),
    ),
    "coin": (
        "Bernoulli(0.8 if {a} > {w} else 0.3)",
        lambda a, b, w, s: dist.Bernoulli(jnp.where(a > w, 0.8, 0.3)),
        lambda a, b, w, u: stats.bernoulli.ppf(u, np.where(a > w, 0.8, 0.3)),
    ),
    "count": (
        "Poisson(1 + ({a} > 0) + ({b} > 0))",
        lambda a, b, w, s: dist.Poisson(1 + (a > 0) + (b > 0)),
        lambda a, b, w, u: stats.poisson.ppf(u, 1 + (a > 0) + (b > 0)),
    ),
    "gamma": (
        "Gamma(2, 1 + abs({a}))",
        lambda a, b, w, s: dist.Gamma(2, 1 + abs(a)),
        lambda a, b, w, u: stats.gamma.ppf(u, 2) / (1 + abs(a)),
    ),
    "label": (
        f"Categorical({ROWS.tolist()}[{{a}} > 0])",
        lambda a, b, w, s: dist.Categorical(jnp.array(ROWS)[1 * (a > 0)]),
        lambda a, b, w, u: (u[:, None] > ROWS.cumsum(1)[1 * (a > 0)]).sum(1),
    ),
    "vector": (
        "Normal([{a}, {w} * {b}], 1)",
        lambda a, b, w, s: dist.Normal(jnp.stack([a, w * b]), 1),
        lambda a, b, w, u: np.stack([a, w * b], 1) + special.ndtri(u),
    ),
}
READINGS = {
    "label": ('({} == "b")', lambda x: 1 * (x == "b"), lambda x: 1 * (x == 1)),
    "vector": ("({} @ [1, -0.5])", lambda x: x @ jnp.array([1, -0.5]), lambda x: x @ [1, -0.5]),
    "series": ("{}[2]", lambda x: x, lambda x: x[:, 2]),
}
PLAIN = "{}", lambda x: x, lambda x: x


def three_ways(seed, kinds):
    rng, lines, noises = (
        np.random.default_rng(seed),
        ["latent N ~ Normal(0, 1)", "param scale = 0.5"],
        ["N ~ Uniform(0, 1)"],
    )
    python, plain, made = {"N": dist.Normal(0, 1)}, {"N": lambda values, u: special.ndtri(u)}, {"N": "normal"}
    for name, kind in ((f"X{at}", str(kind)) for at, kind in enumerate(rng.permutation(kinds))):
        parents, w = [str(each) for each in rng.choice([*made], 2)], round(rng.uniform(-1, 1), 2)
        (a, *read_a), (b, *read_b) = (READINGS.get(made[parent], PLAIN) for parent in parents)
        a, b, spelt = a.format(parents[0]), b.format(parents[1]), [p + "[2]" * (made[p] == "series") for p in parents]
        if kind == "series":
            lines += [f"{name}[0] = 1", f"{name}[t] ~ Normal({w} * {name}[t-1] + N + t, 1)"]
            step = lambda past, n, t, w=w: dist.Normal(w * past + n + t, 1)
            python |= {f"{name}[0]": 1, f"{name}[t]": scm.equation(step, parents=[f"{name}[t-1]", "N", "t"])}
            plain[name] = lambda values, u, w=w: recursion(values["N"], special.ndtri(u), w)
        else:
            text, law, quantile = KINDS[kind]
            lines += [f"{name} ~ {text.format(a=a, b=b, w=w)}", *[f"states {name} = {LABELS}"] * (kind == "label")]
            function = lambda x, y, s, law=law, w=w, f=read_a[0], g=read_b[0]: law(1.0 * f(x), 1.0 * g(y), w, s)
            python[name] = scm.equation(function, parents=[*spelt, "scale"])
            plain[name] = lambda v, u, q=quantile, w=w, f=read_a[1], g=read_b[1], p=parents: q(
                f(v[p[0]]), g(v[p[1]]), w, u
            )
        noises.append(f"{name}{'[t]' * (kind == 'series')} ~ Uniform({'zeros(2)' if kind == 'vector' else 0}, 1)")
        made[name] = kind
    rng.shuffle(lines)
    states = {name: LABELS for name, kind in made.items() if kind == "label"}
    python |= {"S": lambda N: N > -1}
    model = scm.Model(python, {"scale": 0.5}, ["N"], states, select=["S"], missing={"X0": lambda N: N > 1})
    return (
        "\n".join([*lines, "select S = N > -1", "missing X0 = N > 1"]),
        model,
        plain,
        scm.parse("\n".join(noises)),
        made,
    )


def recursion(level, noise, weight):
    values = np.ones_like(noise)
    for t in range(1, STEPS):
        values[:, t] = weight * values[:, t - 1] + level + t + noise[:, t]
    return values


@pytest.mark.parametrize("seed", [0, 1, *map(slow, range(2, 30))])
def test_text_python_a_saved_file_and_numpy_agree(seed, tmp_path):
    text, python, plain, noises, made = three_ways(seed, [*KINDS, "series", "normal", "coin"])
    fixed = next(name for name, kind in made.items() if kind == "coin") if seed % 2 else None
    uniforms, values = noises.sample(300, seed, steps=STEPS), {}
    for name, quantile in plain.items():
        values[name] = np.ones(300) if name == fixed else quantile(values, uniforms[name].values)
    values["X0"] = np.where(values["N"] > 1, np.nan, values["X0"].T).T
    models = [model.do({fixed: 1} if fixed else {}) for model in (scm.parse(text), python)]
    for at, model in enumerate(models[:2]):
        model.save(tmp_path / f"{at}.scm")
        models.append(scm.load(tmp_path / f"{at}.scm"))
    first, *others = (model.sample(300, seed, steps=STEPS) for model in models)
    assert first.keys() == plain.keys() - {"N"}
    for name, array in first.items():
        np.testing.assert_allclose(array, values[name][values["N"] > -1], rtol=1e-8, atol=1e-9, err_msg=text)
    for other in others:
        xr.testing.assert_allclose(other, first, rtol=1e-10)


@pytest.mark.parametrize("seed", [0, 1, *map(slow, range(2, 30))])
def test_exact_and_sampled_answers_agree(seed):
    is_finite = seed % 2
    text, _, _, _, made = three_ways(
        seed, ["coin", "label", "coin"] * 2 if is_finite else ["normal", "vector", "series"] * 2
    )
    model = scm.parse(text.replace("N ~ Normal(0, 1)", "N ~ DiscreteUniform(-1, 2)") if is_finite else text)
    rng = np.random.default_rng(seed)
    x, y, z = (READINGS.get(made[name], PLAIN)[0].format(name) for name in rng.permutation([*made])[:3])
    cause = next(name for name, kind in made.items() if kind in ("coin", "normal") and name != "N")
    imagined = READINGS.get(made["X5"], PLAIN)[0].format(f"X5{{{cause}=0}}")
    for query in f"E[{y} | {x} = 1]", f"Var[{y} + {z} | do({cause}=1)]", f"E[{imagined} | {z} = 1]":
        sampled, exact = (
            model.query(query, 10**6, seed, method=way, steps=None if is_finite else STEPS)
            for way in ("sample", "exact")
        )
        assert_near(sampled, exact.value)
