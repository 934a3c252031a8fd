"""Cases in NetCDF. docs/files.md describes the format."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from scm import storage
from scm.arguments import plain
from scm.errors import SCMError
from scm.formats import netcdf
from scm.loading import parse
from scm.synthetic.cases import Case, Cases, as_arrays, as_sample

_FORMAT = 1
Target = str | os.PathLike[str]


def save_case(case: Case, path: Target) -> None:
    nodes, samples = case.graph.nodes, (case.data, *case.environments)
    dag = np.zeros((1, len(nodes), len(nodes)), bool)
    for a, _, b in case.graph.edges:
        dag[0, case.graph._number(a), case.graph._number(b)] = True
    lines = np.array([[column.values for column in sample.values()] for sample in samples], float)
    arrays = as_arrays(lines[:1], dag, list(map(str, case.data)), nodes)
    if case.environments:
        arrays["interventional"] = ("environment", "draw", "variable"), lines[1:].mT
        targets = [[name in sample.attrs["targets"] for name in nodes] for sample in case.environments]
        arrays["targets"] = ("environment", "effect"), np.array(targets, np.int8)
    described = [{"attrs": sample.attrs, "types": [str(v.dtype) for v in sample.values()]} for sample in samples]
    _save(arrays, [case], {"seed": case.seed, "settings": case.settings, "samples": described}, path)


def save_cases(cases: Cases, path: Target) -> None:
    _save(cases.arrays, cases, {"seed": cases.seed, "settings": cases.settings}, path)


def _save(arrays: xr.Dataset, cases: Sequence[Case], record: dict[str, Any], path: Target) -> None:
    netcdf.require_name(target := Path(path).expanduser())
    rows = [
        {"equations": case.model._as_text(), "equivalence_class": case.equivalence_class.to_text(), **case.sortability}
        for case in cases
    ]
    kind = lambda value: object if isinstance(value, str) else float
    columns = {name: ("model", np.array([row[name] for row in rows], kind(first))) for name, first in rows[0].items()}
    attrs = {"scm_datasets": _FORMAT, "record": json.dumps(record, default=plain)}
    netcdf.write(arrays.assign(columns).assign_attrs(attrs), target)


def load(path: Target) -> Case | Cases:
    """What `save` wrote."""
    arrays = netcdf.read(source := Path(path).expanduser())
    if (version := arrays.attrs.get("scm_datasets")) != _FORMAT:
        why = "it was not saved by scm.synthetic" if version is None else f"its format, {version}, needs a newer scm"
        raise SCMError(f"{source}: {why}")
    with storage.naming(source, KeyError, ValueError):
        record, texts = json.loads(arrays.attrs["record"]), arrays["equations"].values.tolist()
        if "samples" not in record:
            arrays.attrs = {}
            return Cases(arrays, lambda at: parse(texts[at]), record["seed"], record["settings"])
        model, tables = parse(texts[0]), [*arrays["data"].values, *np.asarray(arrays.get("interventional", []))]
        data, *environments = (
            as_sample(model, table.T, each["attrs"], each["types"]) for table, each in zip(tables, record["samples"])
        )
        return Case(model, data, tuple(environments), record["settings"])
