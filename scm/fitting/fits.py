"""Maximum likelihood, and the posterior."""

import math
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import xarray as xr
from jax.flatten_util import ravel_pytree
from numpyro import distributions as dist
from numpyro.diagnostics import split_gelman_rubin
from numpyro.infer import MCMC, NUTS, init_to_median

from scm import limits
from scm.devices import usual_promotion
from scm.equations.system import System
from scm.equations.timeline import Timeline, whole_params
from scm.errors import SCMError, listing
from scm.fitting.export import priors_by_component
from scm.fitting.optimum import maximum
from scm.fitting.problem import Problem, as_recorded
from scm.fitting.tables import ProbabilityTable
from scm.inference.weights import generator
from scm.language.printer import Printer
from scm.tracing.reuse import reused

_MOST_R_HAT = 1.1


@jax.enable_x64(True)
@usual_promotion()
def most_likely(system: System, data: Any, only: Collection[str] | None) -> System:
    problem = Problem(system, data, only)
    found, kept = _optimum(system, problem), []
    for name, counts in problem.counts.items():
        totals = counts.sum(1, keepdims=True)
        found[name] = np.where(totals > 0, counts / np.maximum(totals, 1), problem.tables[name].rows)
        kept += [f"{(totals == 0).sum()} of the {len(totals)} rows of {name}"] * bool((totals == 0).any())
    if kept := [name for name in (*problem.params, *problem.tables) if name not in found] + kept:
        warnings.warn(f"the data say nothing of {listing(kept)}, which keep their declared values", stacklevel=5)
    return _with_values(system, problem.tables, found)


def series_params(timeline: Timeline, wanted: Collection[str] | None) -> tuple[str, ...]:
    """These, or all params. A table would be fitted apart at each step, so none is taken."""
    params = whole_params(timeline)
    names = tuple(params if wanted is None else wanted)
    if not names or not {*map(timeline.whole_of, names)} <= params.keys():
        raise SCMError("with lags, fit estimates just params. Declare each unknown number as one")
    return names


def over_steps(timeline: Timeline, data: Any, steps: int) -> list[Any]:
    """The data sets, with the interventions that they record spelt out for each step."""
    items = list(data) if isinstance(data, list) else [data]
    for at, item in enumerate(items):
        if "do" in getattr(item, "attrs", {}):
            items[at] = item.copy(deep=False)
            items[at].attrs = {"do": Printer(as_recorded(timeline, item).unrolled(steps)).history()}
    return items


def _optimum(system: System, problem: Problem) -> dict[str, Any]:
    objective = problem.objective
    if not objective.unknowns:
        return {}
    tables = {name: table.rows for name, table in problem.tables.items() if name in objective.unknowns}
    # Each row's likeliest state has the logit 0, and a probability that is declared as 0 stays so.
    is_free = {
        name: (rows > 0) & (np.arange(rows.shape[1]) != rows.argmax(1)[:, None]) for name, rows in tables.items()
    }
    start = {name: np.array([system.params[name]]) for name in problem.params if name in objective.unknowns}
    start |= {name: np.log((rows / rows.max(1, keepdims=True))[is_free[name]]) for name, rows in tables.items()}
    first, unflatten = ravel_pytree(start)

    def unknowns(point: Any) -> dict[str, Any]:
        values = unflatten(point)
        for name, rows in tables.items():
            values[name] = jax.nn.softmax(jnp.where(rows > 0, 0.0, -600.0).at[is_free[name]].set(values[name]))
        return {name: value if name in tables else value[0] for name, value in values.items()}

    sloped = reused(jax.value_and_grad(lambda point, data: objective(unknowns(point), data)), first, objective.data)
    names = [name for name in sorted(start) for _ in start[name]]
    random = np.random.default_rng(0)

    def scores(point: np.ndarray) -> np.ndarray:
        mixed = [(rows, np.sqrt(counts) * random.standard_normal(len(counts))) for rows, counts in objective.data]
        return np.asarray(sloped(point, mixed)[1])

    point = maximum(
        lambda point: jax.device_get(sloped(point, objective.data)),
        scores,
        np.asarray(first),
        names,
        objective.rows,
        np.isin(names, list(tables)),
    )
    objective.require_accurate(found := unknowns(point))
    return {
        name: np.where(tables[name] > 0, value, 0) if name in tables else float(value) for name, value in found.items()
    }


