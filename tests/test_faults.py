"""Promise 4: what goes wrong in a draw is reported, and what is not used never is."""

import _thread
import functools
import re
import signal
import threading

import jax
import numpy as np
import pytest

import scm

Z = "Z ~ Normal(0, 1)\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("X ~ Normal(0, -1)", "line 2: in X: Normal's scale must be finite and at least 0, but got -1"),
        ("X ~ Normal(0, Z)", r"in X: Normal's scale .* but got -[\d.]+ \(in draw \d+, where Z=-"),
        ("X ~ Bernoulli(0.5 + Z)", r"Bernoulli's probs must be in \[0, 1\]"),
        ("X ~ Bernoulli(1.5)", "but got 1.5"),
        ("X ~ Gamma(Z, 1)", "concentration must be above 0"),
        ("X ~ Gamma(2, Z)", "rate must be finite and above 0"),
        ("X ~ Poisson(-2)", "rate must be from 0"),
        ("X ~ Binomial(2.5, 0.5)", "total_count must be a whole number, but got 2.5"),
        ("X ~ Uniform(1, Z)", "low and high must be in order"),
        ("X ~ Categorical([0.5, abs(Z)])", "sum to 1"),
        ("param p = 0.6\nX ~ Categorical([p, p])", "line 3.*sum to 1, but got 0.6, 0.6"),
        ("X = log(Z)", r"in X: log\(-[\d.]+\) is not a number"),
        ("X = sqrt(Z) > 1", r"sqrt\(-"),
        ("X = 1 if sqrt(Z) > 1 else 0", r"sqrt\(-"),
        ("X = max(log(Z), 0)", r"log\(-"),
        ("X = 0 * log(Z)", r"log\(-"),
        ("X = exp(1000 * Z)", r"exp\([\d.]+\) overflows float64"),
        ("X = exp(800 + Z) > exp(900 + Z)", "overflows"),
        ("X = 1 / floor(Z)", "1 / 0 "),
        ("K ~ Poisson(1)\nX = [1, 2][K]", r"index is \d, but expected whole numbers from 0 to 1"),
        ("K ~ Poisson(1)\nX ~ Categorical([[0.5, 0.5], [0.1, 0.9]][K])", "in X.*index is"),
        ("K ~ Poisson(1e6)\nX = K * K * K", "in X: overflow"),
        ('states X = ["a", "b"]\nX ~ Poisson(1)', "position of one of its 2 labels"),
        ('states X = ["1", "2"]\nX ~ Poisson(1)', "expected one of its labels: 1, 2"),
        ("latent U = exp(1000 * Z)\nX = tanh(U)", "line 2: in U"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_name_their_cause(text, message):
    with pytest.raises(scm.SCMError) as raised:
        scm.parse(Z + text).sample(1000, seed=0)
    assert re.search(message, str(raised.value)), str(raised.value)


def test_a_branch_not_taken_never_raises():
    lines = [
        "log(Z) if Z > 0 else 0",
        "Normal(0, Z) if Z > 0 else Gamma(-Z, 1)",
        "Z > 0 and log(Z) > 0",
        "Z < 0 or sqrt(Z) > 1",
    ]
    lines += ["Bernoulli(2) if Z > 99 else 0", "[0, sqrt(Z)][Z > 0]", "1 / (1 + exp(-1000 * Z))"]
    data = scm.parse(Z + "\n".join(f"X{i} = {line}" for i, line in enumerate(lines))).sample(2000, seed=0)
    np.testing.assert_array_equal(data.X2, data.Z > 1)
    np.testing.assert_allclose(data.X5**2, np.maximum(data.Z, 0))


def test_only_what_the_answer_needs_is_checked():
    model = scm.parse(Z + "Bad = log(Z)\nY = Bad + 1")
    assert list(model.sample(100, variables=["Z"])) == ["Z"]
    assert model.query("E[Y | do(Bad=1)]").value == 2
    with pytest.raises(scm.SCMError, match="in Bad"):
        model.query("E[Y]")


def test_only_the_draws_asked_for_are_checked():
    z = scm.parse(Z).sample(1000, seed=0).Z.values
    first_fault, model = int(np.argmax(z < -2)), scm.parse(Z + "X = sqrt(Z + 2)")
    assert first_fault > 0 and model.sample(first_fault, seed=0).sizes["draw"] == first_fault
    with pytest.raises(scm.SCMError, match=f"in draw {first_fault},"):
        model.sample(first_fault + 1, seed=0)


def test_a_rare_fault_on_another_thread_is_found():
    z = scm.parse(Z).sample(2 * 10**6, seed=1).Z.values
    late = 10**6 + 5000 + int(z[10**6 + 5000 :].argmin())
    with pytest.raises(scm.SCMError, match=f"in draw {late},"):
        scm.parse(f"{Z}X = 1 / (Z - {float(z[late])!r})").sample(2 * 10**6, seed=1)


def test_float32_reports_what_it_cannot_hold():
    for text in "X = exp(100 + Z)", "X ~ Poisson(1e8)":
        with pytest.raises(scm.SCMError, match="float32"):
            scm.parse(Z + text).sample(10, dtype="float32")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 10**13}, "GB of memory.*query"),
        ({"n": 10**400}, "n must be a whole number"),
        ({"n": 1, "seed": jax.random.key(0)}, "seed must be"),
        ({"n": -1}, "n must be a whole number"),
        ({"n": 2.5}, "n must be a whole number"),
        ({"n": "10"}, "n must be a whole number"),
        ({"n": float("nan")}, "n must be a whole number"),
        ({"n": 1, "seed": -1}, "seed must be"),
        ({"n": 1, "seed": 1.5}, "seed must be"),
        ({"n": 1, "dtype": "int8"}, "dtype must be"),
        ({"n": 1, "variables": ["z"]}, "Did you mean 'Z'"),
        ({"n": 1, "variables": []}, "no variable to draw"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(scm.SCMError, match=message):
        scm.parse(Z).sample(**options)


def test_an_interrupt_stops_every_thread(request):
    # A process that a shell starts in the background ignores interrupts.
    request.addfinalizer(functools.partial(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT)))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    model = scm.parse(Z)
    model.query("E[Z]", 1000, method="sample")
    before = threading.active_count()
    timer = threading.Timer(0.5, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.query("E[Z]", 3 * 10**10, method="sample")
    timer.join()
    assert threading.active_count() == before
