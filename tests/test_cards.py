"""The way in which cards run a table, against the CPU's. Where JAX has no card, the CPU stands in for one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from helpers import slow

import scm
from scm import devices
from scm.engine import cards, special

TEXT = """param b = 2
latent Z ~ Normal(0, 1); C ~ Categorical({"u": 0.2, "v": 0.8}); X ~ Bernoulli(logits=Z)
Y = 1e6 + b * X + sin(Z) + Laplace(0, 1 + (C == "u"))"""


@pytest.fixture
def both(monkeypatch):
    """The results of some work on a card and on the CPU."""
    monkeypatch.setattr(cards, "_SIZES", (512, 512, 512))  # many batches, and few kernels

    def run(work, text=TEXT):
        with monkeypatch.context() as patch, jax.default_device(jax.devices()[0]):
            patch.setattr(devices, "are_cards", lambda _: True)
            on_a_card = work(scm.parse(text))
        with jax.default_device(jax.devices("cpu")[0]):
            return on_a_card, work(scm.parse(text))

    return run


@pytest.mark.parametrize(
    "work",
    [
        lambda model: model.sample(1300, 0),
        lambda model: model.sample(1300, 0, chunks=333).compute(),
        lambda model: model.do(X=scm.sweep([0, 1])).sample(700, 0),
        lambda model: model.counterfactual({"Y": 1e6 + np.arange(3.0), "X": 1}, {"X": 0}, 200, 0),
        lambda model: scm.replicate(model, lambda d: jnp.mean(d["Y"]), 0, 600, 5, 0, batched=True).estimates,
        lambda model: scm.replicate(model, lambda d: jnp.mean(d["X"] * 1.0), 0, 30, 11, 0).estimates,
    ],
)
def test_draws_agree(both, work):
    found, wanted = both(work)
    xr.testing.assert_allclose(found, wanted, rtol=1e-13, atol=1e-12)
    assert found.dtypes == wanted.dtypes


def test_series_agree(both):
    text = "X[0] = 0; X[t] = 0.5 * X[t-1] + Normal(0, 1)"
    xr.testing.assert_allclose(*both(lambda model: model.sample(200, 0, steps=650), text), atol=1e-12)


@pytest.mark.parametrize("text", ["Var[Y | Z > 1] / E[X]", slow("P(X=1 | Z > 2.5) - E[Y]")])
def test_sums_on_a_card_give_the_same_estimates(both, text):
    found, wanted = both(lambda model: model.with_params(b=scm.sweep([1, 2])).query(text, 20_001, 0, method="sample"))
    np.testing.assert_allclose([found.value, found.stderr], [wanted.value, wanted.stderr], rtol=1e-7)


def test_a_fault_is_explained_alike_and_only_where_it_was_asked_for(both):
    def work(model):
        with pytest.raises(scm.SCMError, match="in W: sqrt") as error:
            model.sample(5000, 0)
        draw = int(str(error.value).split("draw ")[1].split(",")[0])
        return draw, model.sample(draw, 0).W.size

    found, wanted = both(work, "Z ~ Normal(0, 1); W = sqrt(3 + Z)")
    assert found == wanted and wanted[0] % 512


def test_the_sampler_and_its_gradient_agree(both):
    def work(model):
        sampler, key = model.sampler(33), jax.random.key(0)
        slope = jax.grad(lambda a: sampler(key, {"a": a})[0]["W"].sum())(1.5)
        return *jax.tree.leaves(sampler(key)), slope, sampler(key, {"a": -1.0})[1]

    with jax.enable_x64(True):
        found, wanted = both(work, "param a = 1; V ~ Normal(zeros(2), a); W = V[0] * V[1]")
    for first, second in zip(found, wanted):
        np.testing.assert_allclose(first, second, rtol=1e-12)
    assert not wanted[-1]


def test_whole_quotients_are_whole_in_float32(both):
    text = "K ~ DiscreteUniform(1, 999); J ~ DiscreteUniform(1, 999); P = K * J; Q = P / J; R = sqrt(K * K)"
    found, _ = both(lambda model: model.sample(2000, 0, dtype="float32"), text)
    np.testing.assert_array_equal([found.Q, found.R], [found.K, found.K])
    a, b = np.float32([123, 1, 1]), np.float32([41, 3, 0])
    off = np.float32([np.nextafter(np.float32(3), 0), 1 / 3, np.inf])
    np.testing.assert_array_equal(special.snapped(off, a, b), [3, *off[1:]])


def test_only_much_work_that_stays_there_goes_to_a_card_unasked(monkeypatch):
    card, cpu = type("Card", (), {"platform": "gpu"}), jax.devices("cpu")[0]
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: [cpu if backend == "cpu" else card])
    with jax.default_device(None):
        assert [devices.current(work) for work in (0, 1e4, 1e10)] == [(cpu,), (cpu,), (card,)]
        with devices.using("cpu"):
            assert devices.current(1e10) == (cpu,)
        with devices.using("gpu"):
            assert devices.current() == (card,)
