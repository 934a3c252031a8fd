"""A user's table as complete columns of numbers and of categories, for methods that have no model to read it by."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import lapack

from scm import limits
from scm.datasets import by_component, with_labels
from scm.errors import SCMError, listing, unknown
from scm.formats.reading import load_table
from scm.graph.structure import lookalikes

FLAT = 1e-13  # a share of a variance that is only rounding
_FEW_VALUES = 10
_IDENTIFIER = re.compile(r"(?i:(.*[_ .])?(id|key)|index|row|unnamed: \d+|)|.*[a-z]I[Dd]")


@dataclass(frozen=True)
class Columns:
    """`values` has a line for each name. `levels` is 0 for numbers; a category is coded from 0 to `levels` - 1."""

    names: tuple[str, ...]
    values: np.ndarray
    levels: np.ndarray

    @property
    def rows(self) -> int:
        return self.values.shape[1]

    def listed(self, places: Iterable[int]) -> str:
        return listing(sorted(self.names[at] for at in places))

    def taken(self, places: Sequence[int] | np.ndarray) -> "Columns":
        return Columns(tuple(self.names[at] for at in places), self.values[places], self.levels[places])

    def require_rows(self, least: int, purpose: str) -> None:
        if self.rows < least:
            raise SCMError(
                f"{purpose} needs at least {least:,} rows, but the columns {listing(sorted(self.names))} have "
                f"{self.rows:,}. Add rows, or check that the table has a row for each unit"
            )

    def require_variation(self) -> None:
        if len(constant := np.flatnonzero(self.values.min(1) == self.values.max(1))):
            raise SCMError(f"the constant columns {self.listed(constant)} say nothing about dependence. Drop them")
        groups = defaultdict(list)
        for at in np.flatnonzero(self.levels).tolist():
            groups[pd.factorize(self.values[at].astype(np.int8))[0].astype(np.int8).tobytes()].append(at)
        for group in groups.values():
            if group[1:]:
                raise SCMError(f"the columns {self.listed(group)} repeat one another. Keep one of them")

    @functools.cached_property
    def correlation(self) -> np.ndarray:
        """Raises if columns are collinear: any of them, or a pair where there are too few rows to tell more."""
        size = len(self.names)
        limits.require_memory(8 * size * (2 * size + self.rows), f"the correlations of {size:,} columns", _FEWER)
        centred = self.values - self.values.mean(1, keepdims=True)
        if not ((reach := abs(centred[:, :16]).max(1)) > 1e-100).all() or reach.max() > 1e100:
            centred /= abs(centred).max(1, keepdims=True)  # Their squares would leave the range of a float.
        matrix = centred @ centred.T
        del centred
        matrix /= (spread := np.sqrt(matrix.diagonal()))
        matrix /= spread[:, None]
        if size + 2 <= self.rows:
            factor, order, rank, _ = lapack.dpstrf(matrix.T, tol=FLAT)
            if rank < size:
                weights, _ = lapack.dtrtrs(factor[:rank, :rank], factor[:rank, rank])
                raise collinear(self.listed(order[[*np.flatnonzero(abs(weights) > 1e-6), rank]] - 1))
        elif len(pairs := np.argwhere(np.triu(abs(matrix) > 1 - FLAT, 1))):
            raise collinear(self.listed(pairs[0]))
        return matrix


_FEWER = "Keep fewer columns."


def collinear(names: str) -> SCMError:
    return SCMError(f"the columns {names} are collinear: one is a linear function of the others. Drop one of them")


def as_frame(data: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Just these columns, if they are named. Those of an array are these in order, or else X1, X2 and so on."""
    if isinstance(data, str | os.PathLike):
        data = load_table(Path(data).expanduser())
    elif isinstance(data, xr.Dataset):
        coords = set((data := by_component(data)).coords)
        if len(data.dims) != 1:
            raise SCMError(f"a table has one dimension, but this has {listing(data.dims)}. Pick a part with .isel()")
        data = pd.DataFrame(
            {
                name: with_labels(array.values, array.attrs)
                for name, array in data.variables.items()
                if name not in coords
            },
            copy=False,
        )
    elif isinstance(data, xr.DataArray) and data.ndim == 2:
        data = data.transpose("draw" if "draw" in data.dims else data.dims[0], ...).to_pandas()
    elif isinstance(data, Mapping):
        if len(shapes := {np.shape(column) for column in data.values()}) != 1 or len(min(shapes)) != 1:
            raise SCMError(f"columns must have one length, but these have the shapes {listing(sorted(shapes))}")
        data = pd.DataFrame(dict(data))
    elif not isinstance(data, pd.DataFrame):
        array = np.asarray(data, object if isinstance(data, list | tuple) else None)
        if array.ndim != 2 or (names and array.shape[1] != len(names)):
            wanted = f"a column for each of {len(names)} observed nodes" if names else "a row for each unit"
            raise SCMError(f"expected a table with {wanted}, but got a {type(data).__name__} of shape {array.shape}")
        data = pd.DataFrame(array, columns=names or [f"X{at + 1}" for at in range(array.shape[1])], copy=False)
    frame = data.set_axis([str(name) for name in data.columns], axis=1)
    if frame.columns.has_duplicates:
        raise SCMError(f"the table has two columns named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one")
    for name in (name for name in names or () if name not in frame):
        raise SCMError(unknown("column", name, frame.columns))
    return frame[list(names)] if names else frame


