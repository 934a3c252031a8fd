"""What text means, how it prints, and what its mistakes are told."""

import pickle
import re

import numpy as np
import pytest
from helpers import assert_same_draws
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import scm
from scm import limits
from scm.equations.operations import FUNCTIONS
from scm.loading import example_files

SIZE = 'size ~ Categorical({"small": 0.5, "large": 0.5})\n'


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4), ("-2**2", -4), ("2^3^2", 512), ("2^-1", 0.5), ("(-2)^2", 4), ("8 / 4 / 2", 1), ("7 - 2 - 1", 4),
        ("2 * 3 % 4", 2), ("-7 // 2", -4), ("-7 % 3", 2), ("true + true", 2), ("not 1 == 2", 1), ("1 < 2 < 2", 0),
        ("0 or 3", 1), ("1 or 0 and 0", 1), ("1 if 0 else 2 if 0 else 3", 3), ("xor(1, 1, 1)", 1), ("1_000 + .5", 1000.5),
        ("max(1, 5, 2)", 5), ("clip(7, 0, 2)", 2), ("cos(pi)", -1), ("[[1, 2], [3, 4]][1][0]", 3), ("{3: 5, 4: 6}[4]", 6),
        ("2147483647 + 1", 2**31), ("100000 * 100000", 10**10),
    ],
)  # fmt: skip
def test_constant_expressions(text, value):
    assert scm.parse(f"X = {text}").sample(1).X.item() == value


@pytest.mark.parametrize("has_arc_tangent", [False, True])  # It changes the compiler's options for its whole program.
def test_every_function_against_numpy(has_arc_tangent):
    reference = {"sigmoid": special.expit, "logit": special.logit, "softplus": lambda x: np.logaddexp(0, x)}
    reference["relu"] = lambda x: np.maximum(x, 0)
    names = [
        name for name, function in FUNCTIONS.items() if function.arity == 1 and (name == "atan") == has_arc_tangent
    ]
    source = {n: "P" if n in ("asin", "acos", "logit") else "S" if n[:3] in ("log", "sqr") else "Z" for n in names}
    text = "P ~ Uniform(0, 1); Z ~ Normal(0, 8); S = exp(10 * Z)\n" + "\n".join(
        f"{n} = {n}({source[n]})" for n in names
    )
    data = scm.parse(text).sample(5000, seed=0)
    for name in names:
        expected = (reference.get(name) or getattr(np, name))(data[source[name]].values)
        np.testing.assert_allclose(data[name], expected, rtol=1e-13, atol=1e-15 * (name == "logit"), err_msg=name)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("scale", [1, 500, 1e7, 1e30])
def test_sine_and_cosine_at_any_size(scale, dtype):
    data = scm.parse(f"Z ~ Normal(0, {scale}); S = sin(Z); C = cos(Z)").sample(3000, seed=0, dtype=dtype)
    z = data.Z.values.astype(float)
    np.testing.assert_allclose([data.S, data.C], [np.sin(z), np.cos(z)], rtol=0, atol=4 * np.finfo(dtype).eps)


