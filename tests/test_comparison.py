import matplotlib
import numpy as np
import pytest

import scm

matplotlib.use("agg")


def assert_field(data, field, truth):
    assert (abs(data[field] - truth) <= 4.5 * data[f"{field}_stderr"]).all() and (data[f"{field}_stderr"] < 0.01).all()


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
    result = scm.parse("X ~ Poisson(1); Y = X + Normal(0, 1)").compare("X", "Y", seed=0, values=[1, 50])
    assert_field(result.data, "done", [1, 50])
    assert result.data.seen.isnull().values.tolist() == [False, True] and "too rarely seen" in str(result)


def test_a_labelled_outcome_gives_its_distribution():
    result = scm.example("kidney_stones").compare("size", "treatment", seed=0)
    assert_field(result.data.sel(size="small"), "done", [87 / 357, 270 / 357])


@pytest.mark.parametrize(
    ("x", "y", "message"), [("M", "Y", "discrete treatment"), ("X", "X", "must differ"), ("X", "y", "Did you mean")]
)
def test_mistakes(x, y, message):
    with pytest.raises(scm.SCMError, match=message):
        scm.example("mediator").compare(x, y)
