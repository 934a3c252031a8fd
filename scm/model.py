"""The public face of a model."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

import xarray as xr

from scm import asking, devices, limits
from scm.adjustment import Adjustment, check_adjustment
from scm.arguments import checked_seed, checked_whole, stream_key
from scm.comparison import Comparison, compare
from scm.engine.pure import PureSampler, pure_sampler
from scm.engine.sampling import checked_count, checked_dtype
from scm.equations.moments import moment
from scm.equations.system import System
from scm.equations.timeline import Timeline, whole_params
from scm.errors import SCMError, listing
from scm.formats.files import stored_text, write_text
from scm.graph import Graph
from scm.graph.results import Independence
from scm.horizon import horizon
from scm.inference.answers import DEFAULT_DRAWS, Effort
from scm.inference.estimate import Estimate
from scm.interventions import Arms
from scm.language.models import parse_interventions
from scm.language.printer import Printer
from scm.samples import Source
from scm.stability import extra_independences
from scm.tracing.models import python_system


class Model:
    """A structural causal model: one equation X = f(parents, noise) for each variable. It is immutable.

    An equation is a NumPyro distribution, a number, `scm.equation(...)`, or a function whose argument names are
    parents or params. A function is written for one unit, and returns a number or a distribution.

    >>> from numpyro import distributions as dist
    >>> Model({"Z": dist.Normal(0, 1), "X": lambda Z: dist.Bernoulli(logits=Z)})
    Z ~ Normal(0, 1)
    X ~ Bernoulli(logits=Z)
    """

    _arms: Arms

    def __init__(
        self,
        equations: Mapping[str, Any],
        params: Mapping[str, float] | None = None,
        latent: Iterable[str] = (),
        states: Mapping[str, Iterable[Any]] | None = None,
        *,
        select: Iterable[str] = (),
        missing: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(equations, Mapping):
            raise SCMError(
                f"Model takes a dict of equations, but got a {type(equations).__name__}. For text, use scm.parse"
            )
        system = python_system(equations, params or {}, _names(latent), states or {}, _names(select), missing or {})
        self.__dict__["_arms"] = Arms((system,))

    @functools.cached_property
    def variables(self) -> tuple[str, ...]:
        """Every variable, latent ones too, in the order of declaration. An array or a series has one name."""
        return tuple(dict.fromkeys(map(self._first.whole_of, self._first.equations)))

    @property
    def latent(self) -> tuple[str, ...]:
        return tuple(name for name in self.variables if self._first.equation(name, True).latent)

    @property
    def params(self) -> Mapping[str, Any]:
        """The params that have one value, so not those that are swept."""
        return MappingProxyType({k: v for k, v in whole_params(self._first).items() if k not in self._arms.dimensions})

    @property
    def states(self) -> Mapping[str, list[str]]:
        found = {name: self._first.equation(name, True).states for name in self.variables}
        return MappingProxyType({name: list(states) for name, states in found.items() if states})

    @functools.cached_property
    def graph(self) -> Graph:
        """The causal diagram, read off the equations. Each component of an array is a node."""
        equations = self._static("graph")._first.equations
        edges = [(parent, name) for s in self._arms.systems for name, e in s.equations.items() for parent in e.parents]
        latent = [name for name, equation in equations.items() if equation.latent]
        return Graph(edges, equations, latent, selected=self._first.schema.selected)

    def unroll(self, steps: int) -> Model:
        """A model with lags as an ordinary one, whose variables L[0], L[1] and so on have the same noise."""
        if not isinstance(self._first, Timeline):
            raise SCMError("steps are for a model with lags, as in L[t] = 0.5 * L[t-1] + Normal(0, 1)")
        return self._unrolled(checked_whole("steps", steps, 1, limits.STEPS))

    def do(self, changes: Mapping[str, Any] | str | None = None, /, **named: Any) -> Model:
        """The submodel in which these variables have new equations (Pearl, Causality, definition 7.1.2).

        A value is a number, a label, anything that can be an equation, `scm.shift` or `scm.sweep`. In a function,
        the variable's own name is its natural value. A string holds equations as text: `do("X ~ Bernoulli(0.5)")`.
        """
        given = parse_interventions(changes) if isinstance(changes, str) else changes
        return model_of(self._arms.do(_merged("do", given, named)))

    def with_params(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Model:
        """The model with other values, or sweeps, for its params."""
        return model_of(self._arms.with_params(_merged("with_params", values, named)))

    def sample(
        self,
        n: int,
        seed: int | None = None,
        *,
        variables: Iterable[str] | None = None,
        given: Mapping[str, Any] | None = None,
        dtype: Any = "float64",
        stream: int = 0,
        steps: int | None = None,
        chunks: int | None = None,
        device: Any = None,
    ) -> xr.Dataset:
        """`n` independent units along the dimension "draw". Latents are left out unless `variables` names them.

        With `given`, they are unweighted draws from among the units that have those values. A model with lags needs
        `steps`. With `chunks`, the Dataset is lazy, and Dask draws so many units at a time.
        """
        n, attrs = checked_count(n), self._attrs(seed, stream)
        key = stream_key(attrs["seed"], attrs["stream"])
        if given is None or (isinstance(given, dict) and not given):
            source = self._source(variables, dtype, steps, device)
            if chunks is not None:
                return source.lazy(key, n, checked_whole("chunks", chunks, 1, limits.DRAWS), attrs)
            return source.dataset(source.columns(key, range(n)), attrs)
        if chunks is not None:
            raise SCMError("draws given evidence are made together, so they take no chunks")
        model = self._static("sample", steps)
        source = model._source(variables, dtype, None, None)
        with devices.using(device):
            columns = asking.sample_given(
                model._arms, source.needed, given, n, attrs["seed"], attrs["stream"], source.dtype
            )
        return source.dataset(source.observed(columns, range(n)), attrs)

    def sampler(self, n: int, *, variables: Iterable[str] | None = None, steps: int | None = None) -> PureSampler:
        """A pure function `(key, params=None) -> (values, ok)` for jit, vmap and grad, in the caller's precision.

        `ok` is false where `sample` would raise. With `jax.random.key(s)` it draws what `sample(n, seed=s)` draws.
        It cannot drop units, so a `select` variable is among the values.
        """
        model = self._static("sampler", steps)
        return pure_sampler(model._only("sampler"), model._chosen(variables), checked_count(n, least=1))

    def query(
        self,
        text: str,
        n: int | None = None,
        seed: int | None = None,
        *,
        given: Any = None,
        method: str = "auto",
        steps: int | None = None,
        device: Any = None,
        client: Any = None,
    ) -> Estimate:
        """Answer a query such as "P(B=1 | W=1)", "E[Y | do(X=1)] - E[Y | do(X=0)]" or "P(Y{X=0} = 0 | X=1, Y=1)".

        `given` adds evidence: a dict, or a table for one answer a row. `method` is "auto", "exact" or "sample".
        Sampled terms share their noise. With no `n`, they take 10^6 draws, and more if too few bear on the answer.
        """
        if not isinstance(text, str):
            raise SCMError(f'expected a query as text, as in query("E[Y | X=1]"), but got {text!r}')
        arms = self._static("query", steps or self._horizon(given, query=text))._arms
        with devices.using(device):
            return asking.query(arms, text, given, replace(_effort(n, seed, method), client=client))

    def counterfactual(
        self,
        evidence: Any,
        do: Mapping[str, Any] | str | None = None,
        n: int | None = None,
        seed: int | None = None,
        *,
        variables: Iterable[str] | None = None,
        steps: int | None = None,
        device: Any = None,
    ) -> xr.Dataset:
        """What a unit with this evidence would have been under `do` (Pearl, Causality, theorem 7.1.7).

        A table of units adds the dimension "unit", and its missing cells are unobserved. `n` is 1,000, or 1 for a
        table whose evidence leaves no doubt.
        """
        changed = self.do(do)
        steps = steps or changed._horizon(evidence, [*(name for each in changed._first.history for name in each)])
        model, arms = self._static("counterfactual", steps), changed._static("counterfactual", steps)._arms
        actual, count = model._only("counterfactual"), None if n is None else checked_count(n, least=1)
        with devices.using(device):
            key = (names := model._chosen(variables)), [system.history for system in arms.systems], devices.current()
            if (kept := model.__dict__.get("_twins")) is None or kept[0] != key:
                kept = model.__dict__["_twins"] = key, asking.Twins(actual, arms.systems, names)
            return asking.counterfactual(kept[1], arms, evidence, count, checked_seed(seed))

    def log_prob(self, data: Any) -> xr.DataArray | float:
        """The log density of each row. Variables and cells that are missing are summed or integrated out exactly."""
        return asking.log_prob(self._static("log_prob", self._horizon(data))._arms, data)

    def joint(self, variables: Iterable[str]) -> xr.DataArray:
        """The exact joint distribution of some finite variables, with a dimension for each."""
        system = self._static("joint", self._horizon(names := self._chosen(variables)))._only("joint")
        return asking.joint(system, system.schema.scalars(names))

    def compare(
        self,
        treatment: str,
        outcome: str,
        n: int = DEFAULT_DRAWS,
        seed: int | None = None,
        *,
        values: Iterable[Any] | None = None,
        method: str = "auto",
    ) -> Comparison:
        """The outcome at each value of the treatment, seen and done; their distance; and what to adjust for."""
        model = self._static("compare", self._horizon(treatment, outcome))
        return compare(model._only("compare"), model.graph, treatment, outcome, values, _effort(n, seed, method))

    def check_adjustment(
        self,
        treatment: str,
        outcome: str,
        adjust_for: Iterable[str] = (),
        n: int | None = None,
        seed: int | None = None,
        *,
        contrast: Sequence[Any] = (0, 1),
        level: Any = None,
        method: str = "auto",
    ) -> Adjustment:
        """The graph's verdict on an adjustment set, beside what adjusting would give with endless data, and the truth.

        Each effect is the outcome's mean at the second value of `contrast` less that at the first. With `level`,
        it is the probability that the outcome has that value.
        """
        model = self._static("check_adjustment", self._horizon(treatment, outcome, adjusted := _names(adjust_for)))
        system, effort = model._only("check_adjustment"), _effort(n, seed, method)
        return check_adjustment(
            system, model.graph, treatment, outcome, system.schema.scalars(adjusted), contrast, level, effort
        )

    def check_stability(self, most_given: int = 3) -> list[Independence]:
        """The independences, given up to `most_given` observed variables, that hold although the graph lacks them."""
        return extra_independences(self._only("check_stability"), self.graph, checked_count(most_given), self.joint)

    def with_regimes(self, changes: Mapping[str, Any] | str | None = None, /, **named: Any) -> Model:
        """Interventions as a variable (Pearl 1993): X gains the parent F_X, which is "idle" or one of X's options.

        The options are a list of anything that `do` takes, or a dict that names them.
        """
        given = parse_interventions(changes) if isinstance(changes, str) else changes
        return model_of(self._static("with_regimes")._arms.with_regimes(_merged("with_regimes", given, named)))

    def to_numpyro(self, priors: Mapping[str, Any] | None = None) -> Callable[..., Any]:
        """A NumPyro model `(data=None, n=None)` with a site for each variable, and for each param or its prior."""
        from scm.fitting.export import numpyro_model

        return numpyro_model(self._only("to_numpyro"), priors or {})

    def fit(
        self,
        data: Any,
        priors: Mapping[str, Any] | None = None,
        *,
        only: Iterable[str] | None = None,
        draws: int = 1000,
        chains: int = 4,
        seed: int | None = None,
    ) -> Any:
        """The model with the params and probability tables that make the data most likely.

        `data` is a table, or a list of tables and of pairs (table, interventions). With `priors`, the result is
        the posterior of the params and tables that have one, as a Dataset with the dimensions "chain" and "draw".
        """
        from scm.fitting import fits

        if steps := self._horizon(data):
            wanted = fits.series_params(self._first, priors or (None if only is None else _names(only)))
            data, only = fits.over_steps(self._first, data, steps), wanted if priors is None else only
            fitted = self.unroll(steps).fit(data, priors, only=only, draws=draws, chains=chains, seed=seed)
            return fitted if priors is not None else self.with_params(fitted.params)
        system = self._only("fit")
        if priors is None:
            return model_of(fits.most_likely(system, data, None if only is None else _names(only)))
        if only is not None:
            raise SCMError("with priors, fit estimates just what has a prior, so it takes no only=")
        return fits.posterior(
            system, data, priors, checked_count(draws, 4), checked_count(chains, 1), checked_seed(seed)
        )

    def with_posterior(self, posterior: xr.Dataset, draws: int = 200) -> Model:
        """The model swept over evenly spaced draws of a posterior from `fit`, along the dimension "posterior"."""
        from scm.fitting import fits

        systems = fits.under_posterior(self._only("with_posterior"), posterior, checked_count(draws, 1))
        return model_of(Arms(systems, {"posterior": tuple(range(len(systems)))}))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the equations as text, which `scm.load` reads back as the same model with the same noise."""
        write_text(Path(path), self._as_text())

    def __repr__(self) -> str:
        sweeps = [
            f"# swept over {dim}: {listing(values)} (the first is shown)"
            for dim, values in self._arms.dimensions.items()
        ]
        return "\n".join([*sweeps, Printer(self._first).model()])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._arms == other._arms

    def __hash__(self) -> int:
        return hash(frozenset(self.variables))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a model is immutable. do() and with_params() give new ones")

    def __reduce__(self) -> tuple[Any, ...]:
        return model_of, (self._arms,)

    @property
    def _first(self) -> Any:
        """A System, or a Timeline."""
        return self._arms.systems[0]

    @functools.cached_property
    def _observed(self) -> tuple[str, ...]:
        hidden = {*self.latent, *self._first.schema.indicators}
        return self._chosen([name for name in self.variables if name not in hidden])

    def _attrs(self, seed: int | None, stream: int) -> dict[str, Any]:
        return {"seed": checked_seed(seed), "stream": checked_seed(stream or 0, "stream"), **self._origin}

    @functools.cached_property
    def _origin(self) -> dict[str, str]:
        """What a sample records of the interventions, so that `fit` does not take it for observations."""
        if not self._first.history:
            return {}
        is_swept = any(system.history != self._first.history for system in self._arms.systems)
        return {"do": "<a sweep>" if is_swept else Printer(self._first).history()}

    def _source(self, variables: Iterable[str] | None, dtype: Any, steps: int | None, device: Any) -> Source:
        names, first = self._chosen(variables), self._first
        if isinstance(first, Timeline) and steps is not None:
            steps = checked_whole("steps", steps, 1, limits.STEPS)
            if any(moment(name, first.schema.timed) for name in names):
                return self.unroll(steps)._source(names, dtype, None, device)
            if variables is None:
                names = tuple(name for name in names if first.due.get(first.parts(name)[0], 0) < steps)
        else:
            self._static("sample", steps)
        if device is not None:
            devices.chosen(device := tuple(device) if isinstance(device, list) else device)
        return self._sources(names, checked_dtype(dtype), steps, device, devices.current())

    @functools.cached_property
    def _sources(self) -> Callable[..., Source]:
        arms = self._arms
        return functools.lru_cache(4)(lambda *options: Source(arms, *options[:-1]))

    @functools.cached_property
    def _unrolled(self) -> Callable[[int], Model]:
        arms = self._arms
        return functools.lru_cache(2)(lambda steps: model_of(arms.unrolled(steps)))

    def _static(self, action: str, steps: int | None = None) -> Model:
        """The model itself or, if it has lags, its first steps."""
        if steps is not None:
            return self.unroll(steps)
        if isinstance(self._first, Timeline):
            way = "steps=10" if action in ("sample", "sampler", "replicate") else f"model.unroll(10).{action}"
            raise SCMError(f"this model has lags, so {action} needs a number of steps, as in {way}")
        return self

    def _horizon(self, *clues: Any, query: str | None = None) -> int | None:
        return horizon(self._first, *clues, query=query) if isinstance(self._first, Timeline) else None

    def _as_text(self) -> str:
        return stored_text(self._unswept("save"))

    def _chosen(self, variables: Iterable[str] | None) -> tuple[str, ...]:
        if variables is None:
            return self._observed
        if not (names := _names(variables)):
            raise SCMError("there is no variable to draw. Name at least one with variables=[...]")
        for name in names:
            self._first.equation(name, True)
        return names

    def _only(self, action: str) -> System:
        self._unswept(action)
        return self._static(action)._first

    def _unswept(self, action: str) -> System | Timeline:
        if self._arms.dimensions:
            raise SCMError(f"{action} takes one model, but this is swept over {listing(self._arms.dimensions)}")
        return self._first


def model_of(content: Arms | System | Timeline) -> Model:
    model = object.__new__(Model)
    model.__dict__["_arms"] = content if isinstance(content, Arms) else Arms((content,))
    return model


def _effort(n: int | None, seed: int | None, method: str) -> Effort:
    return Effort(checked_count(DEFAULT_DRAWS if n is None else n, least=1), checked_seed(seed), method, n is None)


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def _merged(method: str, mapping: Mapping[str, Any] | None, named: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(mapping, Mapping | None):
        raise SCMError(f"{method} takes keywords or a dict, as in {method}(name=1), but got {mapping!r}")
    if twice := named.keys() & (mapping or {}).keys():
        raise SCMError(f"{method} got {listing(sorted(twice))} twice")
    return {**(mapping or {}), **named}
