"""Many independent data sets, each given to some estimators."""

import functools
import itertools
import math
import numbers
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import xarray as xr

from scm import devices, limits, tasks
from scm.arguments import checked_seed, checked_whole, plain, require_level
from scm.engine.sampling import checked_count
from scm.equations.system import System
from scm.errors import SCMError, listing
from scm.inference.estimate import Estimate
from scm.interventions import Sweep
from scm.model import Model
from scm.studies.estimators import FIELDS, Cell, Estimator
from scm.studies.results import REPLICATION, Study

_TASKS_PER_THREAD = 8

Job = tuple[int, int, range]  # an arm, an n and some replications


def replicate(
    model: Model,
    estimator: Estimator | Mapping[str, Estimator],
    truth: Any = None,
    n: int | Iterable[int] | Sweep = 500,
    repeats: int = 1000,
    seed: int | None = None,
    *,
    level: float = 0.95,
    steps: int | None = None,
    batched: bool | None = None,
    device: Any = None,
    client: Any = None,
    progress: bool | None = None,
) -> Study:
    """How an estimator behaves over `repeats` data sets of `n` units, at each point of the model's sweeps and each n.

    An estimator takes a DataFrame or, if it is JAX code, a dict of arrays. It returns a number, or a mapping with
    `estimate` and any of `stderr`, `low` and `high`. `truth` is a query, a number or an Estimate.
    Several estimators, and their truths, may come in dicts by name.
    """
    if not isinstance(model, Model):
        raise SCMError(f"expected a Model, but got {type(model).__name__}")
    named = dict(estimator) if isinstance(estimator, Mapping) else {"": estimator}
    if not named or not all(map(callable, named.values())):
        raise SCMError(f"expected a function of a data set, or a dict of them, but got {estimator!r:.80}")
    require_level(level)
    model, seed = model._static("replicate", steps), checked_seed(seed)
    repeats, listed = checked_whole("repeats", repeats, 2, limits.DRAWS), n.values if isinstance(n, Sweep) else plain(n)
    is_swept, every = (True, listed) if isinstance(listed, Iterable) else (False, [listed])
    sizes = list(dict.fromkeys(checked_count(each, 1) for each in every))
    arms = model._arms
    coords: dict[str, Any] = {"estimator": list(named)} if isinstance(estimator, Mapping) else {}
    own = {*coords, REPLICATION, *["n"] * is_swept}
    if clashes := arms.dimensions.keys() & {*own, *FIELDS}:
        raise SCMError(f"a study needs the name {listing(clashes)} for itself. Rename the param")
    coords |= {name: list(values) for name, values in arms.dimensions.items()} | ({"n": sizes} if is_swept else {})
    shape = len(named), len(arms.systems), len(sizes), repeats, len(FIELDS)
    limits.require_memory(24 * math.prod(shape), "the results of this study", "Ask for fewer repeats.")
    truths = _truths(model, truth, named, seed, device, client)
    work = _Work(arms.systems, model._observed, sizes, seed, [*named.values()], batched, device)
    found, errors = np.empty(shape), dict[int, str]()
    size = repeats if client is None else -(-repeats // (_TASKS_PER_THREAD * tasks.threads_of(client)))
    cuts = [range(at, min(at + size, repeats)) for at in range(0, repeats, size)]
    jobs = list(itertools.product(range(shape[1]), range(shape[2]), cuts))
    with tasks.progress_bar("Replicating", math.prod(shape[1:4]), progress) as advance:
        here = enumerate(work(job, advance) for job in jobs)
        for place, (values, failed) in here if client is None else tasks.on_cluster(client, work, jobs):
            arm, at, part = jobs[place]
            found[:, arm, at, part.start : part.stop], errors = values, failed | errors
            advance(0 if client is None else len(part))
    for at, name in enumerate(named):
        if lost := np.count_nonzero(~np.isfinite(found[at, ..., 0])):
            who = f"the estimator {name}".strip()
            text = f"{who} gave no finite number on {lost:,} of {found[at, ..., 0].size:,} data sets"
            cause = f": {errors[at]}" if at in errors else ""
            if lost == found[at, ..., 0].size:
                raise SCMError(text + cause)
            warnings.warn(f"{text}, which the summary leaves out{cause}", stacklevel=2)
    grid = found.reshape(*map(len, coords.values()), repeats, len(FIELDS))
    variables = {name: ((*coords, REPLICATION), grid[..., at]) for at, name in enumerate(FIELDS)}
    estimates = xr.Dataset(variables, coords, {"seed": seed, "level": level} | ({} if is_swept else {"n": sizes[0]}))
    return Study(model, estimates, truths)


def _truths(model: Model, truth: Any, names: Iterable[str], seed: int, device: Any, client: Any) -> Estimate | None:
    if isinstance(truth, Mapping):
        if truth.keys() != set(names) or None in truth.values():
            raise SCMError(f"expected a truth for each estimator, but got them for {listing(truth)}")
        each: Any = [_truths(model, truth[name], (), seed, device, client) for name in names]
        joined = lambda parts: xr.concat(xr.broadcast(*map(xr.DataArray, parts)), "estimator").assign_coords(
            estimator=[*names]
        )
        return Estimate(
            joined([e.value for e in each]), joined([e.stderr for e in each]), all(e.exact for e in each), 0, seed
        )
    if isinstance(truth, str):
        truth = model.query(truth, seed=seed, device=device, client=client)
    if isinstance(truth, numbers.Real) and math.isfinite(truth):
        return Estimate(float(truth), 0.0, True, 0, seed)
    if truth is not None and not (
        isinstance(truth, Estimate) and {*getattr(truth.value, "dims", ())} <= {*model._arms.dimensions}
    ):
        raise SCMError(
            f"the truth must be a query, a number or an Estimate, with one value for each model, but got {truth!r:.80}"
        )
    return truth


@dataclass(frozen=True)
class _Work:
    systems: Sequence[System]
    names: tuple[str, ...]
    sizes: Sequence[int]
    seed: int
    estimators: Sequence[Estimator]
    batched: bool | None
    device: Any

    def __call__(
        self, job: Job, advance: Callable[[float], None] = lambda _: None
    ) -> tuple[np.ndarray, dict[int, str]]:
        arm, at, replications = job
        with devices.using(self.device), jax.enable_x64(True):
            make = functools.partial(Cell, self.systems[arm], self.names, self.sizes[at], self.seed, len(replications))
            cell = make()
            ways = [cell.way(each, self.batched) for each in self.estimators]
            if set(ways) == {"batch"} and (best := devices.current(cell.work)) != devices.current():
                with devices.using(best):
                    cell = make()
            return cell.run(list(zip(self.estimators, ways)), replications, advance)
