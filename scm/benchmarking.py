"""Discovery methods, scored over a grid of cases."""

import functools
import hashlib
import inspect
import itertools
import math
import numbers
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from scm import discover, limits, metrics, tasks
from scm.arguments import checked_seed, checked_whole, plain, require_choice
from scm.datasets import to_pandas
from scm.errors import SCMError, unknown
from scm.interventions import coordinates_of
from scm.journal import Journal
from scm.metrics.scores import SCORES
from scm.synthetic import Case, dataset

Row = dict[str, Any]
_NUMBERS = (*SCORES, "seconds", "tests")
_SORTABILITIES = ("varsortability", "r2_sortability")


def benchmark(
    methods: Any,
    cases: Mapping[str, Any] | Sequence[Case] | Case,
    seeds: int | Iterable[int] | None = None,
    *,
    against: str = "class",
    convention: str | Mapping[str, str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    client: Any = None,
) -> xr.Dataset:
    """Each method's scores, seconds and error on each case.

    A method is a name such as "pc", or a function of a DataFrame. `cases` are Cases, or keywords of
    `synthetic.dataset` among which each list becomes a dimension, beside that of the `seeds` (5 by default).
    A `checkpoint` file keeps each score as it comes, and a later run takes it from there.
    """
    require_choice("value of against", against, ("class", "dag"))
    named, (coords, specs), journal = _named(methods), _grid(cases, seeds), Journal(checkpoint)
    conventions = convention if isinstance(convention, Mapping) else dict.fromkeys(named, convention)
    for name in conventions.keys() - named.keys():
        raise SCMError(unknown("method", name, named))
    prints = {name: _fingerprint(method) if checkpoint else "" for name, method in named.items()}
    work = _Work(named, prints, conventions, against, journal.entries)
    shape = (len(named), math.prod(map(len, coords.values())))
    found = {name: np.full(shape, np.nan) for name in _NUMBERS} | {"error": np.full(shape, "", object)}
    sortable = {name: np.full(shape[1], np.nan) for name in _SORTABILITIES}
    results = enumerate(map(work.rows, specs)) if client is None else tasks.on_cluster(client, work, specs)
    with tasks.progress_bar("Benchmark", math.prod(shape), progress) as advance:
        for place, rows in results:
            for at, (key, row) in enumerate(rows):
                if key not in journal.entries and not row["error"]:
                    journal.add(key, row)
                for name, value in row.items():
                    (found[name][at] if name in found else sortable[name])[place] = value
                advance(1)
    sizes = tuple(map(len, coords.values()))
    variables = {name: (("method", *coords), array.reshape(-1, *sizes)) for name, array in found.items()}
    variables |= {name: (tuple(coords), array.reshape(sizes)) for name, array in sortable.items()}
    return xr.Dataset(variables, {"method": list(named), **coords}, {"against": against})


def plot_benchmark(results: xr.Dataset, score: str = "shd", along: str | None = None) -> Any:
    """A Matplotlib figure of each method's mean score with its 95% interval, and a panel for each other setting."""
    from scm.plots import grid_figure

    require_choice("score", score, _NUMBERS)
    repeated = [dim for dim in ("seed", "case") if dim in results.dims and dim != along]
    values = results[score]
    spread = values.std(repeated) / np.sqrt((values.count(repeated) - 1).where(lambda count: count > 0))
    return grid_figure({score: (values.mean(repeated), spread)}, "method", along)


@dataclass(frozen=True)
class _Work:
    methods: Mapping[str, Callable[..., Any]]
    fingerprints: Mapping[str, str]
    conventions: Mapping[str, str | None]
    against: str
    known: Mapping[str, Row]

    def __call__(self, spec: Case | Mapping[str, Any]) -> list[tuple[str, Row]]:
        return list(self.rows(spec))

    def rows(self, spec: Case | Mapping[str, Any]) -> Iterator[tuple[str, Row]]:
        case = spec if isinstance(spec, Case) else dataset(**spec)
        content = hashlib.blake2b(case.graph.to_text().encode(), digest_size=12)
        for column in case.data.variables.values():
            content.update(np.ascontiguousarray(column.values).data)
        for name in self.methods:
            key = f"{name} {self.fingerprints[name]} {content.hexdigest()} {self.against} {self.conventions.get(name)}"
            yield key, self.known.get(key) or self._scored(name, case) | case.sortability

    def _scored(self, name: str, case: Case) -> Row:
        frame, start = to_pandas(case.data), time.perf_counter()
        try:
            found = self.methods[name](frame)
            seconds = time.perf_counter() - start
            scores = metrics.score(found, case.graph, self.against, convention=self.conventions.get(name))
        except (Exception, SystemExit) as error:
            return {"error": f"{type(error).__name__}: {error}"}
        tests = found.tests if isinstance(found, discover.Discovery) else math.nan
        return scores | {"seconds": seconds, "tests": tests, "error": ""}


def _named(methods: Any) -> dict[str, Callable[..., Any]]:
    if isinstance(methods, Mapping):
        pairs = [(str(name), method) for name, method in methods.items()]
    else:
        listed = methods if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
        pairs = [(getattr(getattr(each, "func", each), "__name__", str(each)), each) for each in listed]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise SCMError('expected at least one method, each with a name of its own, as in {"mine": function}')
    for _, method in pairs:
        if not callable(method):
            require_choice("method", method, discover.METHODS)
    return {name: method if callable(method) else discover.METHODS[method] for name, method in pairs}


def _fingerprint(method: Any) -> str:
    """Of its code and the plain values that it reads, so that an edited method runs again."""
    return hashlib.blake2b(repr(_described(method) or _described(method.__call__)).encode(), digest_size=8).hexdigest()


def _described(value: Any) -> Any:
    if isinstance(value, str | bytes | numbers.Real):
        return value
    if isinstance(value, functools.partial):
        return _described((value.func, value.args, *sorted(value.keywords.items())))
    if inspect.iscode(value):
        return _described((value.co_code, value.co_names, value.co_consts))
    if inspect.ismethod(value):
        return _described((value.__func__, *getattr(value.__self__, "__dict__", {}).items()))
    if inspect.isfunction(value):
        found = inspect.getclosurevars(value)
        read = sorted((name, each) for name, each in {**found.globals, **found.nonlocals}.items() if not callable(each))
        return _described((value.__code__, value.__defaults__, *read))
    return [*map(_described, value)] if isinstance(value, tuple) else None


def _grid(cases: Any, seeds: Any) -> tuple[dict[str, list[Any]], Iterable[Any]]:
    """The dimensions' coordinates, and for each point a Case or the keywords of one."""
    cases = [cases] if isinstance(cases, Case) else cases
    is_named = isinstance(cases, Mapping) and cases and all(isinstance(case, Case) for case in cases.values())
    if is_named or (isinstance(cases, Sequence) and cases and isinstance(cases[0], Case)):
        if seeds is not None:
            raise SCMError("these cases hold their data, so they take no seeds")
        return {"case": list(cases if is_named else range(len(cases)))}, cases.values() if is_named else cases
    if not isinstance(cases, Mapping):
        raise SCMError(f'expected cases such as {{"nodes": [10, 20]}}, or a list of Cases, but got {cases!r:.80}')
    for name in cases.keys() - (known := inspect.signature(dataset).parameters.keys() - {"seed"}):
        raise SCMError("pass seeds= beside the cases" if name == "seed" else unknown("setting", name, sorted(known)))
    if not isinstance(seeds, Iterable):
        seeds = range(checked_whole("seeds", 5 if seeds is None else seeds, 1, limits.DATASETS))
    axes: dict[str, Mapping[Any, Any]] = {}
    for name, values in {**cases, "seed": [*map(checked_seed, seeds)]}.items():
        if isinstance(values, list | tuple | range | np.ndarray):
            items = tuple(map(plain, values))
            values = dict(zip(coordinates_of(items), items))
        if isinstance(values, Mapping):
            if not values:
                raise SCMError(f"{name} needs at least one value")
            axes[name] = values
    points = itertools.product(*(values.values() for values in axes.values()))
    return {name: list(values) for name, values in axes.items()}, ({**cases, **dict(zip(axes, p))} for p in points)
