import os
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import scm
from scm import cli, samples
from scm.inference import sampled

distributed = pytest.importorskip("distributed")

TEXT = """
`=a, "b"` ~ Categorical({"=1+1": 0.5, "是, 否": 0.5})
V ~ Normal(zeros(2), 1)
`血压` ~ Poisson(3)
"""
MODELS = {
    "plain": (scm.parse(TEXT), {}),
    "swept": (scm.parse(TEXT).do(V=scm.shift(scm.sweep([0, 1]))), {}),
    "selected": (scm.parse(TEXT + "select S = V[0] > 0; missing V = V > 1"), {}),
    "series": (scm.example("time_varying"), {"steps": 70}),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_lazy_sample_has_the_eager_values_and_saves(name, tmp_path):
    model, options = MODELS[name]
    eager, lazy = (model.sample(2500, 2**64 - 1, chunks=chunks, **options) for chunks in (None, 777))
    assert len(lazy.chunksizes["draw"]) == 4 and lazy.dtypes == eager.dtypes
    indexed = lambda data: data.assign_coords(draw=data.draw.values) if name == "selected" else data
    xr.testing.assert_identical(indexed(lazy.compute()), eager)
    for suffix in "zarr", "zarr", "nc":
        scm.save(lazy, tmp_path / f"a.{suffix}")
        loaded = xr.load_dataset(tmp_path / f"a.{suffix}")
        xr.testing.assert_equal(loaded, eager)
        pd.testing.assert_frame_equal(scm.to_pandas(loaded), scm.to_pandas(eager), check_like=True)
    scm.save(lazy, tmp_path / "a.parquet")
    frame, order = pd.read_parquet(tmp_path / "a.parquet"), lambda f: f.sort_values([*f], ignore_index=True)
    pd.testing.assert_frame_equal(order(frame), order(scm.to_pandas(eager)))
    assert frame.attrs["seed"] == 2**64 - 1 == loaded.seed and len(os.listdir(tmp_path)) == 3


@pytest.mark.parametrize("suffix", ["zarr", "parquet", "csv"])
def test_a_failed_write_leaves_the_old_file(suffix, tmp_path):
    path, model = tmp_path / f"a.{suffix}", scm.parse("X = sqrt(Uniform(-1e-5, 1))")
    scm.save(model.sample(5, 0), path)
    with pytest.raises(scm.SCMError, match="in X: sqrt"):
        scm.save(model.sample(10**6, 0, chunks=5000), path)
    read = {"zarr": xr.load_dataset, "parquet": pd.read_parquet, "csv": pd.read_csv}[suffix]
    assert os.listdir(tmp_path) == [path.name] and len(read(path)["X"]) == 5
    (tmp_path / "mine.zarr").mkdir()
    with pytest.raises(scm.SCMError, match="left alone"):
        scm.save(model.sample(5, 0), tmp_path / "mine.zarr")


@pytest.mark.parametrize("suffix", ["zarr", "parquet"])
def test_the_command_streams_in_bounded_memory(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "_PART_VALUES", 2**18)
    path = tmp_path / f"a.{suffix}"
    run = lambda n: CliRunner().invoke(
        cli.app, f"sample m_bias -n {n} --seed 0 -o {path}".split(), catch_exceptions=False
    )
    run(10)
    tracemalloc.start()
    run(8e6)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    wanted = scm.example("m_bias").sample(8e6, 0)
    np.testing.assert_array_equal((xr.load_dataset if suffix == "zarr" else pd.read_parquet)(path)["Y"], wanted.Y)
    assert peak < wanted.nbytes / 2


def test_an_interrupted_command_leaves_nothing(tmp_path):
    code = "import signal, scm.cli; signal.signal(signal.SIGINT, signal.default_int_handler); scm.cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", code, "sample", "m_bias", "-n", "1e11", "-o", tmp_path / "a.parquet"]
    ) as process:
        try:
            while not any(file.stat().st_size for file in tmp_path.iterdir()) and process.poll() is None:
                time.sleep(0.02)
            assert [file.suffix for file in tmp_path.iterdir()] == [".partial"]
            process.send_signal(signal.SIGINT)
            assert process.wait(20) and not os.listdir(tmp_path)
        finally:
            process.kill()


def test_a_cluster_gives_the_same_values_though_a_worker_dies(tmp_path, monkeypatch):
    model, marker = scm.parse("X ~ Normal(0, 1); Y = X^2 + Normal(0, 1)"), tmp_path / "died"
    home = os.getpid()

    def estimator(frame):
        if os.getpid() != home and frame.X.iloc[0] > 1 and not marker.exists():
            marker.touch()
            os._exit(1)
        return frame.Y.median()

    monkeypatch.setattr(sampled, "_TASK_WORK", 10**5)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options, local_directory=tmp_path) as cluster,
        distributed.Client(cluster) as client,
    ):
        there, here = (scm.replicate(model, estimator, "E[Y]", 30, 200, 0, client=each) for each in (client, None))
        assert marker.exists() and there.estimates.identical(here.estimates)
        assert there.truth.value == pytest.approx(here.truth.value, 1e-12) and not there.truth.exact
        there, here = (model.query("Var[X | Y > 1]", 10**5, 0, client=each) for each in (client, None))
        assert (there.value, there.stderr) == pytest.approx((here.value, here.stderr), 1e-9)
        there, here = (
            scm.benchmark("pc", {"nodes": [4, 6]}, 2, client=each).drop_vars("seconds") for each in (client, None)
        )
        xr.testing.assert_identical(there, here)
        scm.save(model.sample(5000, 0, chunks=999), tmp_path / "a.zarr")
        xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.zarr"), model.sample(5000, 0))


def test_several_devices_share_the_draws():
    code = """
import jax, jax.numpy as jnp, numpy as np, scm, xarray as xr
jax.config.update("jax_num_cpu_devices", 3)
model = scm.parse("X[0] = 0; X[t] = 0.5 * X[t-1] + Normal(0, 1)")
from scm.engine import stores
fetch, used = stores.fetch, set()
stores.fetch = lambda batch, rooms: (used.update(batch.lines[0].devices()), fetch(batch, rooms))
xr.testing.assert_allclose(*(model.sample(140_000, 0, steps=4, device=d) for d in ("all", "cpu:1")), atol=1e-12)
assert used == set(jax.devices()) and {p.frame.device for p in scm.engine.program._programs} == {jax.devices()[1]}
runs = [scm.replicate(model, lambda d: jnp.mean(d["X"]), 0, 100, 900, 0, steps=2, device=d) for d in ("all", None)]
xr.testing.assert_allclose(*(run.estimates for run in runs), atol=1e-12)
values = [model.query("E[X[1]^4]", seed=0, method="sample", device=d).value for d in ("all", None)]
assert np.isclose(*values, rtol=1e-12)
"""
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"JAX_PLATFORMS": "cpu"})
    with pytest.raises(scm.SCMError, match="no device 'cpu:99'"):
        scm.example("coins").sample(1, device="cpu:99")
