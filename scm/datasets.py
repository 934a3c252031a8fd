"""A sample as a Dataset, and in the forms that other libraries take."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from scm import limits
from scm.errors import SCMError


def as_dataset(
    names: Sequence[str],
    columns: Mapping[str, np.ndarray],
    states: Sequence[Sequence[str] | None],
    sweeps: Mapping[str, Sequence[Any]],
    attrs: dict[str, Any],
) -> xr.Dataset:
    """Each column has a line of draws for each arm."""
    sizes = {dim: len(values) for dim, values in sweeps.items()} | {"draw": columns[names[0]].shape[-1]}
    dims, shape = tuple(sizes), tuple(sizes.values())
    variables = {
        name: xr.Variable(dims, columns[name].reshape(shape), labels and {"states": list(labels)}, fastpath=True)
        for name, labels in zip(names, states)
    }
    # The public constructor aligns and merges each variable, which takes longer than drawing 4,000 values of it.
    data = xr.Dataset._construct_direct(variables, set(), sizes, attrs)
    return data.assign_coords({dim: coordinate(values) for dim, values in sweeps.items()}) if sweeps else data


def coordinate(values: Sequence[Any]) -> Any:
    if isinstance(values, pd.Index):
        return values.to_flat_index().rename(None)
    return list(values)


def to_pandas(data: xr.Dataset) -> pd.DataFrame:
    """One row a draw, with labels as categories. Each sweep's dimension becomes a column, ahead of the variables."""
    sweeps = [dim for dim in _checked(data).dims if dim != "draw"]
    sizes = {dim: data.sizes[dim] for dim in [*sweeps, "draw"]}
    limits.require_memory(data.nbytes + 8 * len(sweeps) * math.prod(sizes.values()), "this sample as a table")
    columns = {}
    for name in [*sweeps, *data.data_vars]:
        variable = data[name].variable
        columns[name] = with_labels(variable.set_dims(sizes).values.ravel(), variable.attrs)
    frame = pd.DataFrame(columns)
    frame.attrs = dict(data.attrs)
    return frame


def with_labels(values: np.ndarray, attrs: Mapping[Any, Any]) -> Any:
    if (states := attrs.get("states")) is None:
        return values
    # NetCDF gives back a single label as a plain string, and where() turns masked codes into NaN.
    codes = np.nan_to_num(values, nan=-1).astype(int) if values.dtype.kind == "f" else values
    return pd.Categorical.from_codes(codes, np.atleast_1d(states).tolist())


def to_arviz(data: xr.Dataset) -> xr.Dataset:
    """The sample as one chain, with the dimensions `chain` and `draw` that ArviZ's summaries and plots take."""
    if "chain" in _checked(data).variables:
        raise SCMError("ArviZ needs the name 'chain' for a dimension. Rename the variable: data.rename(chain=...)")
    numbered = data.assign_coords(draw=np.arange(data.sizes["draw"]))
    return numbered.expand_dims(chain=[0]).transpose("chain", "draw", ...)


def _checked(data: xr.Dataset) -> xr.Dataset:
    if not isinstance(data, xr.Dataset) or "draw" not in data.dims:
        raise SCMError(
            f"expected a Dataset with the dimension draw, as model.sample(n) gives, but got {type(data).__name__}"
        )
    return data