@jax.enable_x64(True)
@usual_promotion()
def posterior(system: System, data: Any, priors: Mapping[str, Any], draws: int, chains: int, seed: int) -> xr.Dataset:
    if not isinstance(priors, Mapping) or not priors:
        raise SCMError('priors must be a dict such as {"effect": dist.Normal(0, 10)}')
    wholes, priors = list(priors), priors_by_component(system, priors)
    problem = Problem(system, data, priors)
    if "chain" in priors:
        raise SCMError("the posterior needs the name 'chain' for a dimension. Rename the param")
    concentrations = {name: _concentrations(name, priors[name], table) for name, table in problem.tables.items()}
    sampled = {name: _scalar_prior(name, priors[name]) for name in problem.params}
    sampled |= {name: dist.Dirichlet(c).to_event(1) for name, c in concentrations.items() if name not in problem.counts}
    found, attrs = _by_nuts(problem, sampled, draws, chains, seed) if sampled else ({}, {})
    for name, counts in problem.counts.items():
        random = generator(seed, name)
        rows = [random.dirichlet(row, (chains, draws)) for row in concentrations[name] + counts]
        found[name] = np.stack(rows, axis=2)
    variables = {
        name: (("chain", "draw", f"{name}_row", f"{name}_state")[: found[name].ndim], found[name]) for name in priors
    }
    for name in wholes:
        if (own := system.schema.dimensions(name)) and (parts := system.schema.scalars([name]))[0] in system.params:
            values = np.stack([variables.pop(part)[1] for part in parts], -1)
            variables[name] = ("chain", "draw", *own), values.reshape(chains, draws, *own.values())
    coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(draws)}
    coords |= {f"{name}_state": list(t.equation.states or range(t.rows.shape[1])) for name, t in problem.tables.items()}
    return xr.Dataset(variables, coords, {"seed": seed, **attrs})


def _by_nuts(
    problem: Problem, priors: Mapping[str, Any], draws: int, chains: int, seed: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    def model(data: Any) -> None:
        unknowns = {name: numpyro.sample(name, prior) for name, prior in priors.items()}
        numpyro.factor("\0likelihood", jnp.nan_to_num(problem.objective(unknowns, data), nan=-jnp.inf))

    kernel = NUTS(
        model, init_strategy=init_to_median(num_samples=5), dense_mass=len(priors) <= 20 and not problem.tables
    )
    run = MCMC(
        kernel,
        num_warmup=max(300, draws // 2),
        num_samples=draws,
        num_chains=chains,
        chain_method=_in_turn,
        progress_bar=False,
    )
    try:
        run.run(jax.random.key(np.uint64(seed)), problem.objective.data)
    except RuntimeError:
        raise SCMError(
            "the data are impossible, or an argument is invalid, at the values that the priors favour"
        ) from None
    found = {name: np.asarray(values) for name, values in run.get_samples(group_by_chain=True).items()}
    if unmixed := [name for name, values in found.items() if not np.all(split_gelman_rubin(values) < _MOST_R_HAT)]:
        raise SCMError(
            f"the chains disagree about {listing(unmixed)}, so the posterior is not to be trusted. It may have "
            "several modes: choose priors that tell them apart, or raise draws"
        )
    problem.objective.require_accurate({name: values[0, -1] for name, values in found.items()})
    return found, {"divergences": int(run.get_extra_fields()["diverging"].sum())}


def _in_turn(chain: Any) -> Any:
    """Runs the chains one after another in one program."""
    return lambda starts: jax.lax.map(chain, starts)


def _scalar_prior(name: str, prior: Any) -> Any:
    if not isinstance(prior, dist.Distribution) or prior.shape() or prior.support.is_discrete:
        raise SCMError(
            f"the prior of {name} must be a continuous NumPyro distribution of one number, but got {prior!r}"
        )
    return prior


def _concentrations(name: str, prior: Any, table: ProbabilityTable) -> np.ndarray:
    try:
        if isinstance(prior, dist.Beta):
            prior = np.stack(np.broadcast_arrays(prior.concentration0, prior.concentration1), -1)
        counts = np.broadcast_to(
            np.asarray(prior.concentration if isinstance(prior, dist.Dirichlet) else prior, float), table.rows.shape
        )
    except (TypeError, ValueError):
        counts = np.zeros(1)
    if not ((counts > 0) & np.isfinite(counts)).all():
        raise SCMError(
            f"the prior of the table {name} must be a Beta, a Dirichlet over its states, or a positive count for each"
        )
    return counts


def under_posterior(system: System, posterior: xr.Dataset, draws: int) -> tuple[System, ...]:
    if not isinstance(posterior, xr.Dataset) or not {"chain", "draw"} <= set(posterior.dims):
        raise SCMError("expected a posterior with the dimensions chain and draw, as fit(data, priors) gives")
    values = {str(name): array.transpose("chain", "draw", ...).values for name, array in posterior.items()}
    tables = {
        name: table
        for name in values
        if name in system.equations and (table := ProbabilityTable.of(system.equations[name]))
    }
    for name, table in tables.items():
        if values[name].shape[2:] != table.rows.shape:
            raise SCMError(
                f"the table of {name} has the shape {table.rows.shape}, not the posterior's {values[name].shape[2:]}"
            )
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    picks = np.linspace(0, math.prod(shape) - 1, min(draws, math.prod(shape), limits.SWEEP_ARMS)).astype(int)
    points = zip(*np.unravel_index(picks, shape))
    return tuple(_with_values(system, tables, {name: array[at] for name, array in values.items()}) for at in points)


def _with_values(system: System, tables: Mapping[str, ProbabilityTable], values: Mapping[str, Any]) -> System:
    equations = {name: tables[name].with_rows(np.asarray(value)) for name, value in values.items() if name in tables}
    return system.with_equations(equations).with_params({n: value for n, value in values.items() if n not in tables})