def test_arithmetic_on_counts_is_exact():
    text = "K ~ DiscreteUniform(-500, 500); A = floor(K * 49 / 49); B = K // 49; C = K % 49; D = K / 10 == 0.3; F = K^3"
    data = scm.parse(text).sample(20_000, seed=0)
    k = data.K.values.astype(np.int64)
    np.testing.assert_array_equal([data.A, data.B, data.C, data.D, data.F], [k, k // 49, k % 49, k == 3, k**3])
    assert all(column.dtype.kind == "i" for column in data.values())


def test_a_call_is_one_noise_term_however_often_its_value_is_used():
    z = scm.parse("X ~ Normal(0, 1)").sample(500, seed=0).X
    np.testing.assert_array_equal(scm.parse("X = 0 < Normal(0, 1) < 1").sample(500, seed=0).X, (z > 0) & (z < 1))
    chosen = scm.parse("X ~ Categorical([1, 0] if Normal(0, 1) < 0 else [0, 1])").sample(500, seed=0).X
    np.testing.assert_array_equal(chosen, z >= 0)


def test_any_word_is_a_name():
    names = [
        "yield",
        "class",
        "gamma",
        "E",
        "P",
        "param",
        "latent",
        "states",
        "do",
        "exp",
        "pi",
        "血压",
        "रक्तचाप",
        "notes",
        "iffy",
    ]
    model = scm.parse("\n".join(f"{name} = {i}" for i, name in enumerate(names)) + f"\n`a b` = {' + '.join(names)}")
    assert model.sample(1)["a b"].item() == sum(range(len(names)))


def test_labels():
    model = scm.parse(
        SIZE + 'other ~ Categorical({"large": 0.5, "huge": 0.5})\nsame = size == other\nbig = size > "small"\n'
        'risk = "high" if big else "low"\ndose ~ Categorical({"10": 0.5, "2.5": 0.5})\nmg = 2 * dose + (dose == 10)\n'
        'cost = [3, 7][size] + {"2.5": 1, 10: 0}[dose]'
    )
    frame = scm.to_pandas(model.sample(500, seed=0))
    assert model.states["risk"] == ["high", "low"]
    assert (frame.same == ((frame["size"] == "large") & (frame.other == "large"))).all()
    assert ((frame.risk == "high") == (frame["size"] == "large")).all()
    assert (frame.mg == np.where(frame.dose == "10", 21, 5)).all()
    assert (frame.cost == np.where(frame["size"] == "small", 3, 7) + (frame.dose == "2.5")).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("X ~ Normal(0,1)\nZ = 1\nY ~ X + Z", "line 3, column 5: Y ~ needs a distribution.*as in R"),
        ("X = 1\n\nX = 2", "line 3, column 1: X is defined twice, first on line 1"),
        ("param X = 1\nX = 2", "line 2.*defined twice"),
        ("Y = 2 * incme\nincome = 1", "line 1, column 9: in Y: unknown name 'incme'. Did you mean 'income'"),
        ("X ~ normal(0, 1)", "column 5.*'normal'. Did you mean 'Normal'"),
        ("X ~ Normal(0, sd=1)", "column 15.*unknown argument 'sd'"),
        ("X ~ Normal(0, 1, 2)", "too many arguments"),
        ("X ~ Beta(1)", "needs concentration0"),
        ("X ~ Bernoulli(0.5, logits=1)", "got logits twice"),
        ("A = B\nB = C\nC = A", r"line \d: .*cycle: (\w -> ){3}\w"),
        ("A = A + 1", "cycle: A -> A"),
        (SIZE + "Y = size == 1", "line 2, column 13.*labels 'small', 'large', but got the number 1"),
        (SIZE + 'Y = size == "smal"', "line 2, column 13.*no label 'smal'. Did you mean 'small'"),
        (SIZE + "Y = size == small", 'in quotes: "small"'),
        (SIZE + "Y = 2 * size", "used as a number"),
        (SIZE + "Y = 1 if size else 0", "used as a number"),
        (SIZE + 'Y = {"small": 1}[size]', "no entry for size=large"),
        (SIZE + 'Y = {"small": 1, "small": 2, "large": 3}[size]', "two entries for size=small"),
        (SIZE + "Y = [1, 2, 3][size]", "2 labels, but the table has 3"),
        ('X = 1\nY = X == "a"', "X is a number, but is compared with the label 'a'"),
        ('X = "a" if 1 else 2', "expected a number, but got the label 'a'"),
        ('X ~ Categorical({"a": 0.5, "b": 0.6})', "line 1, column 17: in X: .*sum to 1.1"),
        ("X ~ Categorical([1/2, 1/3])", "sum to 0.833333"),
        ("X ~ Categorical([1.5, -0.5])", "at least 0"),
        ('X ~ Categorical({"a": 0.5, "a": 0.5})', "'a' twice"),
        ("X ~ Categorical(0.5)", "takes a list"),
        ("X ~ Normal(0, 1\nY = 2", "line 2, column 1.*missing"),
        ("X ~ Normal(0, (1)", r"line 1, column 11: this \( is never closed"),
        ("X = 1\nY = 2X", "line 2, column 6.*operator such as"),
        ("X = 1 +\n2", "line 1.*only inside brackets"),
        ("X = 1 if Y = 2 else 3", "write =="),
        ("X <- 1", "with = or ~"),
        ("X = 1 && 2", "Write and"),
        ("X = 1 − 2", "column 7.*minus sign"),
        ("X = np.exp(1)", "not np.exp"),
        ("blood pressure = 1", "back-quotes: `blood pressure`"),
        ("draw = 1", "line 1: 'draw' names a dimension"),
        ("param a = X\nX = 1", "param a must be one finite number"),
        ("# nothing", "at least one equation"),
        ("X = exp(1, 2)", "exp takes 1 argument, but got 2"),
        ("X = __import__('os')", "unknown function"),
        ("X ~ Dirichlet(1)", "Dirichlet cannot be used"),
        ("X ~ VonMises(0, 1)", "no quantile function"),
        ("X = " + "-(" * 5000 + "Y" + ")" * 5000, "may nest 100 deep"),
        ("X = " + "0 < (" * 60 + "1" + ") < 2" * 60, "hold 1,000,000 terms"),
        ("Y = 1; X = Y" + " / Y" * 5000, "may nest 100 deep"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes(text, message):
    with pytest.raises(scm.SCMError) as raised:
        scm.parse(text)
    assert re.search(message, str(raised.value), re.DOTALL), str(raised.value)


@pytest.mark.parametrize("wrap", ["tanh({})", "Normal({}, 1)", "1 if Z > 2 else {}", "[0, {}][1]"])
def test_nesting_up_to_the_limit_works_everywhere(wrap):
    text = "Z"
    for _ in range((limits.NESTING - 2) // (1 + wrap.startswith("["))):
        text = wrap.format(text)
    model = scm.parse(f"Z ~ Normal(0, 1); X = {text}")
    assert scm.parse(str(model)) == model == pickle.loads(pickle.dumps(model))
    assert model.query("E[X | do(Z=0.5)]", 1000).value == pytest.approx(model.do(Z=0.5).sample(1000).X.mean(), abs=3)


def test_long_sums_and_long_chains():
    size = 3000
    text = "X0 ~ Normal(0, 1)\n" + "".join(f"X{i} = X{i - 1} + 1\n" for i in range(size - 1, 0, -1))
    text += (
        "S = " + " + ".join(f"X{i}" for i in range(size)) + "\nM = max(" + ", ".join(f"X{i}" for i in range(size)) + ")"
    )
    data = scm.parse(text).sample(10, seed=0)
    np.testing.assert_allclose([data.S, data.M], [size * data.X0 + size * (size - 1) / 2, data.X0 + size - 1])


TRICKY = (
    SIZE
    + r"""
param `a b` = 1e-7
latent `it's "odd" \` \\` ~ TruncatedNormal(0, 1, high=2)
`if` ~ Categorical({"=1+1": 0.25, "说\"\n": 0.75})
states grade = ["low", "mid", "high"]
grade ~ Categorical({"high": 0.5, "low": 0.5}) if size == "small" else "mid"
dose ~ Categorical(logits={"4": 0, "8": `a b`})
states level = ["1", "2"]
level ~ DiscreteUniform(1, 2)
copy = size
K ~ Binomial(3, logits=dose - 6)
T = {1: -1.5, 2: Normal(0, 1), 3: `a b`, 4: 2}[K + 1] - (1 - K) - -K * 2 + (K * K) * K + (0 < Normal(0, 1) < 1)
W ~ HalfCauchy(1 + K)
"""
)


@pytest.mark.parametrize(
    "text", [TRICKY, *(path.read_text() for path in example_files().values())], ids=lambda t: t[:20]
)
def test_models_save_and_pickle_whole(text, tmp_path):
    model = scm.parse(text)
    for name in "copy.scm", "copy.scm.gz":
        model.save(tmp_path / name)
        assert scm.load(tmp_path / name) == model
    assert_same_draws(scm.load(tmp_path / name), pickle.loads(pickle.dumps(model)), steps=3 if "[t]" in text else None)


def test_models_differ_when_their_equations_do():
    texts = ["X ~ Normal(0, 1)", "X ~ Normal(0, 2)", "latent X ~ Normal(0, 1)", "X = [1, 2][0]", "X = [1, 3][0]"]
    assert len({scm.parse(text) for text in texts * 2}) == len(texts)


def test_a_model_is_immutable():
    model = scm.parse(SIZE + "param a = 1")
    with pytest.raises(AttributeError, match="immutable"):
        model.params = {}
    with pytest.raises(TypeError):
        model.params["a"] = 2
    model.sample(1)["size"].attrs["states"].append("huge")
    assert model.sample(1)["size"].attrs["states"] == ["small", "large"]


_PIECES = [
    *'()[]{},:=~|+-*/^<\n"`.',
    " if ",
    " else ",
    " and ",
    "not ",
    "X",
    "Y",
    "size",
    "1",
    "0.5",
    '"small"',
    "1e999",
]
_PIECES += [
    "Normal(",
    "Categorical(",
    "logits=",
    "noise=",
    "param ",
    "states ",
    "P(",
    "E[",
    "do(",
    "==",
    "position(",
    "[1, 0]",
]


@given(st.lists(st.lists(st.sampled_from(_PIECES), max_size=10).map("".join), min_size=30, max_size=30))
def test_any_text_gives_a_model_or_an_scm_error(texts):
    from scm.language.queries import parse_question

    head = SIZE + "X ~ Bernoulli(0.5)\n"
    system = scm.parse(head)._first
    for text in texts:
        for attempt in (
            lambda text: str(scm.parse(head + text)),
            lambda text: str(scm.parse(f"{head}Y = {text}")),
            lambda text: parse_question(f"P({text})", system, {}),
        ):
            try:
                attempt(text)
            except scm.SCMError as error:
                assert str(error)
