"""Replications, time and Zarr beside NumPy loops."""

import tempfile
from itertools import pairwise

import jax.numpy as jnp
import numpy as np
from timing import fresh, heading, ratio, row, seconds

import scm

CONFOUNDED = scm.parse("Z ~ Normal(0, 1); X = Z + Normal(0, 1); Y = 2 * X + Z + Normal(0, 1)")


def least_squares(data, xp=jnp):
    design = xp.stack([xp.ones(len(data["X"])), data["X"], data["Z"]])
    inverse = xp.linalg.inv(design @ design.T)
    weights = inverse @ (design @ data["Y"])
    residuals = data["Y"] - weights @ design
    return {"estimate": weights[1], "stderr": xp.sqrt(inverse[1, 1] * (residuals @ residuals) / (len(residuals) - 3))}


def replications_in_numpy(repeats, n):
    random, found = np.random.default_rng(0), []
    for _ in range(repeats):
        z, first, second = random.standard_normal((3, n))
        x = z + first
        found.append(least_squares({"Z": z, "X": x, "Y": 2 * x + z + second}, np))
    return found


def series(bend):
    """Each of 10 variables follows its own past, and the present of the one before it."""
    before = lambda at: f" + 0.3 * {bend}(X{at - 1}[t])" * (at > 0)
    return scm.parse(
        "\n".join(f"X{at}[0] = 0; X{at}[t] = 0.5 * X{at}[t-1]{before(at)} + Normal(0, 1)" for at in range(10))
    )


def series_in_numpy(bend, units, steps):
    """The linear model is one matrix product a step, in its reduced form."""
    values = np.random.default_rng(0).standard_normal((steps, 10, units))
    values[0] = 0
    if not bend:
        effects = np.linalg.inv(np.eye(10) - 0.3 * np.eye(10, k=-1))
        for past, now in pairwise(values):
            now[:] = effects @ (0.5 * past + now)
        return values
    for past, now in pairwise(values):
        now += 0.5 * past
        for at in range(1, 10):
            now[at] += 0.3 * np.tanh(now[at - 1])
    return values


def compared(work, ours, theirs):
    mine, other = seconds(ours), seconds(theirs)
    row(work, 1e3 * mine, 1e3 * other, ratio(other, mine))


def written(quick):
    heading("A lazy sample of 10 variables, written to Zarr", "Draws", "Seconds", "Peak memory, MB")
    for n in 10**7, 10**8:
        with tempfile.TemporaryDirectory() as folder:
            time, memory = fresh(
                "import dask.array, zarr; model = scm.synthetic.dataset(10, 1, 0).model\n"
                f"write = lambda n: scm.save(model.sample(n, 0, chunks=500_000), {folder!r} + f'/{{n}}.zarr')\n"
                f"write(10); start = time.perf_counter(); write({n}); print(time.perf_counter() - start, peak_mb())"
            )
        row(f"{n:,}", time, memory)


def loops(quick):
    heading("Studies and time", "Work", "scm, ms", "NumPy loop, ms", "Ratio")
    compared(
        "10,000 replications of least squares, n = 500",
        lambda: scm.replicate(CONFOUNDED, least_squares, 2, 500, 10_000, 0).bias,
        lambda: replications_in_numpy(10_000, 500),
    )
    for bend, (units, steps) in ((bend, size) for size in ((10**4, 1000), (1, 10**6)) for bend in ("", "tanh")):
        model = series(bend)
        compared(
            f"10 {bend or 'linear'} variables, {steps:,} steps, {units:,} unit{'s' * (units > 1)}",
            lambda: model.sample(units, 0, steps=steps),  # noqa: B023
            lambda: series_in_numpy(bend, units, steps),  # noqa: B023
        )


SECTIONS = loops, written
