"""Random expressions: the engine against Python's own arithmetic on the same noise, and text against its print."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scm

BASE = "param w = 0.7\nA ~ Normal(0, 1)\nB ~ Uniform(0.5, 2)\nK ~ DiscreteUniform(0, 2)\n"
LEAVES = ["A", "B", "K", "w", "2", "-3", "0.25"]
FORMS = [
    "{} + {}", "{} - {}", "{} * {}", "({}) * ({})", "-({})", "{} / B", "({}) / 7", "({})**2", "B**tanh({})", "tanh({})",
    "abs({})", "min({}, {})", "max({}, {}, 0)", "({} if A > 0.3 else {})", "(K == 1) * ({})", "[{}, {}, 4][K]",
    "({} + {} + {} - A + B + 2 * K)", "w * ({})", "(A < 0 and K > 0) + {}", "(not K) - {}",
]  # fmt: skip


def random_expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return str(rng.choice(LEAVES))
    form = str(rng.choice(FORMS))
    return form.format(*(random_expression(rng, depth - 1) for _ in range(form.count("{}"))))


@pytest.mark.parametrize("seed", range(4))
def test_the_engine_agrees_with_python(seed):
    rng = np.random.default_rng(seed)
    texts = [random_expression(rng, 4) for _ in range(12)]
    data = scm.parse(BASE + "\n".join(f"Y{i} = {text}" for i, text in enumerate(texts))).sample(60, seed=seed)
    for draw in range(60):
        scope = {name: data[name].values[draw].item() for name in "ABK"} | {"w": 0.7, "tanh": math.tanh}
        for i, text in enumerate(texts):
            assert data[f"Y{i}"].values[draw] == pytest.approx(eval(text, scope), rel=1e-11, abs=1e-11), text


@given(st.integers(0, 2**32))
def test_a_model_prints_as_itself(seed):
    rng = np.random.default_rng(seed)
    model = scm.parse(BASE + "\n".join(f"Y{i} = {random_expression(rng, 5)} + Normal(0, 1)" for i in range(5)))
    assert scm.parse(str(model)) == model
