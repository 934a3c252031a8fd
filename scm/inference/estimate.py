"""The answer to a query."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from scm.arguments import require_level
from scm.errors import SCMError, listing

_SHOWN = 300


@dataclass(frozen=True, repr=False)
class Estimate:
    """A value with its Monte Carlo standard error.

    Both are floats or, for a distribution or a sweep, DataArrays. `n` draws from `seed` went into them.
    `note` says if a counterfactual rests on how noise is coupled between submodels.
    """

    value: Any
    stderr: Any
    exact: bool
    n: int
    seed: int
    note: str = ""

    def __float__(self) -> float:
        if isinstance(self.value, xr.DataArray):
            raise SCMError(f"this estimate has a value for each {listing(self.value.dims)}. Use .value.sel(...)")
        return self.value

    def __format__(self, specification: str) -> str:
        return format(float(self), specification) if specification else repr(self)

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The normal confidence interval for the Monte Carlo error."""
        require_level(level)
        reach = NormalDist().inv_cdf((1 + level) / 2) * self.stderr
        return self.value - reach, self.value + reach

    def __repr__(self) -> str:
        return "\n".join(self._lines() + [self.note] * bool(self.note))

    def _lines(self) -> list[str]:
        if not isinstance(self.value, xr.DataArray):
            return [with_error(self.value, self.stderr) + " (exact)" * self.exact]
        lines = []
        for index in itertools.islice(np.ndindex(self.value.shape), _SHOWN):
            where = ", ".join(f"{dim}={self.value[dim].values[at]}" for dim, at in zip(self.value.dims, index))
            lines.append(f"{where}: {with_error(self.value.item(*index), self.stderr.item(*index))}")
        return lines + [f"... and {self.value.size - _SHOWN:,} more"] * (self.value.size > _SHOWN)


def stacked(estimates: Sequence[Estimate], dimensions: Mapping[str, Sequence[Any]]) -> Estimate:
    """The estimates at each point of a grid, last dimension fastest, as one."""
    if not dimensions:
        return estimates[0]

    coords: dict[Any, Any] = dict(dimensions)
    fields = [[each.value for each in estimates], [each.stderr for each in estimates]]
    if isinstance(fields[0][0], xr.DataArray):
        # Distributions: a value that one arm cannot give has probability 0 there.
        fields = [list(xr.align(*parts, join="outer", fill_value=0)) for parts in fields]
        coords |= {dim: fields[0][0].get_index(dim) for dim in fields[0][0].dims}
        blank = _blank(coords)
    else:
        blank = _kept_blank(tuple((dim, *values) for dim, values in coords.items()), repr(coords))
    values, errors = (blank.copy(False, np.reshape(parts, blank.shape)) for parts in fields)
    is_exact = all(each.exact for each in estimates)
    note = max((each.note for each in estimates), key=len)
    return Estimate(values, errors, is_exact, max(each.n for each in estimates), estimates[0].seed, note)


def _blank(coords: Mapping[Any, Any]) -> xr.DataArray:
    coords = {dim: values if isinstance(values, pd.Index) else list(values) for dim, values in coords.items()}
    return xr.DataArray(np.zeros([len(values) for values in coords.values()]), coords, list(coords))


@functools.lru_cache(256)
def _kept_blank(axes: tuple[tuple[Any, ...], ...], spelling: str) -> xr.DataArray:
    """Building an index takes longer than an exact query does. The spelling tells 1 from 1.0."""
    return _blank({dim: values for dim, *values in axes})


def with_error(value: float, stderr: float, exact_digits: int = 10) -> str:
    """Both to the second digit of the error."""
    if not stderr > 1e-9 * abs(value):
        return f"{value:.{exact_digits}g}"
    digits = 1 - int(np.floor(np.log10(stderr)))
    return f"{value:.{max(digits, 0)}f} ± {stderr:.{max(digits, 0)}f}" if digits < 12 else f"{value:.4g} ± {stderr:.2g}"
