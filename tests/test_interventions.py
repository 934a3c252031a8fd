import pickle

import numpy as np
import pytest
import xarray as xr
from helpers import assert_near, assert_same_draws
from numpyro import distributions as dist

import scm

# Z -> X -> Y <- Z
MODEL = scm.parse("param effect = 2\nZ ~ Normal(0, 1)\nX = Z + Normal(0, 1)\nY = effect * X + Z + Normal(0, 0.5)")
STONES = scm.example("kidney_stones")


def drawn(model, n=300):
    return model.sample(n, seed=0)


def test_do_replaces_the_equation_and_its_edges():
    before, after = drawn(MODEL), drawn(MODEL.do(X=1))
    assert (after.X == 1).all() and after.X.dtype == before.X.dtype
    np.testing.assert_allclose(after.Y, before.Y + 2 * (1 - before.X), atol=1e-12)
    assert set(MODEL.do(X=1).graph.edges) == {("X", "-->", "Y"), ("Z", "-->", "Y")}
    assert len(MODEL.graph.edges) == 3


def test_do_reaches_through_deterministic_variables():
    model = scm.parse("A ~ Normal(0, 1); B = A + 1; C = 2 * B")
    assert model.do(A=4).sample(3, variables=["C"]).C.values.tolist() == [10] * 3


def test_labels_and_odd_names():
    assert set(scm.to_pandas(drawn(STONES.do(treatment="puncture"))).treatment) == {"puncture"}
    model = scm.parse('`blood pressure` ~ Normal(0, 1); self = 1; dose ~ Categorical({"5": 0.5, "0": 0.5})')
    frame = scm.to_pandas(drawn(model.do({"blood pressure": 120}, self=2, dose=0), 1))
    assert frame.iloc[0].tolist() == [120, 2, "0"]


def test_policies_and_natural_values():
    before = drawn(MODEL)
    np.testing.assert_array_equal(drawn(MODEL.do(X=lambda Z: Z > 0)).X, before.Z > 0)
    np.testing.assert_allclose(drawn(MODEL.do(X=lambda X: X * X)).X, before.X**2)
    assert_same_draws(MODEL.do(X=lambda X, effect: X * effect), MODEL.do("X = X * effect"))
    assert_same_draws(STONES.do(treatment=lambda treatment: treatment), STONES)
    by_size = STONES.do('treatment = "open" if size == "large" else treatment')
    natural, frame = scm.to_pandas(drawn(STONES)), scm.to_pandas(drawn(by_size))
    assert (frame.treatment == natural.treatment.where(natural["size"] == "small", "open")).all()


def test_shift_keeps_the_noise_and_interventions_stack():
    before, after = drawn(MODEL), drawn(MODEL.do(X=scm.shift(1.5)).do(X=scm.shift(-0.5), Y=scm.shift(10)))
    np.testing.assert_allclose([after.X - before.X, after.Y - before.Y - 11], 1)
    assert MODEL.do(X=1).do(X=3) == MODEL.do(X=3)
    assert MODEL.do(X=1, Z=2) == MODEL.do(Z=2).do(X=1)


def test_each_stacked_noise_is_independent():
    noisier = scm.equation(lambda X, eps: X + eps, eps=dist.Normal(0, 1))
    assert_near(MODEL.do(X=noisier).do(X=noisier).query("Var[X]", seed=0), 4)


def test_several_at_once_may_turn_an_edge_round():
    assert ("X", "-->", "Z") in MODEL.do(X=1, Z=lambda X: X).graph.edges


def test_a_submodel_saves_with_its_noise(tmp_path):
    for model in (
        MODEL.do(X=dist.Normal(0, 1), Y=lambda Y: Y * Y),
        STONES.do(treatment=dist.Bernoulli(0.5), size="large"),
    ):
        model.save(tmp_path / "model.scm")
        assert scm.load(tmp_path / "model.scm") == model


def test_sweeps_cross_and_share_noise():
    swept = MODEL.do(X=scm.sweep([0, 1, 2.5])).with_params(effect=scm.sweep(np.array([1.0, 3.0])))
    data = drawn(pickle.loads(pickle.dumps(swept)))
    assert data.Y.dims == ("do_X", "effect", "draw") and data.do_X.values.tolist() == [0, 1, 2.5]
    xr.testing.assert_equal(data.sel(do_X=2.5, effect=3, drop=True), drawn(MODEL.do(X=2.5).with_params(effect=3)))
    assert_near(swept.query("E[Y]", 10**5, seed=0), data.do_X * data.effect)
    frame = scm.to_pandas(data)
    assert list(frame) == ["do_X", "effect", "Z", "X", "Y"] and (frame.do_X == frame.X).all() and len(frame) == 1800


