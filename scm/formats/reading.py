"""Tables of data from CSV, TSV, Parquet and NetCDF files."""

import collections
import csv
import gzip
import re
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from scm import limits
from scm.datasets import by_component, with_labels
from scm.errors import SCMError, listing
from scm.formats import netcdf
from scm.storage import from_cell, kind_of, naming

_TEXTS = (".csv", ".tsv", ".txt", ".tab", ".dat")
_OPENING_LINES = 200
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "?", "."]  # "None" is often a label.
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def load_table(path: Path) -> pd.DataFrame:
    suffix, is_zipped = kind_of(path)
    content = netcdf.read(path) if netcdf.is_netcdf(path) else None
    with naming(path, ValueError, csv.Error):
        if content is not None:
            return _from_netcdf(content)
        if suffix == ".parquet" and not is_zipped:
            return pd.read_parquet(path)
        if suffix not in _TEXTS:
            raise SCMError("expected a name that ends in .csv, .tsv or .txt, with or without .gz; .parquet; or .nc")
        try:
            return _from_text(path, is_zipped)
        except UnicodeDecodeError:  # It comes from one buffer, so it has no line.
            raise SCMError("this is not UTF-8 text. Save the file as UTF-8") from None


def _from_netcdf(data: xr.Dataset) -> pd.DataFrame:
    if "scm_datasets" in data.attrs:
        raise SCMError("this holds generated data sets. Open it with scm.synthetic.load, and pass its data")
    arrays = {name: array.squeeze() for name, array in by_component(data).items() if array.size > 1}
    if len(arrays) == 1 and (only := next(iter(arrays.values()))).ndim == 2:
        return only.transpose(max(only.dims, key=only.sizes.__getitem__), ...).to_pandas()
    if len(dims := {dim for array in arrays.values() for dim in array.dims}) != 1:
        raise SCMError(f"a table has one dimension, but this has {listing(sorted(map(str, dims))) or 'none'}")
    return pd.DataFrame({name: with_labels(array.values, array.attrs) for name, array in arrays.items()})


def _from_text(path: Path, is_zipped: bool) -> pd.DataFrame:
    def opened() -> Any:
        return (gzip.open if is_zipped else open)(path, "rt", encoding="utf-8-sig")

    with opened() as file:
        lines = list(islice(iter(lambda: file.readline(limits.LINE_BYTES), ""), _OPENING_LINES))
        if any(len(line) == limits.LINE_BYTES for line in lines) or any("\0" in line for line in lines):
            raise SCMError("this is no table of UTF-8 text. Save the file as UTF-8, with a line for each row")
        size = sum(map(len, lines))
        while is_zipped and (part := file.read(2**24)):  # Refuse a bomb before any of it is held.
            if (size := size + len(part)) > limits.UNZIPPED_TABLE_BYTES:
                raise SCMError(f"a gzipped table may hold {limits.UNZIPPED_TABLE_BYTES // 2**30} GiB. Use Parquet")
    limits.require_memory(4 * max(size, path.stat().st_size), "this table", "Keep fewer rows or columns.")
    separator, rows = max(((mark, _cells(lines, mark)) for mark in "\t;|, "), key=_evenness)
    widths = [sum(map(bool, cells)) for _, cells in rows]
    if not rows or max(widths) < 2:
        raise SCMError("expected a row of names and rows of data, with commas, semicolons or tabs between the cells")
    usual = collections.Counter(width for width in widths if width > 1).most_common(1)[0][0]
    at = next(at for at, width in enumerate(widths) if width > 1 and width >= usual - 1 and _is_top(rows, at, usual))
    (line, top), body = rows[at], [cell for _, cells in rows[at + 1 :] for cell in cells]
    commas = [cell for cell in body if _DECIMAL_COMMA.fullmatch(cell)]
    if not body:
        raise SCMError("the table has names, but no rows")
    if commas and all(map(_GROUPED.fullmatch, commas)):
        raise SCMError(f"{commas[0]} may have a decimal comma or a thousands mark. Save numbers as 1234.5")
    if all(re.fullmatch(r"[-+]?[\d.,]*([eE][-+]?\d+)?", cell) for cell in top) and top != [*map(str, range(len(top)))]:
        raise SCMError(f"line {line} holds numbers where the columns' names were expected. Add a row of names")
    with opened() as file:
        frame = pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            header=None,
            skiprows=line,
            decimal="," if commas else ".",
            skipinitialspace=separator != "\t",
            keep_default_na=False,
            na_values=_MISSING,
            low_memory=False,
        )
    return _tidied(frame, [from_cell(cell) for cell in top], line)


def _cells(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, each with its number."""
    texts = [line.strip() for line in lines] if separator == " " else lines
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=separator != "\t")
    try:
        rows = [(line, [cell.strip() for cell in cells]) for line, cells in enumerate(reader, 1)]
    except csv.Error:
        return []
    return [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("sep=")]


def _evenness(split: tuple[str, list[tuple[int, list[str]]]]) -> int:
    """How many rows a separator cuts into one number of cells. A title may hold a comma, and so may a decimal."""
    return max(collections.Counter(len(cells) for _, cells in split[1] if len(cells) > 1).values(), default=0)


def _is_top(rows: list[tuple[int, list[str]]], at: int, usual: int) -> bool:
    """A row that is one name short is the header only if no fuller row of words follows, as after a title."""
    if sum(map(bool, rows[at][1])) >= usual or at + 1 == len(rows):
        return True
    return any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in rows[at + 1][1])


def _tidied(frame: pd.DataFrame, names: list[str], line: int) -> pd.DataFrame:
    used = frame.notna().any().to_numpy().nonzero()[0]
    if len(used) and used[-1] >= len(names):
        raise SCMError(f"line {line} has {len(names)} names, but rows have {used[-1] + 1} cells. Name each column")
    frame = frame.reindex(columns=[at for at, name in enumerate(names) if name or at in used])
    for at in frame.select_dtypes(exclude=["number", "bool"]):
        spelt = {cell: from_cell(cell.strip()) if isinstance(cell, str) else cell for cell in frame[at].unique()}
        frame[at] = frame[at].map({cell: None if word in _MISSING else word for cell, word in spelt.items()})
    return frame.dropna(how="all").set_axis([names[at] or f"Unnamed: {at}" for at in frame], axis=1)
