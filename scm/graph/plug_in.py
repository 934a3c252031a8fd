"""A formula's value, with probabilities from a finite model or frequencies from a table."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from scm import limits
from scm.datasets import to_pandas
from scm.errors import SCMError, listing, unknown
from scm.graph.formulas import Probability, Product, Sum, free_in

Joint = Callable[[Sequence[str]], xr.DataArray]


def evaluated(
    formula: Product, names: Sequence[str], treatments: Sequence[int], outcomes: Sequence[int], source: Any
) -> xr.DataArray:
    joint: Joint = source.joint if hasattr(type(source), "joint") else _Frequencies(source)
    named = lambda nodes: [names[node] for node in nodes]

    def factors(body: Product) -> Iterator[xr.DataArray]:
        for factor, power in body:
            if isinstance(factor, Probability):
                whole = joint(named(factor.of + factor.given))
                value = whole / whole.sum(named(factor.of))
            else:
                value = total(factor)
            yield (value if power > 0 else value.where(value > 0)) ** power

    @functools.cache
    def total(factor: Sum) -> xr.DataArray:
        parts, over = list(factors(factor.body)), named(factor.over)
        parts += [xr.ones_like(joint([name])) for name in over if not any(name in part.dims for part in parts)]
        while over:
            name = min(over, key=lambda name: _size([part for part in parts if name in part.dims]))
            using = _product([part for part in parts if name in part.dims])
            parts = [part for part in parts if name not in part.dims] + [using.sum(name, skipna=False)]
            over.remove(name)
        return _product(parts)

    x, y = named(treatments), named(outcomes)
    with np.errstate(all="ignore"):
        value = _product([xr.ones_like(joint(x)), *factors(formula)])
        if spare := named(sorted(free_in(formula) - {*treatments, *outcomes})):
            value = (
                value.where(value.notnull().all(y)).weighted(joint(spare)).mean(spare)
            )  # Any of their values serves.
    if (is_undefined := value.isnull().any(y).transpose(*x)).any():
        first = is_undefined[np.unravel_index(is_undefined.values.argmax(), is_undefined.shape)]
        raise SCMError(
            f"positivity fails for do({listing(f'{name}={first[name].item()}' for name in x)}): "
            "the formula conditions on values that never occur together"
        )
    return value.transpose(*x, *y).rename("probability")


def _size(parts: Sequence[xr.DataArray]) -> int:
    return math.prod({dim: size for part in parts for dim, size in part.sizes.items()}.values())


def _require_room(size: int) -> None:
    if size > limits.TABLE_ENTRIES:
        raise SCMError(f"the formula needs a table of {size:,} entries, and the limit is {limits.TABLE_ENTRIES:,}")


def _product(parts: Sequence[xr.DataArray]) -> xr.DataArray:
    """What has probability 0 contributes nothing, even where another factor is undefined."""
    _require_room(_size(parts))
    return functools.reduce(lambda a, b: (a * b).where((a != 0) & (b != 0), 0), parts)


class _Frequencies:
    def __init__(self, table: Any) -> None:
        if not isinstance(table, xr.Dataset | pd.DataFrame | Mapping):
            raise SCMError(f"expected a model or a table, but got {type(table).__name__}")
        if isinstance(table, xr.Dataset) and len(table.dims) > 1:
            raise SCMError(f"a table has one dimension, but this has {listing(table.dims)}")
        self._frame = (
            to_pandas(table.rename(dict.fromkeys(set(table.dims) - {"draw"}, "draw")))
            if isinstance(table, xr.Dataset)
            else pd.DataFrame(table)
        )
        self._coded = functools.cache(self._column)
        if self._frame.empty:
            raise SCMError("the table has no rows")

    def _column(self, name: str) -> tuple[np.ndarray, list[Any]]:
        if name not in self._frame:
            raise SCMError(unknown("column", name, map(str, self._frame)))
        codes, values = pd.factorize(self._frame[name], sort=True)
        if (codes < 0).any():
            raise SCMError(f"{name} has missing cells. Drop those rows, or fit a model and evaluate on that")
        if len(values) > limits.DISTRIBUTION_VALUES or (values.dtype.kind == "f" and 2 * len(values) > len(codes)):
            raise SCMError(f"{name} must be discrete, but has {len(values):,} values in {len(codes):,} rows")
        return codes, list(values)

    def __call__(self, names: Sequence[str]) -> xr.DataArray:
        codes, values = zip(*map(self._coded, names))
        _require_room(size := math.prod(shape := [len(each) for each in values]))
        counts = np.bincount(np.ravel_multi_index(codes, shape), minlength=size)
        return xr.DataArray(counts.reshape(shape) / len(self._frame), dict(zip(names, values)), names)
