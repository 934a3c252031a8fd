"""Agreement with the CPU, and timings on a card: python experiments/gpu.py [DEVICE] [--small]"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import xarray as xr
from numpyro import distributions as dist
from timing import heading, ratio, row, seconds

import scm
from scm import devices, synthetic

DEVICE = next((word for word in sys.argv[1:] if not word.startswith("-")), "gpu")
DRAWS = 10**4 if "--small" in sys.argv else 10**7


def compared(title, work, agree):
    agree(work(DEVICE), work("cpu"))
    there, here = seconds(lambda: work(DEVICE), 3), seconds(lambda: work("cpu"), 3)
    row(title, 1e3 * there, 1e3 * here, ratio(here, there))


def close(first, second):
    xr.testing.assert_allclose(xr.DataArray(first), xr.DataArray(second), rtol=1e-9, atol=1e-9)


def generated(device, mechanism):
    with jax.default_device(devices.chosen(device)[0]):
        return synthetic.datasets(DRAWS // 10**4, 20, 1000, 0, mechanism=mechanism).data


def beside_the_cpu():
    heading(
        f"On {devices.chosen(DEVICE)[0].device_kind}; each agrees with the CPU", "Work", "Card, ms", "CPU, ms", "Ratio"
    )
    model = synthetic.dataset(100, 1, 0, mechanism="heteroscedastic").model
    last = max(model.variables, key=lambda name: len(model.graph.ancestors(name)))
    swept = model.do({model.graph.parents(last)[0]: scm.sweep(np.linspace(-1, 1, 20))})
    table, text = synthetic.dataset(500 if DRAWS > 10**4 else 20, 5000, 0).data, f"E[{last}]"
    compared("Sample 100 variables", lambda d: model.sample(DRAWS // 10, 0, device=d), xr.testing.assert_allclose)
    compared("Sample 1,000 units", lambda d: model.sample(1000, 0, device=d), xr.testing.assert_allclose)
    for n in DRAWS // 100, DRAWS // 10, DRAWS * 10:
        compared(f"A streamed query, {n:,} draws", lambda d, n=n: model.query(text, n, 0, device=d).value, close)
    compared("A sweep of 20 values", lambda d: swept.query(text, DRAWS, 0, device=d).value, close)
    study = lambda d: scm.replicate(model, lambda data: jnp.mean(data[last]), 0, 500, DRAWS // 1000, 0, device=d)
    compared("Replications", lambda d: study(d).estimates.estimate, close)
    for mechanism in "linear", "mlp":
        compared(f"Fresh {mechanism} models", lambda d, mechanism=mechanism: generated(d, mechanism), close)
    edges = lambda d: scm.discover.pc(table, device=None if d == "cpu" else d).edges
    compared("PC with Fisher's z", edges, np.testing.assert_equal)


def left_on_the_device():
    columns = "Type", "scm", "NumPyro", "Ratio", "scm compiles, s", "NumPyro compiles, s"
    heading("100 linear variables, left on the device, 10^9 values a second", *columns)
    cases = synthetic.datasets(1, 100, 1, 0)
    weights, scales = cases.arrays.weights.values[0], cases.arrays.noise_scale.values[0]
    order = sorted(range(100), key=lambda at: len(cases[0].graph.ancestors(f"X{at + 1}")))

    def in_numpyro():
        values = {}
        with numpyro.plate("unit", DRAWS):
            for at in order:
                mean = sum(float(weights[parent, at]) * values[parent] for parent in np.flatnonzero(weights[:, at]))
                values[at] = numpyro.sample(f"X{at + 1}", dist.Normal(mean, float(scales[at])))
        return list(values.values())

    for is_double in False, True:
        times, waits = [], []
        with jax.default_device(devices.chosen(DEVICE)[0]), jax.enable_x64(is_double):
            for sampler in cases[0].model.sampler(DRAWS), lambda key: numpyro.handlers.seed(in_numpyro, key)():
                start, key = time.perf_counter(), jax.random.key(0)
                run = jax.jit(sampler).lower(key).compile()
                waits.append(time.perf_counter() - start)
                times.append(seconds(lambda run=run, key=key: jax.block_until_ready(run(key))))
        row("float64" if is_double else "float32", *(DRAWS / each / 1e7 for each in times), ratio(*times[::-1]), *waits)


if __name__ == "__main__":
    beside_the_cpu()
    left_on_the_device()
