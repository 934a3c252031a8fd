import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import assert_near, slow
from scipy import stats

import scm

BINARY = "X ~ Bernoulli(0.5); Y ~ Bernoulli(0.2 + 0.6 * X)"
SUM = "X ~ Normal(0, 1); U ~ Normal(0, 1); Y = X + U"
MEDIATORS = "X ~ Bernoulli(0.5); M1 = X; M2 = 2 * X; Y = X + M1 + M2"


@pytest.mark.parametrize(
    ("model", "text", "truth"),
    [
        (BINARY, "P(Y{X=1} = 1 | X=0, Y=0)", 0.75),  # sufficiency
        (BINARY, "P(Y{X=0} = 0 | X=1, Y=1)", 0.75),  # necessity
        (BINARY, "P(Y{X=1} = 1, Y{X=0} = 0)", 0.6),  # both
        (BINARY, "P(Y=1 | Y{X=0} = 1)", 1),
        (BINARY, "P(Y{X=1 - X} = 1 | do(X=1), Y=1)", 0.25),
        (SUM, "E[Y{X=0} | Y=2]", 1),
        (SUM, "Var[Y{X=0} | Y=2]", 0.5),
        (SUM, "E[Y | do(X=Y{X=1})]", 1),
        (MEDIATORS, "E[Y{X=1, M1=M1{X=0}, M2=M2{X=0}} - Y{X=0}]", 1),
        (MEDIATORS, "E[Y{X=0, M1=M1{X=1}, M2=M2{X=1}} - Y{X=0}]", 3),
        # The inner world keeps the natural Z, though the outer one sets it.
        ("Z ~ Normal(1, 1); X ~ Bernoulli(0.5); M = Z + X; Y = M + 10 * Z", "E[Y{Z=0, M=M{X=0}}]", 1),
        (str(scm.example("firing_squad")), "P(death{A=0} = 1 | death=1)", 0.9375),
        (str(scm.example("kidney_stones")), 'P(treatment{size="large"} = "open" | treatment="open", size="small")', 1),
        slow(
            "X ~ Exponential(1); Y = sin(X) * Gamma(X, 1)",
            "E[Y{X=2} | X=1, Y=0.5]",
            np.sin(2) * stats.gamma(2).ppf(stats.expon.cdf(0.5 / np.sin(1))),
        ),
    ],
)
def test_known_values(model, text, truth):
    model = scm.parse(model)
    assert model.query(text, method="exact").value == pytest.approx(truth, abs=1e-9)
    assert_near(model.query(text, seed=0, method="sample"), truth)


def test_a_result_says_when_it_rests_on_the_coupling():
    binary = scm.parse(BINARY)
    assert "quantile rule for Y" in str(binary.query("P(Y{X=1} = 1 | X=0, Y=0)"))
    assert "quantile rule for Y" in binary.counterfactual({"Y": 0}, {"X": 1}).attrs["note"]
    assert not binary.query("E[Y{X=1} - Y{X=0}]").note and not binary.query("P(Y{X=1} = 1 | X=0)").note
    assert not scm.parse(SUM).query("E[Y{X=0} | Y=2]").note


MIXED = scm.parse("""
latent U ~ Normal(0, 1)
X ~ Bernoulli(logits=U)
K ~ Poisson(exp(X + U / 2))
G ~ Categorical({"a": 0.3, "b": 0.7} if K > 1 else {"a": 0.9, "b": 0.1})
Y = 0.1 * K + 0.7 * X + (G == "a") + Normal(U, 0.3)
""")


@pytest.mark.slow
def test_observing_a_value_and_then_setting_it_changes_nothing():
    evidence = {"X": 1, "K": 2, "G": "b", "Y": 3.2}
    data = MIXED.counterfactual(evidence, {"X": 1}, seed=0)
    assert dict(data.sizes) == {"draw": 1000} and data.G.attrs["states"] == ["a", "b"] and data.K.dtype.kind == "i"
    assert all((data[name] == value).all() for name, value in (evidence | {"G": 1}).items())
    assert MIXED.query("P(Y{X=1} = 3.2)", given=evidence, seed=0).value == 1
    table = MIXED.do(X=1).sample(50, seed=0)
    rebuilt = MIXED.counterfactual(table, {"X": 1}, n=2, seed=0)
    for name in table:
        np.testing.assert_allclose(rebuilt[name], table[name].values[:, None] + [0, 0], atol=1e-12)


ADDITIVE = scm.parse(
    "A ~ Laplace(0, 1); B = tanh(A) + Normal(0, 1); C = A * B + Uniform(-1, 1); D = exp(C / 9) * Exponential(2)"
)


@pytest.mark.parametrize(
    "form", [lambda data: data, scm.to_pandas, lambda data: {name: data[name].values for name in data}]
)
def test_whole_units_have_one_counterfactual_each(form):
    result = ADDITIVE.counterfactual(form(ADDITIVE.sample(5000, seed=4)), {"A": scm.sweep([0.5, 2])})
    assert dict(result.sizes) == {"do_A": 2, "unit": 5000, "draw": 1}
    twin = ADDITIVE.do(A=scm.sweep([0.5, 2])).sample(5000, seed=4)
    np.testing.assert_allclose(result.D.isel(draw=0), twin.D, rtol=1e-9)


def test_missing_cells_are_unobserved():
    table = pd.DataFrame({"X": [1.5, np.nan, None], "Y": [2, 2, pd.NA]}, index=["whole", "part", "none"])
    y = scm.parse(SUM).counterfactual(table, {"X": 0}, n=20_000, seed=0).Y
    assert y.dims == ("unit", "draw") and y.sel(unit="whole").values == pytest.approx(0.5)
    assert stats.kstest(y.sel(unit="part"), stats.norm(1, 0.5**0.5).cdf).pvalue > 1e-3
    assert stats.kstest(y.sel(unit="none"), stats.norm.cdf).pvalue > 1e-3
    xr.testing.assert_identical(
        *(scm.parse(SUM).counterfactual(row, {"X": 0}, seed=0) for row in (table.loc["part"], {"Y": 2}))
    )


def test_draws_on_a_published_network_match_the_exact_answer(reference_data):
    model = scm.load(reference_data / "bif" / "alarm.bif")
    evidence = {"BP": "LOW", "HR": "HIGH", "SAO2": "LOW", "PAP": "HIGH", "CVP": "LOW"}
    exact = model.query('P(BP{LVFAILURE="FALSE", TPR="NORMAL"})', given=evidence, method="exact").value.values
    draws = model.counterfactual(evidence, {"LVFAILURE": "FALSE", "TPR": "NORMAL"}, n=50_000, seed=0).BP.values
    assert stats.chisquare(np.bincount(draws, minlength=3)[exact > 0], 50_000 * exact[exact > 0]).pvalue > 1e-3


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"G": ["a", "c"]}, "in row 1: G has no label 'c'"),
        ({"G": [0, 1]}, "takes one of the labels"),
        ({"K": [1, -1]}, "in row 1 is impossible"),
        ({"Y": [1, np.inf]}, "row 1 is infinite"),
        ({"Y": ["1.5"]}, "is a number and has no labels"),
        ({"Y": [1, 2], "K": [1]}, "one length"),
        ({"y": [1]}, "Did you mean 'Y'"),
        ({"Y": []}, "no rows"),
        ([1, 2], "expected evidence"),
    ],
)
def test_mistakes(evidence, message):
    with pytest.raises(scm.SCMError, match=message):
        MIXED.counterfactual(evidence, {"X": 1}, n=2, variables="X")
