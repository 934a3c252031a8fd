"""Promise 1: noise is addressed, not consumed."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import xarray as xr
from numpyro import distributions as dist
from scipy import stats

import scm
from scm.arguments import stream_key
from scm.engine import noise, runner
from scm.engine.stores import Store

LINES = ["Z ~ Normal(0, 1)", "X ~ Bernoulli(logits=Z)", "K ~ Poisson(2 + X)", "Y = 2 * X + Z + Laplace(0, 1)"]
MODEL = scm.parse("\n".join(LINES))

# Random123's known answers for philox4x32 with 10 rounds: counter, key, result.
KNOWN = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


def plain_philox(counter, key):
    a, b, c, d = counter
    for i in range(10):
        first, second = (key[0] + i * 0x9E3779B9) % 2**32, (key[1] + i * 0xBB67AE85) % 2**32
        (high_a, low_a), (high_c, low_c) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = high_c ^ b ^ first, low_c, high_a ^ d ^ second, low_a
    return [a, b, c, d]


def documented_uniform(seed, name, draw):
    """The recipe of docs/methods.md, in Python's integers."""
    import hashlib
    import json

    address = int.from_bytes(hashlib.blake2b(json.dumps([name, "0"]).encode(), digest_size=8).digest(), "big")
    counter = [*divmod(draw // 2, 2**32)[::-1], *divmod(address, 2**32)[::-1]]
    high, low = plain_philox(counter, divmod(seed, 2**32))[2 * (draw % 2) :][:2]
    return (high * 2**32 + low + 0.5) / 2**64


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(("counter", "key", "result"), KNOWN)
def test_philox_known_answers(counter, key, result, x64):
    assert plain_philox(counter, key) == result
    with jax.enable_x64(x64):
        assert [int(word) for word in noise.philox(np.uint32(counter), np.uint32(key))] == result


def test_noise_follows_the_documented_recipe():
    seed, model = 2**40 + 7, scm.parse("U ~ Uniform(0, 1)")
    values = model.sample(600_000, seed=seed).U.values
    for draw in 0, 1, 1023, 1024, 299_999, 599_998:
        assert values[draw] == pytest.approx(documented_uniform(seed, "U", draw), abs=1e-15)


def test_draws_beyond_the_low_word_of_the_counter():
    plan = runner.Plan(scm.parse("U ~ Uniform(0, 1)")._first, ["U"], np.dtype("float64"))
    found, start = np.empty((1, 3000)), 2**33 - 1500
    plan.stream(stream_key(5), start, start + 3000, lambda: Store([found], start))
    np.testing.assert_allclose(found[0, ::100], [documented_uniform(5, "U", start + i) for i in range(0, 3000, 100)])


@pytest.mark.parametrize("n", [0, 1, 99, 1024, 1025, 70_001])
def test_a_small_sample_starts_a_large_one(n):
    xr.testing.assert_identical(MODEL.sample(n, seed=1), MODEL.sample(300_000, seed=1).isel(draw=slice(n)))


def test_line_order_and_other_variables_change_nothing():
    other = scm.parse("\n".join(["W ~ Normal(Y, 1)", *reversed(LINES)]))
    xr.testing.assert_allclose(MODEL.sample(2000, seed=1), other.sample(2000, seed=1).drop_vars("W"), rtol=1e-13)
    xr.testing.assert_allclose(MODEL.sample(2000, seed=1, variables=["Y"]).Y, MODEL.sample(2000, seed=1).Y, rtol=1e-13)


@pytest.mark.parametrize("cores", [1, 3, 7])
def test_threads_change_nothing(monkeypatch, cores):
    expected, estimate = MODEL.sample(500_000, seed=1), MODEL.query("Var[Y | Z > 2]", seed=1)
    monkeypatch.setattr(runner.limits, "cores", lambda: cores)
    xr.testing.assert_identical(MODEL.sample(500_000, seed=1), expected)
    again = MODEL.query("Var[Y | Z > 2]", seed=1)
    assert (again.value, again.stderr) == pytest.approx((estimate.value, estimate.stderr), rel=1e-9)


def test_users_may_sample_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        samples = list(pool.map(lambda seed: MODEL.sample(50_000, seed=seed), range(8)))
    for seed, sample in enumerate(samples):
        xr.testing.assert_identical(sample, MODEL.sample(50_000, seed=seed))


def test_another_process_draws_the_same():
    code = "import scm; print(scm.parse('X ~ Normal(0, 1)').sample(1, seed=4).X.item())"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert float(printed) == scm.parse("X ~ Normal(0, 1)").sample(1, seed=4).X.item()


def test_seeds_streams_names_and_terms_are_independent():
    n, model = 200_000, scm.parse("A ~ Normal(0, 1); B ~ Normal(0, 1); C = Normal(0, 1) - Normal(0, 1)")
    runs = [model.sample(n, seed=seed, stream=s) for seed, s in [(0, 0), (1, 0), (2**32 + 1, 0), (0, 1), (1, 1)]]
    columns = np.array([run[name] for run in runs for name in "ABC"] + [np.roll(runs[0].A, 1)])
    assert np.abs(np.corrcoef(columns) - np.eye(len(columns))).max() < 4.5 / n**0.5
    assert stats.kstest(runs[0].C, stats.norm(0, 2**0.5).cdf).pvalue > 1e-3


def test_a_fresh_seed_is_recorded():
    first, second = MODEL.sample(50), MODEL.sample(50)
    assert not first.equals(second)
    xr.testing.assert_identical(MODEL.sample(50, seed=first.attrs["seed"]), first)


def test_a_submodel_shares_noise_and_an_intervention_brings_its_own():
    n, coin = 100_000, scm.parse("X ~ Bernoulli(0.5)")
    natural, treated = MODEL.sample(n, seed=0), MODEL.do(X=1).sample(n, seed=0)
    np.testing.assert_allclose(treated.Y - natural.Y, 2 * (1 - natural.X), atol=1e-12)
    randomised = coin.do(X=dist.Bernoulli(0.5)).sample(n, seed=0).X
    assert abs(np.corrcoef(randomised, coin.sample(n, seed=0).X)[0, 1]) < 4.5 / n**0.5


def test_float32_draws_the_same_units():
    single, double = MODEL.sample(20_000, seed=2, dtype="float32"), MODEL.sample(20_000, seed=2)
    assert (single.Y.dtype, double.Y.dtype, single.X.dtype, single.K.dtype) == ("f4", "f8", "i4", "i8")
    xr.testing.assert_allclose(single, double, atol=2e-5)


def test_the_callers_settings_are_left_alone_and_do_not_matter():
    text = "A ~ Gamma(2, 1); B = sinh(A) * Bernoulli(0.3) + atan(Poisson(A))"
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.debug_nans(True):
        strict = scm.parse(text).sample(100, seed=0)
    xr.testing.assert_identical(strict, scm.parse(text).sample(100, seed=0))
    assert jax.numpy.zeros(1).dtype == np.float32
