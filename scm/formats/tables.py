"""Samples as CSV, TSV or Parquet."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
import pyarrow.csv

from scm.errors import SCMError
from scm.storage import as_cell, kind_of, replacing

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def require_format(path: Path) -> None:
    suffix, is_zipped = kind_of(path)
    if suffix not in _DELIMITERS and (suffix != ".parquet" or is_zipped):
        raise SCMError(f"{path}: expected a name that ends in .csv, .tsv, .csv.gz, .tsv.gz or .parquet")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    require_format(path)
    suffix, is_zipped = kind_of(path)
    with replacing(path) as temporary:
        if suffix == ".parquet":
            frame.to_parquet(temporary, index=False)
        else:
            with pyarrow.output_stream(temporary, compression="gzip" if is_zipped else None) as sink:
                write_csv(frame, sink, _DELIMITERS[suffix])


def write_csv(frame: pd.DataFrame, sink: Any, delimiter: str = ",") -> None:
    columns = [
        pyarrow.array(
            column if column.dtype.kind in "biuf" else column.astype("category").cat.rename_categories(as_cell)
        )
        for _, column in frame.items()
    ]
    table = pyarrow.table(columns, names=[as_cell(name) for name in frame.columns])
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(delimiter=delimiter))
