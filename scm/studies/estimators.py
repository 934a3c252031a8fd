"""Runs estimators on the replications of one system: batched under JAX, or one DataFrame at a time."""

import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from scm.arguments import stream_keys
from scm.datasets import with_labels
from scm.engine.program import CPU_OPTIONS
from scm.engine.pure import Outputs
from scm.engine.runner import Plan
from scm.engine.sampling import drawn_in_streams, kept_in_streams
from scm.equations.system import System
from scm.errors import SCMError, listing, unknown
from scm.interventions import Arms
from scm.samples import Source
from scm.threads import in_threads
from scm.tracing.reuse import reused

FIELDS = ("estimate", "stderr", "low", "high")
_BATCH_VALUES, _CARD_BATCH_VALUES, _PROBES = 190_000, 2**27, 3

Estimator = Callable[[Any], Any]


class Misuse(SCMError):
    """The estimator is wrongly written, and has not just failed on one data set."""


class _Arrays(dict[str, Any]):
    """What a JAX estimator receives. Like a DataFrame, it gives its columns as attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _fields(result: Any, xp: Any) -> Any:
    result = result._asdict() if hasattr(result, "_asdict") else result
    given = dict(result) if isinstance(result, Mapping | pd.Series) else {"estimate": result}
    for name in (name for name in given if name not in FIELDS):
        raise Misuse(f"the estimator gave an {unknown('field', name, FIELDS)}")
    if "estimate" not in given or ("low" in given) != ("high" in given):
        raise Misuse(f"an estimator must give an estimate, and low only with high, but gave {listing(given)}")
    for name, value in given.items():
        if value is None or isinstance(value, str | tuple | list) or np.size(value) != 1:
            raise Misuse(f"the estimator's {name} must be one number, but is {value!r:.80}. For several, return a dict")
    return xp.stack([xp.asarray(given.get(name, math.nan), float).reshape(()) for name in FIELDS])


class Cell:
    """One system and one n. Replication r is its sample in stream r + 1."""

    def __init__(self, system: System, names: tuple[str, ...], n: int, seed: int, repeats: int) -> None:
        self._source, self._n, self._seed = Source(Arms((system,)), names, np.dtype(float), None), n, seed
        self._system, self._outputs = system, Outputs(system, self._source.needed)
        self._plan = Plan(system, self._outputs.scalars, np.dtype(float), per_stream=n)
        self._not_jax: dict[Estimator, str] = {}
        self.program = functools.cache(self._traced)
        self._device = self._plan.devices[0]
        width = len(self._outputs.scalars) * self._plan.period
        self.batch, self.work = max(1, _BATCH_VALUES // width), self._plan.rows * n * repeats
        if self._plan.is_on_cards:
            self.batch = 1 << min((_CARD_BATCH_VALUES // width or 1).bit_length() - 1, repeats.bit_length())

    def lines(self, replications: range) -> np.ndarray:
        """By scalar, replication and draw, with some spare draws."""
        return drawn_in_streams(self._plan, self._keys(replications), self._n)

    def _keys(self, replications: range) -> np.ndarray:
        return stream_keys(self._seed, range(replications.start + 1, replications.stop + 1))

    def _whole_batch(self, replications: range) -> Any:
        """Their lines, left where they are drawn, and already filled up to a batch."""
        return kept_in_streams(self._plan, self._keys(replications).take(range(self.batch), 0, mode="clip"), self._n)

    def columns(self, lines: np.ndarray) -> dict[str, np.ndarray]:
        """What an estimator sees of one replication, by component and draw."""
        system, by_name = self._system, dict(zip(self._outputs.scalars, lines[:, : self._n]))
        found = {}
        for name in self._source.needed:
            parts = system.schema.scalars([name])
            found[name] = np.array(
                [by_name[part] for part in parts], int if all(map(system.ranges.get, parts)) else float
            )[:, None]
        found = self._source.observed(found, range(self._n))
        return {name: found[name][:, 0] for name in self._source.names}

    def frame(self, lines: np.ndarray) -> pd.DataFrame:
        system, columns = self._system, dict[str, Any]()
        for name, values in self.columns(lines).items():
            attrs = {"states": system.equation(name, True).states}
            columns |= {part: with_labels(line, attrs) for part, line in zip(system.schema.scalars([name]), values)}
        return pd.DataFrame(columns, copy=False)

    def arrays(self, lines: np.ndarray) -> _Arrays:
        shaped = lambda name, values: jnp.asarray(values.T.reshape(-1, *self._system.schema.shape(name)))
        return _Arrays({name: shaped(name, values) for name, values in self.columns(lines).items()})

    def _traced(self, estimator: Estimator) -> Callable[..., Any]:
        def one(lines: jax.Array) -> Any:
            values = self._outputs(lines[:, : self._n])
            return _fields(estimator(_Arrays({name: values[name] for name in self._source.names})), jnp)

        blank = jax.ShapeDtypeStruct((len(self._outputs.scalars), self.batch, self._plan.period), float)
        # The wide vectors of the engine's options are not safe for every function that a user may call.
        passes = {name: CPU_OPTIONS[name] for name in ["xla_disable_hlo_passes"] if self._device.platform == "cpu"}
        return reused(jax.vmap(one, 1), blank, **passes)

    def _batched(self, program: Callable[..., Any], lines: Any) -> np.ndarray:
        """A short batch is filled up with its last replication, so that one program serves all."""
        full = lines if lines.shape[1] == self.batch else lines.take(range(self.batch), 1, mode="clip")
        with jax.enable_x64(True), jax.default_device(self._device):
            return np.asarray(program(full)[0])

    def way(self, estimator: Estimator, batched: bool | None) -> str:
        """As "batch", "frame" or "arrays". A function of a DataFrame is batched only if that changes nothing."""
        schema, program = self._system.schema, None
        if batched is False:
            return "frame"
        try:
            with warnings.catch_warnings(action="ignore"):  # A library may complain of what it is tried on.
                program = self.program(estimator)
        except Exception as error:
            if batched or isinstance(error, Misuse):
                raise SCMError(f"the estimator cannot run under JAX: {type(error).__name__}: {error}") from error
            self._not_jax[estimator] = f"{type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}"
            # JAX code that cannot be traced, such as a selection by a mask, may still run on plain arrays.
            lines = self.lines(range(_PROBES))
            fails = lambda shown: len(self.one_by_one(estimator, shown, lines)[1]) == _PROBES
            is_jax = isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError)
            return "arrays" if is_jax and fails(self.frame) and not fails(self.arrays) else "frame"
        under_jax = "arrays" if schema.selected else "batch"  # Selected data sets differ in size.
        if batched:
            return under_jax
        lines = self.lines(range(_PROBES))
        plain, errors = self.one_by_one(estimator, self.frame, lines)
        if len(errors) == _PROBES:
            return under_jax
        if schema.indicators or any(self._system.equation(name, True).states for name in self._source.names):
            return "frame"  # pandas skips NaN and shows labels, and JAX does neither.
        batches = [lines[:, at : at + self.batch] for at in range(0, _PROBES, self.batch)]
        found = np.concatenate([self._batched(program, batch) for batch in batches])[:_PROBES]
        return "batch" if np.allclose(found, plain, rtol=1e-10, atol=0, equal_nan=True) else "frame"

    def one_by_one(
        self, estimator: Estimator, shown: Callable[..., Any], lines: np.ndarray
    ) -> tuple[np.ndarray, list[str]]:
        found, errors = np.full((lines.shape[1], len(FIELDS)), np.nan), []
        for at in range(len(found)):
            try:
                found[at] = _fields(estimator(shown(lines[:, at])), np)
            except Misuse:
                raise
            except Exception as error:
                errors.append(f"{type(error).__name__}: {error}")
        return found, errors

    def run(
        self, estimators: Sequence[tuple[Estimator, str]], replications: range, advance: Callable[[float], None]
    ) -> tuple[np.ndarray, dict[int, str]]:
        """By estimator, replication and field; and the first error of each estimator that had one."""
        found, errors = np.empty((len(estimators), len(replications), len(FIELDS))), dict[int, str]()
        programs = {at: self.program(estimator) for at, (estimator, way) in enumerate(estimators) if way == "batch"}
        is_batched = len(programs) == len(estimators)
        size = self.batch if is_batched else min(self.batch, 64)

        def work(first: int) -> None:
            part = replications[first : first + size]
            lines = self._whole_batch(part) if is_batched else self.lines(part)
            for at, (estimator, way) in enumerate(estimators):
                if at in programs:
                    found[at, first : first + size] = self._batched(programs[at], lines)[: len(part)]
                    continue
                found[at, first : first + size], failed = self.one_by_one(estimator, getattr(self, way), lines)
                if failed:
                    errors.setdefault(at, failed[0])
                if len(failed) >= 50 and len(failed) == len(part):
                    why = self._not_jax.get(estimator, failed[0])
                    also = f". Under JAX it fails with {why}" * (why != failed[0])
                    raise SCMError(f"the estimator failed on {len(part)} data sets in a row: {failed[0]}{also}")
            advance(len(part))

        # A user's Python code need not be safe for threads.
        threads = len(replications) if is_batched and not self._plan.is_on_cards else 1
        in_threads(work, range(0, len(replications), size), threads)
        return found, errors