def read_columns(frame: pd.DataFrame, categorical: Iterable[str] | None = None) -> Columns:
    """Labels are categories. So are the `categorical` columns, which by default are those of a few whole numbers."""
    names = tuple(frame.columns)
    chosen = None if categorical is None else {categorical} if isinstance(categorical, str) else set(categorical)
    for name in (chosen or set()).difference(names):
        raise SCMError(unknown("column", name, names))
    if not frame.size:
        raise SCMError(f"the table is empty: it has {len(frame)} rows and {len(names)} columns")
    levels = np.zeros(len(names), int)
    if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in set(frame.dtypes)):
        values = np.array(frame.to_numpy().T, float, order="C")
    else:
        values = np.empty(frame.shape[::-1])
        for at, (name, column) in enumerate(frame.items()):
            values[at], levels[at] = _coded(name, column)
    if len(broken := np.flatnonzero(~np.isfinite(values).all(1))):
        rows = (~np.isfinite(values[broken])).any(0).sum()
        raise SCMError(
            f"these columns have missing or infinite cells: {listing(names[at] for at in broken)}. Drop the columns, "
            f"or fill or drop the {rows:,} of {len(frame):,} rows that have one"
        )
    is_whole = (values[:, :32] == np.floor(values[:, :32])).all(1)
    for at, name in enumerate(names):
        line, is_chosen = values[at], chosen is not None and name in chosen
        if levels[at] or not (is_chosen or (is_whole[at] and (line == np.floor(line)).all())):
            continue
        codes, distinct = pd.factorize(line, sort=True)
        is_counter = len(line) > 2 * _FEW_VALUES and distinct[-1] - distinct[0] == len(line) - 1
        if len(distinct) == len(line) > 2 and (is_counter or _IDENTIFIER.fullmatch(name)):
            raise _identifier(name)
        if is_chosen or (chosen is None and len(distinct) <= min(_FEW_VALUES, len(line) / 2)):
            values[at], levels[at] = codes, len(distinct)
    for at in np.flatnonzero(levels > limits.CATEGORIES).tolist():
        raise SCMError(
            f"the column {names[at]} has {levels[at]:,} categories, and the limit is {limits.CATEGORIES}. "
            "Merge some, treat it as numbers, or drop it if it is an ID"
        )
    return Columns(names, values, levels)


def _coded(name: str, column: pd.Series) -> tuple[np.ndarray, int]:
    if column.dtype.kind in "mMc":
        raise SCMError(f"the column {name} holds {column.dtype}. Turn it into real numbers, or drop it")
    if pd.api.types.is_numeric_dtype(column := column.infer_objects()):
        return column.to_numpy(float, na_value=np.nan), 0
    codes, labels = pd.factorize(column, sort=True)
    if column.dtype != "category" and len(labels) > _FEW_VALUES:
        numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").to_numpy(float)
        if not (is_word := np.isnan(numbers)).any():
            return np.append(numbers, np.nan)[codes], 0
        if is_word.mean() < 0.5:
            raise SCMError(
                f"the column {name} holds numbers, but also {listing(map(repr, labels[is_word]), 3)}. "
                "Correct those cells, or drop their rows"
            )
    if len(labels) == len(column) > 2:
        raise _identifier(
            name, f", such as {labels[0]!r}. If those are numbers, save them as 1234.5. Otherwise drop it"
        )
    for group in lookalikes(map(str, labels)) if column.dtype != "category" else ():
        raise SCMError(
            f"in the column {name}, {' and '.join(map(repr, group))} "
            "look like one label. Spell them alike or, if they differ, make the column a pandas Categorical"
        )
    return np.where(codes < 0, np.nan, codes), len(labels)


def _identifier(name: str, remedy: str = ". Drop it") -> SCMError:
    return SCMError(f"the column {name} looks like an ID, since it has another value in every row{remedy}")
