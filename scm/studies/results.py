"""What a study found, each figure with its Monte Carlo error (Morris, White and Crowther 2019)."""

import functools
import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import xarray as xr

from scm.arguments import checked_whole
from scm.errors import SCMError, listing
from scm.inference.answers import UNSEEN_DRAWS
from scm.inference.estimate import Estimate, with_error
from scm.model import Model, model_of
from scm.text import aligned

REPLICATION = "replication"
_MEASURES = ("bias", "variance", "rmse", "coverage")
_SHOWN = 200


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """`estimates` has every replication's estimate, stderr, low and high. `summary` has each measure and its error."""

    model: Model
    estimates: xr.Dataset
    truth: Estimate | None

    @functools.cached_property
    def summary(self) -> xr.Dataset:
        data, template = self.estimates, self.estimates.estimate.isel({REPLICATION: 0})
        spread_out = lambda value: (xr.zeros_like(template) + value).transpose(*template.dims).values[..., None]
        truth, doubt = map(spread_out, (self.truth.value, self.truth.stderr) if self.truth else (math.nan,) * 2)
        values, is_good = data.estimate.values, np.isfinite(data.estimate.values)
        reach = NormalDist().inv_cdf((1 + data.level) / 2) * data.stderr.values
        low, high = (
            np.where(np.isnan(data[end]), values + sign * reach, data[end]) for end, sign in (("low", -1), ("high", 1))
        )
        has_interval = is_good & ~np.isnan(low + truth) & ~np.isnan(high)
        with np.errstate(all="ignore"):
            mean, mean_error, count = _averaged(values, is_good)
            variance, variance_error, _ = _averaged((values - mean) ** 2 * count / (count - 1), is_good)
            squares, squares_error, _ = _averaged((values - truth) ** 2, is_good)
            covered = lambda point: _averaged((low <= point) & (point <= high), has_interval)
            coverage, coverage_error, intervals = covered(truth)
            # A sampled truth moves each measure too.
            moved = (covered(truth + doubt)[0] - covered(truth - doubt)[0]) / 2
            found = {
                "mean": (mean, mean_error),
                "truth": (truth, doubt),
                "bias": (mean - truth, np.hypot(mean_error, doubt)),
                "variance": (variance, variance_error),
                "rmse": (
                    squares**0.5,
                    np.where(squares == 0, 0, np.hypot(squares_error / 2, (mean - truth) * doubt) / squares**0.5),
                ),
                "coverage": (coverage, np.maximum(np.hypot(coverage_error, moved), UNSEEN_DRAWS / intervals)),
            }
        arrays = {name + suffix: part for name, pair in found.items() for suffix, part in zip(("", "_stderr"), pair)}
        arrays |= {"failures": values.shape[-1] - count, "intervals": intervals}
        return xr.Dataset(
            {name: (template.dims, array[..., 0]) for name, array in arrays.items()}, template.coords, data.attrs
        )

    def _measure(self, name: str) -> Estimate:
        if not self._has(name):
            need = "a truth" + ", and an estimator that gives stderr, or low and high" * (name == "coverage")
            raise SCMError(f"{name} needs {need}")
        value, error = (
            part if part.ndim else part.item() for part in (self.summary[name], self.summary[f"{name}_stderr"])
        )
        return Estimate(value, error, False, self.estimates.sizes[REPLICATION], self.estimates.seed)

    def _has(self, name: str) -> bool:
        return bool(self.summary[name].notnull().any())

    mean = property(lambda self: self._measure("mean"))
    bias = property(lambda self: self._measure("bias"))
    variance = property(lambda self: self._measure("variance"))
    rmse = property(lambda self: self._measure("rmse"))
    coverage = property(lambda self: self._measure("coverage"))

    def data(self, replication: int, **where: Any) -> xr.Dataset:
        """One replication's data set, drawn again by itself. Keywords pick the point of each sweep, and n."""
        at = checked_whole(REPLICATION, replication, 0, self.estimates.sizes[REPLICATION] - 1)
        arms, dims = self.model._arms, [str(dim) for dim in self.summary.dims if dim != "estimator"]
        if set(where) != set(dims):
            raise SCMError(
                f"expected a value for each of: {listing(dims) or 'nothing'}, but got {listing(where) or 'none'}"
            )
        for dim, value in where.items():
            if value not in (known := self.estimates[dim].values.tolist()):
                raise SCMError(f"{dim} takes one of {listing(known)}, but got {value!r}")
        point = [arms.dimensions[dim].index(where[dim]) for dim in arms.dimensions]
        model = model_of(arms.systems[int(np.ravel_multi_index(point, arms.shape)) if point else 0])
        return model.sample(self.estimates.attrs.get("n") or where["n"], self.estimates.seed, stream=at + 1)

    def plot(self, along: str | None = None) -> Any:
        """A Matplotlib figure of each measure with its 95% interval, along n or another dimension."""
        from scm.plots import grid_figure

        summary = (
            self.summary if "estimator" in self.summary.dims else self.summary.expand_dims(estimator=["estimator"])
        )
        shown = {name: (summary[name], summary[f"{name}_stderr"]) for name in self._shown}
        return grid_figure(shown, "estimator", along, {"bias": 0, "coverage": self.estimates.level})

    @property
    def _shown(self) -> list[str]:
        return ["mean"] * (self.truth is None) + [*filter(self._has, _MEASURES)]

    def __repr__(self) -> str:
        summary, has_failed = self.summary, bool(self.summary.failures.any())
        dims, names = list(summary.failures.dims), ["truth"] * (self.truth is not None) + self._shown
        rows = [[*map(str, dims), *names, *["failures"] * has_failed]]
        for at in list(np.ndindex(summary.failures.shape))[:_SHOWN]:
            pairs = ((summary[name].values[at], summary[f"{name}_stderr"].values[at]) for name in names)
            cells = ["" if np.isnan(value) else with_error(float(value), float(error), 6) for value, error in pairs]
            rows.append(
                [
                    *(str(summary[dim].values[i]) for dim, i in zip(dims, at)),
                    *cells,
                    *[str(summary.failures.values[at])] * has_failed,
                ]
            )
        title = f"{self.estimates.sizes[REPLICATION]:,} replications, each figure ± its Monte Carlo standard error"
        return "\n".join([title, *aligned(rows), *["... and more in .summary"] * (summary.failures.size > _SHOWN)])


def _averaged(values: np.ndarray, is_kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean along the last axis, its standard error, and the count."""
    count = is_kept.sum(-1, keepdims=True)
    mean = np.where(is_kept, values, 0).sum(-1, keepdims=True) / count
    return mean, np.sqrt((np.where(is_kept, values - mean, 0) ** 2).sum(-1, keepdims=True) / count / (count - 1)), count
