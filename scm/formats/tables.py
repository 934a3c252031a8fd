"""Tables as CSV, TSV or Parquet, written a part at a time."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
import pyarrow.csv
import pyarrow.parquet

from scm.errors import SCMError
from scm.storage import as_cell, kind_of, replacing

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def require_format(path: Path, others: str = "") -> None:
    suffix, is_zipped = kind_of(path)
    if suffix not in _DELIMITERS and (suffix != ".parquet" or is_zipped):
        raise SCMError(f"{path}: expected a name that ends in {others}.csv, .tsv, .csv.gz, .tsv.gz or .parquet")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    write_tables([frame], path)


def write_tables(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """The rows of each frame in turn."""
    require_format(path)
    suffix, is_zipped = kind_of(path)
    with replacing(path) as temporary:
        if suffix == ".parquet":
            _write_parquet(frames, temporary)
        else:
            with pyarrow.output_stream(temporary, compression="gzip" if is_zipped else None) as sink:
                write_csv(frames, sink, _DELIMITERS[suffix])


def write_csv(frames: Iterable[pd.DataFrame], sink: Any, delimiter: str = ",") -> None:
    for at, frame in enumerate(frames):
        columns = [
            pyarrow.array(
                column if column.dtype.kind in "biuf" else column.astype("category").cat.rename_categories(_cell)
            )
            for _, column in frame.items()
        ]
        table = pyarrow.table(columns, names=[as_cell(name) for name in frame.columns])
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=not at, delimiter=delimiter))


def _cell(value: object) -> str:
    return as_cell(str(value))


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    first = next(frames := iter(frames))
    schema = pyarrow.Schema.from_pandas(first, preserve_index=False)
    schema = schema.with_metadata({**schema.metadata, "PANDAS_ATTRS": json.dumps(first.attrs)})
    # Random reals do not repeat or compress, and trying takes most of the time.
    repeating = [name for name, kind in first.dtypes.items() if kind.kind != "f"]
    options = {"use_dictionary": repeating, "write_statistics": False, "compression": "none"}
    with pyarrow.parquet.ParquetWriter(path, schema, **options) as writer:
        for frame in itertools.chain([first], frames):
            writer.write_table(pyarrow.Table.from_pandas(frame, schema, preserve_index=False, nthreads=1))
