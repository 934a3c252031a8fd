"""A sample as a Dataset, and in the forms that other libraries take."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from scm import limits
from scm.errors import SCMError

_AXIS = "array_axis"  # marks the coordinate of components or of steps


def as_dataset(
    names: Sequence[str],
    columns: Mapping[str, Any],
    states: Sequence[Sequence[str] | None],
    sweeps: Mapping[str, Sequence[Any]],
    attrs: dict[str, Any],
    arrays: Mapping[str, Mapping[str, int]] | None = None,
) -> xr.Dataset:
    """Each column has a line of draws for each component and arm. `arrays` gives some their own dimensions."""
    sizes = {dim: len(values) for dim, values in sweeps.items()} | {"draw": columns[names[0]].shape[-1]}
    dims, shape, variables = tuple(sizes), tuple(sizes.values()), {}
    coords = {dim: coordinate(values) for dim, values in sweeps.items()}
    for name, labels in zip(names, states):
        if arrays and (own := arrays.get(name)):
            values = np.moveaxis(columns[name].reshape(*own.values(), *shape), range(len(own)), range(-len(own), 0))
            coords |= {dim: (dim, pd.RangeIndex(size), {_AXIS: 1}) for dim, size in own.items()}
            sizes |= own
        else:
            own, values = {}, columns[name].reshape(shape)
        variables[name] = xr.Variable((*dims, *own), values, labels and {"states": list(labels)}, fastpath=True)
    # The public constructor aligns and merges each variable, which takes longer than drawing 4,000 values of it.
    data = xr.Dataset._construct_direct(variables, set(), sizes, attrs)
    return data.assign_coords(coords) if coords else data


def coordinate(values: Sequence[Any]) -> Any:
    if isinstance(values, pd.Index):
        return values.to_flat_index().rename(None)
    return list(values)


def array_dimensions(data: xr.Dataset) -> list[Any]:
    """Those of components and steps."""
    return [dim for dim in data.dims if dim in data.coords and _AXIS in data[dim].attrs]


def by_component(data: xr.Dataset, dims: Sequence[Any] | None = None) -> xr.Dataset:
    """With a variable such as V[0] for each entry along these dimensions, or along those of all arrays."""
    if not (dims := array_dimensions(data) if dims is None else dims):
        return data
    axes = {name: [dim for dim in array.dims if dim in dims] for name, array in data.items()}
    if (count := sum(math.prod(data.sizes[dim] for dim in own) for own in axes.values())) > limits.TABLE_COLUMNS:
        raise SCMError(f"this would make {count:,} columns. Ask for a row for each step, with long=True or --long")
    found = {}
    for name, own in axes.items():
        variable = data[name].variable.transpose(*own, ...)
        labels = itertools.product(*([f"[{at}]" for at in data[dim].values.tolist()] for dim in own))
        for label, at in zip(labels, np.ndindex(variable.shape[: len(own)])):
            found[str(name) + "".join(label)] = xr.Variable(
                variable.dims[len(own) :], variable.data[at], variable.attrs, fastpath=True
            )
    rest = data.drop_vars([*axes, *dims])
    sizes = {dim: size for dim, size in data.sizes.items() if dim not in dims}
    return xr.Dataset._construct_direct(found, set(), sizes, data.attrs).assign_coords(rest.coords)


def to_pandas(data: xr.Dataset, long: bool = False) -> pd.DataFrame:
    """One row a draw, with labels as categories. Each sweep's dimension becomes a column, ahead of the variables.

    Components and steps have a column each, such as V[0]. With `long`, each step has a row instead.
    """
    steps = ["step"] * (long and "step" in array_dimensions(checked_sample(data)))
    data = by_component(data, [dim for dim in array_dimensions(checked_sample(data)) if dim not in steps])
    sweeps = [dim for dim in data.dims if dim not in ("draw", *steps)]
    sizes = {dim: data.sizes[dim] for dim in [*sweeps, "draw", *steps]}
    keys = list(sizes) if steps else sweeps
    limits.require_memory(8 * (len(keys) + len(data)) * math.prod(sizes.values()), "this sample as a table")
    data, columns = data.compute() if data.chunks else data, {}
    for name in [*keys, *data.data_vars]:
        variable = data.variables[name] if name in data.variables else data[name].variable
        values = variable.values if variable.dims == tuple(sizes) else variable.set_dims(sizes).values
        columns[name] = with_labels(values.ravel(), variable.attrs)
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
    if "chain" in checked_sample(data).variables:
        raise SCMError("ArviZ needs the name 'chain' for a dimension. Rename the variable: data.rename(chain=...)")
    numbered = data.assign_coords(draw=np.arange(data.sizes["draw"]))
    return numbered.expand_dims(chain=[0]).transpose("chain", "draw", ...)


def checked_sample(data: xr.Dataset) -> xr.Dataset:
    if not isinstance(data, xr.Dataset) or "draw" not in data.dims:
        raise SCMError(
            f"expected a Dataset with the dimension draw, as model.sample(n) gives, but got {type(data).__name__}"
        )
    return data
