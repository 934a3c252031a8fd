"""Data with its truth: one case, or many of one size."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np
import pandas as pd
import xarray as xr

from scm import metrics
from scm.datasets import as_dataset, to_pandas
from scm.errors import SCMError
from scm.graph import Graph, MixedGraph
from scm.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """`data` is observational. Each of the `environments` has its `targets` and its `do` among its attrs."""

    model: Model
    data: xr.Dataset
    environments: tuple[xr.Dataset, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def seed(self) -> int:
        return self.data.attrs["seed"]

    @property
    def graph(self) -> Graph:
        return self.model.graph

    @functools.cached_property
    def equivalence_class(self) -> MixedGraph:
        """The CPDAG or, with latents, the PAG."""
        return self.graph.pag() if self.graph.latent else self.graph.cpdag()

    @functools.cached_property
    def sortability(self) -> dict[str, float]:
        """Each is NaN where it is undefined, as it is for labels or for a graph without edges."""
        found, frame = {}, to_pandas(self.data)
        for measure in metrics.varsortability, metrics.r2_sortability:
            try:
                found[measure.__name__] = measure(frame, self.graph)
            except SCMError:
                found[measure.__name__] = math.nan
        return found

    def pooled(self) -> pd.DataFrame:
        """All rows in one table, whose index is the environment: 0 for the observational data, then 1 and so on."""
        frames = dict(enumerate(map(to_pandas, (self.data, *self.environments))))
        return pd.concat(frames, names=["environment", "draw"]).droplevel("draw")

    def save(self, path: str | os.PathLike[str]) -> None:
        """As one NetCDF file, which `scm.synthetic.load` reads back."""
        from scm.synthetic import files

        files.save_case(self, path)

    def __repr__(self) -> str:
        sizes = f"{len(self.data)} variables, {len(self.graph.edges)} edges, {self.data.sizes['draw']:,} rows"
        return f"Case({sizes}, {len(self.environments)} environments, seed {self.seed})"


class Cases(Sequence[Case]):
    """`arrays` holds `data` by model, draw and variable, and `dag` by model, cause and effect, latents included.

    For linear models it holds `weights` and `noise_scale` too.
    """

    def __init__(
        self, arrays: xr.Dataset, model: Callable[[int], Model], seed: int, settings: Mapping[str, Any]
    ) -> None:
        self.arrays, self.seed, self.settings, self._model = arrays, seed, settings, model

    @property
    def data(self) -> xr.DataArray:
        return self.arrays["data"]

    def save(self, path: str | os.PathLike[str]) -> None:
        """As one NetCDF file, which `scm.synthetic.load` reads back."""
        from scm.synthetic import files

        files.save_cases(self, path)

    def __len__(self) -> int:
        return self.arrays.sizes["model"]

    def __iter__(self) -> Iterator[Case]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, at: int) -> Case: ...
    @overload
    def __getitem__(self, at: slice) -> list[Case]: ...
    def __getitem__(self, at: int | slice) -> Case | list[Case]:
        if isinstance(place := range(len(self))[at], range):
            return [self[each] for each in place]
        model = self._model(place)
        data = as_sample(model, self.data.values[place].T, {"seed": self.seed, "stream": place + 1})
        return Case(model, data, (), self.settings)

    def __repr__(self) -> str:
        count, rows, size = self.data.shape
        return f"Cases({count:,} models, {size} variables, {rows:,} rows each, seed {self.seed})"


def as_sample(model: Model, lines: np.ndarray, attrs: dict[str, Any], kinds: Sequence[str] = ()) -> xr.Dataset:
    """Lines of floats, as `model.sample` would have given them."""
    names = [name for name in model.variables if name not in model.latent]
    states = [model.states.get(name) for name in names] if model.states else [None] * len(names)
    kinds = kinds or ["int32" if labels else "float64" for labels in states]
    return as_dataset(names, {n: line.astype(kind) for n, line, kind in zip(names, lines, kinds)}, states, {}, attrs)


def as_arrays(data: np.ndarray, dags: np.ndarray, observed: Sequence[str], nodes: Sequence[str]) -> xr.Dataset:
    """`data` is by model, variable and draw."""
    arrays = {
        "data": (("model", "draw", "variable"), data.mT),
        "dag": (("model", "cause", "effect"), dags.view(np.int8)),
    }
    return xr.Dataset(arrays, {"variable": list(observed), "cause": list(nodes), "effect": list(nodes)})
