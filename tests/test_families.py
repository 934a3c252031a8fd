"""Every family against SciPy, draw by draw, out to the farthest noise there is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import scm
from scm.engine import noise, tabulation
from scm.equations.families import FAMILIES

inf = np.inf

CONTINUOUS = {
    "Normal": (stats.norm, [(0, 1), (-3, 0.01)]),
    "LogNormal": (lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc)), [(0, 1), (2, 3)]),
    "HalfNormal": (lambda scale: stats.halfnorm(0, scale), [(1,), (2.5,)]),
    "TruncatedNormal": (
        lambda loc, scale, low, high: stats.truncnorm((low - loc) / scale, (high - loc) / scale, loc, scale),
        [(0, 1, -1, 2), (1, 2, 0.5, inf), (0, 1, -inf, -7), (0, 1, 8.5, 9.5), (0, 1, 40, inf), (5, 0.01, -3, -2)],
    ),
    "Uniform": (lambda low, high: stats.uniform(low, high - low), [(0, 1), (-2, 5)]),
    "Exponential": (lambda rate: stats.expon(0, 1 / rate), [(1,), (0.02,)]),
    "Laplace": (stats.laplace, [(0, 1), (3, 0.5)]),
    "Logistic": (stats.logistic, [(0, 1), (3, 0.5)]),
    "Gumbel": (stats.gumbel_r, [(0, 1), (3, 0.5)]),
    "Cauchy": (stats.cauchy, [(0, 1), (3, 0.5)]),
    "Weibull": (lambda scale, shape: stats.weibull_min(shape, 0, scale), [(1, 1.5), (3, 0.4)]),
    "Pareto": (lambda scale, alpha: stats.pareto(alpha, 0, scale), [(1, 3), (2.5, 0.7)]),
    "Gamma": (
        lambda shape, rate: stats.gamma(shape, 0, 1 / rate),
        [(0.001, 1), (0.03, 1), (0.15, 2), (0.5, 1), (1, 1), (2.5, 3), (30, 1), (1234.5, 0.1), (1e5, 1)],
    ),
    "Chi2": (stats.chi2, [(1,), (7,)]),
    "Beta": (
        stats.beta,
        [(0.01, 0.02), (0.1, 0.1), (0.5, 0.5), (1, 1), (2, 5), (0.05, 30), (40, 0.3), (0.21, 3), (300, 700), (2, 1e5)],
    ),
    "StudentT": (stats.t, [(0.3, 0, 1), (1, 0, 1), (3, 1, 2), (30, 0, 1), (1e5, 0, 1)]),
}
DISCRETE = {
    "Bernoulli": (stats.bernoulli, [(0,), (1e-12,), (0.3,), (0.999999,), (1,)]),
    "BernoulliLogits": (lambda logits: stats.bernoulli(special.expit(logits)), [(-30,), (0.4,), (3,), (inf,), (-inf,)]),
    "DiscreteUniform": (lambda low, high: stats.randint(low, high + 1), [(0, 1), (-3, 7), (4, 4), (1, 1000003)]),
    "Binomial": (
        stats.binom,
        [(0, 0.3), (1, 0.3), (7, 0), (7, 1), (10, 0.3), (60, 0.97), (200, 0.4), (5000, 0.52), (1e9, 1e-8), (1e7, 0.3)],
    ),
    "BinomialLogits": (lambda n, logits: stats.binom(n, special.expit(logits)), [(10, -1), (300, 2)]),
    "Poisson": (stats.poisson, [(0,), (1e-10,), (0.3,), (5,), (35,), (120,), (800,), (31234.5,), (4e5,)]),
    "Geometric": (lambda p: stats.geom(p, -1), [(1,), (0.3,), (1e-4,)]),
    "GeometricLogits": (lambda logits: stats.geom(special.expit(logits), -1), [(0.3,), (-4,)]),
    "NegativeBinomial2": (
        lambda mean, size: stats.nbinom(size, size / (size + mean)),
        [(3, 2), (0.1, 0.05), (50, 0.3), (1000, 0.1), (400, 20), (20, 1e4), (1e5, 3)],
    ),
}

_TAILS = np.concatenate([2.0 ** -np.linspace(65, 3, 125) * 1.013, np.random.default_rng(0).uniform(0, 0.5, 300)])
NOISE = np.concatenate([_TAILS, -_TAILS])


def call(key, args, depends_on_parent):
    # ZERO is a variable, so the engine cannot know the arguments beforehand.
    shown = (f"{name}={value}{' + ZERO' * depends_on_parent}" for name, value in zip(FAMILIES[key].defaults, args))
    return f"{FAMILIES[key].name}({', '.join(shown)})"


def quantiles(monkeypatch, calls, x64=True):
    """Each call's values at NOISE, through the whole engine."""
    for source in "uniforms", "uniforms_at":
        monkeypatch.setattr(noise, source, lambda *args: jnp.asarray(NOISE, args[-1]))
    model = scm.parse("latent ZERO = 0.0\n" + "\n".join(f"X{i} ~ {text}" for i, text in enumerate(calls)))
    with jax.enable_x64(x64):
        values, ok = model.sampler(len(NOISE))(jax.random.key(0))
    assert ok, [text for text, value in zip(calls, values.values()) if not np.isfinite(value).all()]
    return [np.asarray(value) for value in values.values()]


