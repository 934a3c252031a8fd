import numpy as np
import pytest
import xarray as xr


def assert_near(estimate, truth, errors=4.5):
    """Within a few standard errors, where the standard error is itself small enough to mean something."""
    assert np.all(np.abs(estimate.value - truth) <= errors * estimate.stderr + 1e-9), (estimate, truth)
    assert np.all(estimate.stderr < 0.03 * np.maximum(1, np.abs(truth)))


def assert_same_draws(first, second, n=500, **options):
    xr.testing.assert_allclose(
        first.sample(n, seed=3, **options), second.sample(n, seed=3, **options), rtol=1e-11, atol=1e-11
    )


def slow(*values):
    """A case that mostly waits for the compiler, and so is left to `pytest -m slow`."""
    return pytest.param(*values, marks=pytest.mark.slow)