def test_sweeps_of_labels_shifts_and_mechanisms():
    data = drawn(STONES.do(treatment=scm.sweep(["puncture", "open"])))
    assert (data.treatment.sel(do_treatment="puncture") == 1).all()
    shifted = drawn(MODEL.do(X=scm.shift(scm.sweep([0, 2]))))
    np.testing.assert_allclose(shifted.Y.diff("do_X"), 4)
    mixed = drawn(MODEL.do(X=scm.sweep({"rule": lambda Z: Z > 0, "half": 0.5})))
    assert (mixed.X.sel(do_X="half") == 0.5).all() and set(mixed.X.sel(do_X="rule").values) == {0, 1}


def test_overwriting_a_sweep_drops_its_dimension():
    assert MODEL.do(X=scm.sweep([0, 1])).do(X=5) == MODEL.do(X=5)
    assert MODEL.with_params(effect=scm.sweep([0, 1])).with_params(effect=5).params == {"effect": 5}
    assert drawn(MODEL.do(X=scm.sweep([0, 1])).do(X=scm.shift(1))).X.isel(draw=0).values.tolist() == [1, 2]


def test_other_values_need_no_compilation(compilations):
    model = scm.parse("param a = 1; param s = 2\nZ ~ Gamma(s, 1); X ~ Poisson(a); Y = a * tanh(X) + Z + Normal(0, s)")
    model.sample(10, seed=0), model.query("E[Y | do(X=1)]", 100), model.query("P(Y > 1 | Z < 2)", 1000)
    compilations.clear()
    model.sample(123_457, seed=9, stream=2)
    model.with_params(a=300, s=0.7).sample(5)
    model.with_params(a=0).sample(5)
    model.do(X=3).sample(5), model.do(X=0.5, Z=-1).sample(5), model.do(X=scm.sweep([1, 2])).sample(5)
    model.query("E[Y | do(X=7.5)]", 10**5), model.query("P(Y > -2 | Z < 3.5)", 5000)
    assert not compilations
    scm.parse("X = sinh(cosh(Uniform(0, 1)))").sample(1)
    assert compilations


def test_sums_of_any_length_share_a_program(compilations):
    def model(parents):
        terms = " + ".join(f"{i + 2} * tanh(X{i}) + X{i}" for i in range(parents))
        return scm.parse("".join(f"X{i} ~ Normal(0, 1)\n" for i in range(parents)) + f"Y = {terms}")

    model(1).sample(1)
    compilations.clear()
    data = model(90).sample(4)
    assert not compilations
    np.testing.assert_allclose(data.Y, sum((i + 2) * np.tanh(data[f"X{i}"]) + data[f"X{i}"] for i in range(90)))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MODEL.do(x=1), "unknown variable 'x'. Did you mean 'X'"),
        (lambda: MODEL.do(effect=1), "with_params"),
        (lambda: MODEL.with_params(X=1), r"do\(\)"),
        (lambda: MODEL.with_params(efect=1), "Did you mean 'effect'"),
        (lambda: MODEL.with_params(effect="big"), "one finite number"),
        (lambda: MODEL.do(X=lambda Y: Y), r"cycle: (X -> Y -> X|Y -> X -> Y)"),
        (lambda: MODEL.do(X=float("nan")), "one finite number"),
        (lambda: MODEL.do(X=[0, 1]), r"shape \(\), but the intervention has \(2,\)"),
        (lambda: MODEL.do(X="high"), "has no labels"),
        (lambda: MODEL.do({"X": 1}, X=2), "X twice"),
        (lambda: STONES.do(treatment=1), "labels 'open', 'puncture', but got the number 1"),
        (lambda: STONES.do(treatment="Open"), "Did you mean 'open'"),
        (lambda: STONES.do(treatment=scm.shift(1)), "cannot be shifted"),
        (lambda: STONES.do(treatment=dist.Categorical(np.ones(4) / 4)), "2 states, but its Categorical has 4"),
        (lambda: scm.parse('S ~ Categorical({"yes": 1, "no": 0})').do(S=dist.Bernoulli(0.9)), "1 would mean 'no'"),
        (lambda: scm.sweep([]), "from 1 to"),
        (lambda: MODEL.do(X=scm.sweep(range(999)), Z=scm.sweep(range(999))), "may cross to"),
        (lambda: MODEL.do(X=scm.sweep([1])).sampler(1), "swept over do_X"),
    ],
)
def test_mistakes(attempt, message):
    with pytest.raises(scm.SCMError, match=message):
        attempt()
