import matplotlib
import numpy as np
import pytest
from scipy import stats

import scm

matplotlib.use("agg")


def assert_field(data, field, truth):
    assert (abs(data[field] - truth) <= 4.5 * data[f"{field}_stderr"] + 1e-7).all() and (
        data[f"{field}_stderr"] < 0.01
    ).all()


def test_simpsons_paradox():
    result = scm.example("kidney_stones").compare("treatment", "recovered", seed=0)
    recovered = result.data.sel(recovered=1, treatment=["open", "puncture"])
    assert_field(recovered, "seen", [0.78, 289 / 350])
    assert_field(recovered, "done", [0.8325462, 0.778875])
    assert result.adjustment_sets == [{"size"}]
    for phrase in "higher where treatment=puncture is seen", "treatment <- size -> recovered", "Adjust for {size}":
        assert phrase in str(result)
    (axes,) = result.plot().axes
    np.testing.assert_allclose(axes.containers[1].lines[0].get_ydata().astype(float), recovered.done)


def test_means_and_the_three_verdicts():
    mediated = scm.example("mediator").compare("X", "Y", seed=0)
    assert_field(mediated.data, "seen", [0, 4])
    assert_field(mediated.data, "done", [0, 4])
    assert mediated.adjustment_sets == [set()] and "Adjust for nothing" in str(mediated)
    hidden = scm.example("front_door").compare("smoking", "cancer", seed=0)
    assert hidden.adjustment_sets == [] and "No set of observed" in str(hidden) and "Simpson" not in str(hidden)


def test_a_value_that_is_never_seen_is_still_done():
    result = scm.parse("X ~ Binomial(9, 0.3); Y = X + Normal(0, 1)").compare("X", "Y", seed=0, values=[1, 50])
    assert_field(result.data, "done", [1, 50])
    assert result.data.seen.isnull().values.tolist() == [False, True] and "too rarely seen" in str(result)


def test_a_continuous_treatment_gives_curves_and_distributions():
    model = scm.parse("Z ~ Normal(0, 1); X = Z + Normal(0, 1); Y = sin(X) + Z + Normal(0, 1)")
    result = model.compare("X", "Y", 200_000, seed=0, method="sample")
    data, x = result.data, result.data.X.values
    assert len(x) == 15 and abs(x[[0, -1]]) == pytest.approx(1.96 * 2**0.5, abs=0.1)
    assert_field(data, "seen", np.sin(x) + x / 2)
    assert_field(data, "done", np.sin(x))
    z = stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000)
    distance = np.abs(x[:, None] / 2 + z * (1.5**0.5 - 2**0.5)).mean(1)
    assert (abs(data.distance - distance) < 4 * data.distance_stderr).all() and data.distance_stderr.max() < 0.04
    np.testing.assert_allclose(data.seen_quantile.sel(share=0.9), np.sin(x) + x / 2 + 1.2816 * 1.5**0.5, atol=0.07)
    curves, *distributions = result.plot().axes
    np.testing.assert_allclose(curves.lines[0].get_ydata(), data.seen)
    assert len(distributions) == 2 and "Adjust for {Z}" in str(result)


def test_distances():
    stones = scm.example("kidney_stones").compare("treatment", "recovered").data
    np.testing.assert_allclose(stones.distance, [0.8325462 - 0.78, 289 / 350 - 0.778875], atol=1e-7)
    assert (scm.example("mediator").compare("X", "Y", seed=0).data.distance == 0).all()


def test_a_labelled_outcome_gives_its_distribution():
    result = scm.example("kidney_stones").compare("size", "treatment", seed=0)
    assert_field(result.data.sel(size="small"), "done", [87 / 357, 270 / 357])


@pytest.mark.parametrize(("x", "y", "message"), [("X", "X", "must differ"), ("X", "y", "Did you mean")])
def test_mistakes(x, y, message):
    with pytest.raises(scm.SCMError, match=message):
        scm.example("mediator").compare(x, y)


@pytest.mark.parametrize("outcome", ["Bernoulli(0.2 + 0.5 * {})", "Normal({}, 1)"])
def test_variables_may_be_named_like_the_fields(outcome):
    odd, usual = (
        scm.parse(f"{x} ~ Bernoulli(0.5); {y} ~ {outcome.format(x)}").compare(x, y, 1000, seed=0)
        for x, y in [("distance", "share"), ("X", "Y")]
    )
    np.testing.assert_allclose(odd.data.done.sel(distance_=1), usual.data.done.sel(X=1))
    assert "given distance " in repr(odd)
