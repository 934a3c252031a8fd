"""Samples to files, in bounded memory if they are lazy."""

import importlib.util
import itertools
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import xarray as xr

from scm import storage
from scm.datasets import checked_sample, to_pandas
from scm.errors import SCMError
from scm.formats import netcdf, tables
from scm.limits import cores


def is_zarr(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"


def is_table_name(path: Path) -> bool:
    """Raises if it names no format of samples."""
    if is_zarr(path) or netcdf.is_netcdf(path):
        return False
    tables.require_format(path, ".zarr, .nc, ")
    return True


def save(
    data: xr.Dataset,
    path: str | os.PathLike[str],
    *,
    long: bool = False,
    advance: Callable[[float], None] | None = None,
) -> None:
    """Write a sample as .parquet, .csv, .tsv, .nc or .zarr. The name appears only once the file is whole.

    `long` is as for `to_pandas`. `advance` is told each share of a Zarr store that has been written.
    """
    target = Path(path).expanduser()
    if is_table_name(target):
        sizes = checked_sample(data).chunksizes.get("draw", [data.sizes["draw"]])
        cuts = itertools.pairwise([0, *itertools.accumulate(sizes)])
        tables.write_tables((to_pandas(data.isel(draw=slice(*cut)).compute(), long) for cut in cuts), target)
    elif is_zarr(target):
        _write_zarr(checked_sample(data), target, advance)
    else:
        netcdf.write(checked_sample(data), target)


def _write_zarr(data: xr.Dataset, path: Path, advance: Callable[[float], None] | None) -> None:
    if not (importlib.util.find_spec("zarr") and importlib.util.find_spec("dask")):
        raise SCMError('writing Zarr needs Zarr and Dask. Install the extra "dask"')
    from dask import config
    from dask.callbacks import Callback

    if path.exists() and not any((path / name).is_file() for name in ("zarr.json", ".zgroup")):
        raise SCMError(f"{path} exists and is no Zarr store, so it is left alone")
    netcdf.require_plain_names(data, "Zarr")
    if len(set((sizes := data.chunksizes.get("draw", [0]))[:-1])) > 1 or sizes[-1] > sizes[0]:
        data = data.chunk(draw=max(sizes))  # Selection leaves uneven chunks, which Zarr does not take.
    plain = {name: {"compressors": None} for name, array in data.items() if array.dtype.kind == "f"}
    report = Callback(posttask=lambda key, result, graph, state, _: advance and advance(1 / len(graph)))
    with (
        storage.replacing_folder(path) as temporary,
        report,
        warnings.catch_warnings(),
        ThreadPoolExecutor(cores()) as pool,
        config.set(pool=pool),
    ):
        # With a pool of its own, no chunk is still being written when a failed store is removed.
        warnings.filterwarnings("ignore", message=".*(Zarr V3|Zarr format 3) specification")
        data.to_zarr(temporary, mode="w", encoding=plain, consolidated=True)
