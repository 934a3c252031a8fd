"""Four estimators under good and bad adjustment sets, for docs/studies.md: python experiments/adjustment_study.py"""

from pathlib import Path

import jax
import jax.numpy as jnp
from timing import heading, row

import scm

MODEL = scm.parse("""
Z ~ Normal(0, 1)                      # a confounder
I ~ Normal(0, 1)                      # an instrument
latent U ~ Normal(0, 1)
latent W ~ Normal(0, 1)
C = U + W + Normal(0, 0.5)            # a collider
X ~ Bernoulli(logits=0.6 * Z + 0.7 * I + 0.6 * U)
M = X + Normal(0, 1)                  # a mediator
Y = X + M + Z + W + Normal(0, 1)
""")
SETS = [["Z"], ["Z", "I"], ["Z", "C"], ["Z", "M"]]


def design(data, names):
    return jnp.column_stack([jnp.ones(len(data["X"])), *(data[name] for name in names)])


def regression(data, names):
    inputs = design(data, ["X", *names])
    pull = jnp.linalg.solve(inputs.T @ inputs, inputs.T)
    weights = pull @ data["Y"]
    return {"estimate": weights[1], "stderr": jnp.linalg.norm(pull[1] * (data["Y"] - inputs @ weights))}


def propensity(data, names):
    """By logistic regression; with each unit's score and the information, for the sandwich."""
    inputs = design(data, names)
    weights = jnp.zeros(inputs.shape[1])
    for _ in range(7):
        p = jax.nn.sigmoid(inputs @ weights)
        information, scores = (inputs.T * p * (1 - p)) @ inputs, inputs.T * (data["X"] - p)
        weights += jnp.linalg.solve(information, scores.sum(1))
    return p, scores, information


def ipw(data, names):
    (p, scores, information), x, y = propensity(data, names), data["X"], data["Y"]
    arms = [weights / weights.mean() for weights in (x / p, (1 - x) / (1 - p))]
    means = [(weights * y).mean() for weights in arms]
    influence = arms[0] * (y - means[0]) - arms[1] * (y - means[1])
    influence -= jnp.linalg.solve(information, scores @ influence) @ scores
    return {"estimate": means[0] - means[1], "stderr": jnp.linalg.norm(influence) / len(y)}


def doubly_robust(data, names):
    (p, _, _), x, y, inputs = propensity(data, names), data["X"], data["Y"], design(data, names)
    fitted = [inputs @ jnp.linalg.solve((inputs.T * arm) @ inputs, (inputs.T * arm) @ y) for arm in (x, 1 - x)]
    effects = fitted[0] + x * (y - fitted[0]) / p - fitted[1] - (1 - x) * (y - fitted[1]) / (1 - p)
    return {"estimate": effects.mean(), "stderr": effects.std(ddof=1) / len(y) ** 0.5}


def study(repeats):
    estimators = {"naive": lambda data: regression(data, [])} | {
        f"{method.__name__}: {', '.join(names)}": lambda data, method=method, names=names: method(data, names)
        for names in SETS
        for method in (regression, ipw, doubly_robust)
    }
    return scm.replicate(MODEL, estimators, "E[Y | do(X=1)] - E[Y | do(X=0)]", 1000, repeats, seed=0)


if __name__ == "__main__":
    found = study(10_000)
    print(found)
    heading("n = 1,000", "Estimator", "Adjusts for", "Valid", "Bias", "RMSE", "Coverage")
    for label, each in found.summary.to_dataframe().iterrows():
        method, _, names = label.partition(": ")
        is_valid = MODEL.graph.is_adjustment_set("X", "Y", names.split(", ") if names else [])
        row(method, names, "yes" if is_valid else "no", *(f"{each[name]:.3f}" for name in ("bias", "rmse", "coverage")))
    found.plot().savefig(Path(__file__).parent.parent / "docs" / "adjustment_study.png", dpi=80)
