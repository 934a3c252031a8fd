"""A model's sample as users see it: whole, in parts, or as a lazy Dataset."""

import functools
import math
import operator
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from scm import devices, limits
from scm.arguments import Words
from scm.datasets import as_dataset
from scm.engine.histories import Histories
from scm.engine.sampling import Sampler
from scm.equations.schema import Schema
from scm.equations.timeline import Timeline
from scm.errors import SCMError
from scm.interventions import Arms
from scm.tasks import Held

Columns = dict[str, np.ndarray]  # by component, arm and draw
_PART_VALUES = 2**23
_KEPT = "\0kept"


@dataclass(frozen=True, eq=False)
class Source:
    """Some variables of each arm, with missing cells as NaN, and with just the units that are selected."""

    arms: Arms
    names: tuple[str, ...]
    dtype: np.dtype
    steps: int | None
    device: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.arms, self.names, self.dtype, self.steps, self.device)

    @functools.cached_property
    def schema(self) -> Schema:
        first = self.arms.systems[0]
        return first.schema_for(self.steps) if isinstance(first, Timeline) else first.schema  # type: ignore[arg-type]

    @functools.cached_property
    def needed(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.names, *self.schema.selected, *self._masks.values()]))

    @functools.cached_property
    def _masks(self) -> dict[str, str]:
        return self.schema.masks(self.names)

    @functools.cached_property
    def _sampler(self) -> Callable[[Words, int, int], Columns]:
        if self.steps is None:
            return Sampler(self.arms.systems, self.needed, self.dtype)
        return Histories(self.arms.systems, self.needed, self.dtype, self.steps)

    @functools.cached_property
    def _description(self) -> tuple[list[Any], dict[str, Any]]:
        states = [self.arms.systems[0].equation(name, True).states for name in self.names]
        return states, {name: found for name in self.names if (found := self.schema.dimensions(name))}

    def columns(self, key: Words, draws: range) -> Columns:
        with devices.using(self.device):
            return self.observed(self._sampler(key, draws.start, draws.stop), draws)

    def observed(self, columns: Columns, draws: range) -> Columns:
        """Where arms select different units, those of any arm are kept, and are NaN in the others."""
        for name, mask in self._masks.items():
            is_missing = np.repeat(columns[mask] == 1, len(columns[name]) // len(columns[mask]), 0)
            columns[name] = np.where(is_missing, self.dtype.type("nan"), columns[name].astype(self.dtype, copy=False))
        if not self.schema.selected:
            return columns
        is_kept = np.all([columns[name][0] == 1 for name in self.schema.selected], 0)
        kept = np.flatnonzero(np.any(is_kept, 0))
        found = {name: columns[name][..., kept] for name in self.names}
        if self.arms.dimensions:
            found = {
                name: np.where(is_kept[:, kept], v.astype(self.dtype), self.dtype.type("nan"))
                for name, v in found.items()
            }
        return found | {_KEPT: draws.start + kept}

    def dataset(self, columns: Mapping[str, Any], attrs: dict[str, Any]) -> xr.Dataset:
        states, arrays = self._description
        data = as_dataset(self.names, columns, states, self.arms.dimensions, attrs, arrays)
        if _KEPT not in columns:
            return data
        kept = columns[_KEPT]
        return data.assign_coords(
            {"draw": kept} if isinstance(kept, np.ndarray) else xr.Coordinates({"draw": ("draw", kept)}, {})
        )

    @property
    def part_size(self) -> int:
        """Draws that take some tens of megabytes."""
        width = len(self.arms.systems) * sum(math.prod(self.schema.shape(name)) for name in self.needed)
        return 1 << (max(_PART_VALUES // width, 1).bit_length() - 1)

    def parts(self, key: Words, n: int, attrs: dict[str, Any]) -> Iterator[tuple[int, xr.Dataset]]:
        """Each with the number of units that were drawn for it."""
        for draws in _cut(n, self.part_size):
            yield len(draws), self.dataset(self.columns(key, draws), attrs)

    def lazy(self, key: Words, n: int, chunks: int, attrs: dict[str, Any]) -> xr.Dataset:
        try:
            from dask import array
            from dask.highlevelgraph import HighLevelGraph
        except ImportError:
            raise SCMError('chunks= needs Dask. Install the extra "dask"') from None
        if n > chunks * limits.CHUNKS:
            raise SCMError(
                f"a sample may have {limits.CHUNKS:,} chunks. Pass chunks={-(-n // limits.CHUNKS):,} or more"
            )
        cuts = list(_cut(n, chunks))
        sizes = self._selected_counts(key, cuts) if self.schema.selected else [*map(len, cuts)]
        # The source is one task's result, so that each worker plans it once.
        name, columns = f"sample-{secrets.token_hex(12)}", dict[str, Any]()
        layer: dict[Any, Any] = {(name, at): (_Chunk(key, draws), f"source-{name}") for at, draws in enumerate(cuts)}
        layer[f"source-{name}"] = (Held(self),)
        for column, blank in self.columns(key, range(0)).items():
            if column in self.names or column == _KEPT:
                own, zeros = f"column{len(columns)}-{name}", (0,) * (blank.ndim - 1)
                picks = {(own, *zeros, at): (operator.itemgetter(column), (name, at)) for at in range(len(cuts))}
                layers = HighLevelGraph({name: layer, own: picks}, {name: set(), own: {name}})
                columns[column] = array.Array(
                    layers, own, (*((size,) for size in blank.shape[:-1]), tuple(sizes)), meta=blank
                )
        return self.dataset(columns, attrs)

    def _selected_counts(self, key: Words, cuts: Sequence[range]) -> list[int]:
        """A lazy array must know its size, so the selection is drawn once in advance."""
        source = Source(self.arms, self.schema.selected, self.dtype, self.steps, self.device)
        return [len(source.columns(key, draws)[_KEPT]) for draws in cuts]


@dataclass(frozen=True)
class _Chunk:
    key: Words
    draws: range

    def __call__(self, source: Source) -> Columns:
        return source.columns(self.key, self.draws)


def _cut(n: int, size: int) -> Iterator[range]:
    return (range(at, min(at + size, n)) for at in range(0, max(n, 1), size))