def tail_mass(reference, x):
    return np.where(NOISE > 0, reference.cdf(x), reference.sf(x))


def assert_brackets(reference, low, high, slack, context):
    """The noise's tail mass lies between the masses at `low` and at `high`."""
    ends, wanted = np.sort([tail_mass(reference, low), tail_mass(reference, high)], axis=0), np.abs(NOISE)
    is_right = (ends[0] <= wanted * (1 + slack)) & (wanted * (1 - slack) <= ends[1])
    assert is_right.all(), (context, NOISE[~is_right][:4], high[~is_right][:4], ends[:, ~is_right][:, :4])


def test_every_family_is_covered():
    assert {*CONTINUOUS, *DISCRETE, "Categorical", "CategoricalLogits"} == set(FAMILIES)


@pytest.mark.parametrize("key", CONTINUOUS)
def test_continuous_quantiles(monkeypatch, key):
    reference, cases = CONTINUOUS[key]
    runs = [(args, depends) for args in cases for depends in (False, True)]
    for (args, depends), x in zip(runs, quantiles(monkeypatch, [call(key, *run) for run in runs])):
        has_offset = key in ("TruncatedNormal", "Uniform", "Beta", "Pareto")
        rounding = 1e-14 * np.abs(x) * (1 + 9 * has_offset) + 1e-300 + 1e-14 * (key == "TruncatedNormal")
        assert_brackets(
            reference(*args), x - rounding, x + rounding, 1e-7 if args == (0.001, 1) else 1e-9, (args, depends)
        )


@pytest.mark.filterwarnings("ignore:divide by zero")  # SciPy's, for Geometric(1)
@pytest.mark.parametrize("key", DISCRETE)
def test_discrete_quantiles(monkeypatch, key):
    reference, cases = DISCRETE[key]
    runs = [(args, depends) for args in cases for depends in (False, True)]
    for (args, depends), k in zip(runs, quantiles(monkeypatch, [call(key, *run) for run in runs])):
        assert k.dtype.kind == "i"
        assert_brackets(reference(*args), k - 1, k, 1e-7, (args, depends))
        assert ((reference(*args).support()[0] <= k) & (k <= reference(*args).support()[1])).all()


