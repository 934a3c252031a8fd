"""Evidence from users: one unit as a mapping, or a table of units in which a missing cell is unobserved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from scm.datasets import by_component, with_labels
from scm.equations.expressions import Column, Const, Expr, Var, op
from scm.equations.labels import position_of
from scm.equations.queries import fixed_value
from scm.equations.schema import components
from scm.equations.system import System
from scm.errors import SCMError, listing
from scm.inference.constraints import TRUE, Constraint
from scm.inference.exact import is_small_and_finite

UNIT = "unit"
_GAP = -(2**60)
_FEW_PATTERNS = 8


@dataclass(frozen=True)
class Pattern:
    """The rows in which the same variables are observed. A value is a constant, or one of the columns.

    The `optional` variables are observed too, except where their columns hold _GAP.
    """

    rows: Any
    values: dict[str, Expr]
    columns: list[np.ndarray]
    optional: dict[str, Expr] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.values, *self.optional]

    @property
    def events(self) -> list[Expr]:
        return [op("eq", Var(name), value) for name, value in self.values.items()] + self._optional_events()

    @property
    def constraints(self) -> list[Constraint]:
        certain = [Constraint(Var(name), value) for name, value in self.values.items()]
        return certain + [Constraint(event, TRUE) for event in self._optional_events()]

    def _optional_events(self) -> list[Expr]:
        return [
            op("if", op("eq", value, Const(_GAP)), TRUE, op("eq", Var(name), value))
            for name, value in self.optional.items()
        ]


@dataclass(frozen=True)
class Table:
    """Numbers, with positions for labels and NaN for what is missing."""

    system: System
    columns: dict[str, np.ndarray]
    index: pd.Index

    def patterns(self, may_join: bool = False) -> Iterator[Pattern]:
        """With `may_join`, many patterns of a small finite model come as one, which is quicker."""
        whole, gaps = {}, {}
        for at, (name, column) in enumerate(self.columns.items()):  # Each is read from memory once.
            if np.isfinite(column).all():
                whole[name] = self._described(at, name, column)
            elif np.isinf(column).any():
                raise SCMError(
                    f"{name} needs finite numbers, but row {self.index[np.isinf(column).argmax()]} is infinite"
                )
            else:
                gaps[name] = np.isnan(column)
        if not gaps:
            yield Pattern(slice(None), whole, [*self.columns.values()] or [np.zeros(len(self.index))])
            return
        keys = np.packbits(np.column_stack(list(gaps.values())), axis=1)
        kinds = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_inverse=True)[1]
        if may_join and kinds.max() >= _FEW_PATTERNS and is_small_and_finite(self.system, list(self.columns)):
            columns = [np.nan_to_num(column, nan=_GAP) for column in self.columns.values()]
            optional: dict[str, Expr] = {name: Column(at) for at, name in enumerate(self.columns) if name in gaps}
            yield Pattern(slice(None), whole, columns, optional)
            return
        order = np.argsort(kinds, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
            yield self._pattern(rows, [name for name in self.columns if name not in gaps or not gaps[name][rows[0]]])

    def _pattern(self, rows: np.ndarray, names: list[str]) -> Pattern:
        columns = [self.columns[name][rows] for name in names]
        values = {name: self._described(at, name, column) for at, (name, column) in enumerate(zip(names, columns))}
        return Pattern(rows, values, columns or [np.zeros(len(rows))])

    def _described(self, index: int, name: str, column: np.ndarray) -> Expr:
        bounds, has_zero = self.system.ranges[name], bool((column == 0).any())
        if not bounds or (column != np.floor(column)).any():
            return Column(index, None, has_zero)
        return Column(index, (min(bounds[0], column.min()), max(bounds[1], column.max())), has_zero)


def complete_pattern(system: System, names: Sequence[str], points: np.ndarray) -> Pattern:
    """`points` has a line of values for each name, and no missing cell."""
    (pattern,) = Table(system, dict(zip(names, points)), pd.RangeIndex(points.shape[1])).patterns()
    return pattern


def in_scalars(system: System, data: Any) -> Any:
    """Evidence or a table, with each array as its components. Those are its last axes."""
    if isinstance(data, xr.Dataset):
        return by_component(data)
    if not system.schema.shapes or not isinstance(data, Mapping):
        return data
    found = {}
    for name, value in data.items():
        if not (shape := system.schema.shape(name)):
            found[name] = value
            continue
        array = (
            np.asarray(_labelled(value.stack(all=value.dims))).reshape(value.shape)
            if isinstance(value, xr.DataArray)
            else np.asarray(value)
        )
        if array.shape[-len(shape) :] != shape:
            raise SCMError(f"{name} has the shape {shape}, but its values have {array.shape}")
        lines = array.reshape(*array.shape[: -len(shape)], -1).T
        found |= zip(components(name, shape), lines if lines.ndim > 1 else lines.tolist())
    return found


def is_table(data: Any) -> bool:
    if isinstance(data, xr.Dataset):
        return bool(data.dims)
    return isinstance(data, pd.DataFrame) or (isinstance(data, Mapping) and any(np.ndim(v) for v in data.values()))


def read_unit(system: System, data: Any, allows_missing: bool = False) -> Pattern:
    if isinstance(data, xr.Dataset):
        data = {name: _labelled(array.expand_dims(UNIT))[0] for name, array in data.items()}
    if not isinstance(data, Mapping | pd.Series):
        raise SCMError(
            f'expected evidence as a dict such as {{"X": 1}}, a DataFrame or a Dataset, but got {data!r:.80}'
        )
    states = {name: system.equation(name).states for name in dict(data)}
    seen = {name: value for name, value in data.items() if not (allows_missing and pd.isna(value))}
    return Pattern(slice(None), {name: fixed_value(name, states[name], value) for name, value in seen.items()}, [])


def read_table(system: System, data: Any) -> Table:
    if isinstance(data, xr.Dataset):
        if len(data.dims) > 1:
            raise SCMError(f"a table has one dimension, but this has {listing(data.dims)}. Pick a part with .isel()")
        (dimension,) = data.dims
        columns, index = {str(name): _labelled(array) for name, array in data.items()}, data.get_index(dimension)
    elif isinstance(data, pd.DataFrame):
        if data.columns.has_duplicates:
            raise SCMError(f"the table has two columns named {data.columns[data.columns.duplicated()][0]!r}")
        columns, index = dict(data.items()), data.index
    elif is_table(data):
        shapes = {np.shape(value) for value in data.values()} - {()}
        if len(shapes) > 1 or len(next(iter(shapes))) > 1:
            raise SCMError(f"columns must have one length, but these have the shapes {listing(sorted(shapes))}")
        index = pd.RangeIndex(*shapes.pop())
        columns = {name: _labelled(v) if np.ndim(v) else [v] * len(index) for name, v in data.items()}
    else:
        raise SCMError(f"expected a DataFrame, a Dataset or a dict of columns, but got {type(data).__name__}")
    if not len(index):
        raise SCMError("the table has no rows")
    return Table(system, {name: _numbers(system, name, column, index) for name, column in columns.items()}, index)


def _labelled(array: Any) -> Any:
    return with_labels(array.values, array.attrs) if isinstance(array, xr.DataArray) else array


def _numbers(system: System, name: str, column: Any, index: pd.Index) -> np.ndarray:
    states = system.equation(name).states
    column = column if hasattr(column, "dtype") else pd.Series(column)
    if not states and isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column, float)
    codes, values = pd.factorize(column)
    numbers = np.full(len(values) + 1, np.nan)
    for code, value in enumerate(values):
        try:
            numbers[code] = position_of(name, states, value) if states else fixed_value(name, None, value).value
        except SCMError as error:
            raise SCMError(f"in row {index[(codes == code).argmax()]}: {error}") from None
    return numbers[codes]
