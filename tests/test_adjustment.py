import itertools
import json
import math

import numpy as np
import pytest
from helpers import assert_near
from scipy import special, stats
from typer.testing import CliRunner

import scm
from scm import cli


def test_a_finite_model_is_exact():
    result = scm.example("kidney_stones").check_adjustment(
        "treatment", "recovered", ["size"], contrast=("puncture", "open")
    )
    assert result.valid and result.positivity and all(each.exact for each in result.estimates.values())
    assert [each.value for each in result.estimates.values()] == pytest.approx(
        [0.0536712, 0.78 - 289 / 350, 0.0536712, 0], abs=1e-7
    )


def test_a_collider_in_a_linear_model_equals_the_regression():
    model = scm.parse(
        "latent U ~ Normal(0, 1); latent V ~ Normal(0, 1); Z = U + V + Normal(3, 1); X = U + Normal(0, 1); Y = X + 2 * V"
    )
    result = model.check_adjustment("X", "Y", "Z", contrast=(1, 3))
    slope = np.linalg.solve([[2, 1], [1, 3]], [2, 3])[0]
    assert not result.valid and "collider Z" in result.reason and result.bias.exact
    assert (result.adjusted.value, result.naive.value, result.bias.value) == pytest.approx(
        (2 * slope, 2, 2 * slope - 2)
    )


def test_m_bias_with_a_binary_treatment_equals_quadrature():
    u, z = np.linspace(-7, 7, 401)[:, None], np.linspace(-10, 10, 401)
    joint = stats.norm.pdf(u) * stats.norm.pdf(z, u, 1.25**0.5)
    means = [np.average(2 * (z - u) / 1.25, 0, joint * special.expit(sign * 2 * u)) for sign in (-1, 1)]
    result = scm.example("m_bias").check_adjustment("X", "Y", ["Z"], 20_000, seed=0)
    assert_near(result.bias, np.average(means[1] - means[0], weights=joint.sum(0)))
    assert abs(result.naive.value - 1) < 4.5 * result.naive.stderr and "Adjust for nothing" in str(result)


def test_a_mediator_hides_part_of_the_effect():
    result = scm.example("mediator").check_adjustment("X", "Y", ["M"], seed=0)
    assert "M is a mediator" in result.reason
    assert_near(result.bias, -3)


def test_no_regression_stands_in_for_a_nonlinear_model():
    model = scm.parse(
        "Z ~ Uniform(0, 2); W ~ Bernoulli(0.5); X = Z^2 + W + Laplace(0, 1); Y = X^2 * Z^3 + 2 * W + Gumbel(0, 1)"
    )
    good, missed = (model.check_adjustment("X", "Y", z, 30_000, seed=0, contrast=(0, 0.5)) for z in (["Z", "W"], ["Z"]))
    assert good.valid and not missed.valid and "X <- W -> Y" in missed.reason
    assert_near(good.adjusted, 0.5)
    z = np.linspace(0, 2, 20_001)
    shares = [special.expit(abs(x - z**2) - abs(x - z**2 - 1)).mean() for x in (0, 0.5)]
    assert_near(missed.bias, 2 * (shares[1] - shares[0]))


@pytest.mark.parametrize(
    ("text", "where"),
    [
        ("Z ~ Bernoulli(1e-6); X ~ Bernoulli(1 if Z else 0.5)", "X=0 is never seen where Z=1"),
        ("Z ~ Normal(0, 1); X ~ Bernoulli(0.5 if Z < 2 else 0)", "X=1 is never seen where Z=2."),
        ("Z ~ Normal(0, 1); X ~ Uniform(Z - 2, Z + 2)", "is never seen where Z="),
        ("Z ~ Normal(0, 1); X = 2 * Z", "X=1 is never seen where Z=0"),
        ("Z ~ Normal(0, 1); X = 2 + Bernoulli(logits=Z)", "X=0 is impossible"),
    ],
)
def test_a_failure_of_positivity_is_reported(text, where):
    result = scm.parse(text + "; Y = X + Z + Normal(0, 1)").check_adjustment("X", "Y", ["Z"], 5000, seed=0)
    assert result.valid and not result.positivity and not result and where in result.reason
    assert (
        math.isnan(result.adjusted.value) and math.isnan(result.bias.value) and result.truth.value == pytest.approx(1)
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_graph_calls_a_set_valid_just_when_it_has_no_bias(seed):
    random, lines = np.random.default_rng(seed), []
    for i in range(6):
        terms = "".join(
            f" + {random.uniform(0.5, 1.5)} * V{j}" for j in range(i) if random.random() < 0.45 or (j, i) == (2, 4)
        )
        lines.append(f"V{i} = Normal(0, 1){terms}")
    model = scm.parse("\n".join(lines))
    for size in range(5):
        for z in itertools.combinations(["V0", "V1", "V3", "V5"], size):
            result = model.check_adjustment("V2", "V4", z)
            assert result.valid == (abs(result.bias.value) < 1e-9), (model, z)


def test_labels_must_be_named():
    stones = scm.example("kidney_stones")
    with pytest.raises(scm.SCMError, match="contrast="):
        stones.check_adjustment("treatment", "recovered", ["size"])
    with pytest.raises(scm.SCMError, match="level="):
        stones.check_adjustment("size", "treatment", contrast=("small", "large"))
    result = stones.check_adjustment("size", "treatment", contrast=("small", "large"), level="open")
    assert result.truth.value == pytest.approx(263 / 343 - 87 / 357)


def test_the_command():
    arguments = ["adjust", "kidney_stones", "treatment", "recovered"]
    assert "{} is no valid adjustment set" in CliRunner().invoke(cli.app, arguments).stdout
    found = json.loads(
        CliRunner().invoke(cli.app, [*arguments, "size", "--contrast", "puncture", "open", "--json"]).stdout
    )
    assert found["valid"] and found["adjusted"]["value"] == pytest.approx(0.0536712, abs=1e-7)
    answer = CliRunner().invoke(cli.app, ["query", "kidney_stones", "E[recovered]", "--given", "treatment=open"])
    assert "0.78 (exact)" in answer.stdout
