"""NetCDF files."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xarray as xr

from scm import limits, storage
from scm.errors import SCMError

SUFFIXES = (".nc", ".nc4", ".netcdf")


def is_netcdf(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def require_name(path: Path) -> None:
    if not is_netcdf(path):
        raise SCMError(f"{path}: this is saved as NetCDF, so expected a name that ends in .nc")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[xr.Dataset]:
    with storage.naming(path, ValueError):
        path.open("rb").close()
        with xr.open_dataset(path) as data:
            yield data


def attributes(path: Path) -> dict[Any, Any]:
    with _opened(path) as data:
        return data.attrs


def read(path: Path) -> xr.Dataset:
    with _opened(path) as data:
        limits.require_memory(2 * data.nbytes, "its content", "Open it with xarray, and pick a part.")
        return data.load()


def require_plain_names(data: xr.Dataset, form: str) -> None:
    for name in map(str, data.variables):
        if {*name} & {*"/\\\0"} or name in (".", "..", "zarr.json") or name.startswith("__"):
            raise SCMError(f"{form} cannot hold a variable named {name!r}. Rename it, or write Parquet")


def write(data: xr.Dataset, path: Path) -> None:
    require_name(path)
    require_plain_names(data, "NetCDF")
    with storage.replacing(path) as temporary:
        data.to_netcdf(temporary, engine="h5netcdf")