@pytest.mark.parametrize("size", [1, 2, 3, 4, 7, 9, 40])
def test_categorical_quantiles(monkeypatch, size):
    probs = np.random.default_rng(size).dirichlet(np.ones(size))
    if size > 3:
        probs[[0, 2, -1]] = 0, 0, 1e-15
    probs /= probs.sum()
    with np.errstate(divide="ignore"):
        logits = np.log(probs) + 500
    calls = [
        f"Categorical({probs.tolist()})",
        f"Categorical([{', '.join(f'{p} + ZERO' for p in probs)}])",
        f"Categorical(logits=[{', '.join(f'{x} + ZERO' for x in logits)}])",
    ]
    from_below, from_above = np.searchsorted(probs.cumsum(), NOISE), np.searchsorted(probs[::-1].cumsum(), -NOISE)
    for k in quantiles(monkeypatch, calls):
        np.testing.assert_array_equal(k, np.where(NOISE > 0, from_below, size - 1 - from_above))


@pytest.mark.parametrize(
    "key", ["Normal", "Exponential", "TruncatedNormal", "Gamma", "StudentT", "Poisson", "Bernoulli"]
)
def test_single_precision_keeps_the_tails(monkeypatch, key):
    reference, cases = (CONTINUOUS | DISCRETE)[key]
    args = {"Gamma": (2.5, 3), "StudentT": (5, 0, 1), "Poisson": (35,), "Bernoulli": (1e-12,)}.get(key, cases[0])
    for x in quantiles(monkeypatch, [call(key, args, False), call(key, args, True)], x64=False):
        assert x.itemsize == 4
        x = x.astype(float)
        low, high = (x - 1, x) if key in DISCRETE else (x - 3e-6 * (1 + abs(x)), x + 3e-6 * (1 + abs(x)))
        assert_brackets(reference(*args), low, high, 3e-4, args)


def test_huge_shape_against_the_cornish_fisher_series(monkeypatch):
    """SciPy's own error passes ours here. Far out, a Gamma is normal with corrections that are known."""
    shape = 1e10
    (x,) = quantiles(monkeypatch, [f"Gamma({shape} + ZERO)"])
    z = np.sign(NOISE) * special.ndtri(np.abs(NOISE))
    expected = z + (z**2 - 1) / (3 * shape**0.5) + (z**3 - 7 * z) / (36 * shape)
    np.testing.assert_allclose((x - shape) / shape**0.5, expected, atol=1e-9)


def test_usual_fixed_arguments_are_tabulated():
    assert all(tabulation.curve(a, b) is not None for a, b in [(0.5, 1e25), (2, 1e25), (2, 5), (0.5, 0.5), (1.5, 1.5)])
    assert tabulation.counts("Poisson", 5.0) and tabulation.counts("NegativeBinomial2", 5.0, 2.0)


@pytest.mark.slow
def test_random_shapes_of_each_unit():
    """Shapes that differ by orders of magnitude within a block, against the same noise seen as a uniform."""
    shapes = "A = exp(Normal(0.5, 2)); B = exp(Normal(0.5, 2)); N = floor(50 * A); P ~ Uniform(0, 1)\n"
    calls = {"G": "Gamma(A)", "E": "Beta(A, B)", "T": "StudentT(A + 0.2)", "O": "Poisson(20 * A)"}
    calls |= {"I": "Binomial(N, P)", "V": "NegativeBinomial2(10 * A, B)"}
    x = scm.parse(shapes + "\n".join(f"{name} ~ {text}" for name, text in calls.items())).sample(30_000, seed=0)
    u = scm.parse("\n".join(f"{name} ~ Uniform(0, 1)" for name in calls)).sample(30_000, seed=0)
    a, b = x.A.values, x.B.values
    for name, reference in {"G": stats.gamma(a), "E": stats.beta(a, b), "T": stats.t(a + 0.2)}.items():
        rounding = 1e-13 * abs(x[name]) + 1e-300
        assert (reference.cdf(x[name] - rounding) <= u[name] + 1e-10).all(), name
        assert (reference.cdf(x[name] + rounding) >= u[name] - 1e-10).all(), name
    counts = {"O": stats.poisson(20 * a), "I": stats.binom(x.N, x.P), "V": stats.nbinom(b, b / (b + 10 * a))}
    for name, reference in counts.items():
        assert ((reference.cdf(x[name] - 1) < u[name]) & (u[name] <= reference.cdf(x[name]))).all(), name
