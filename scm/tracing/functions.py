"""Declarations from Python values: numbers, labels, NumPyro distributions and functions."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import jax.numpy as jnp
import numpy as np

from scm.equations import labels
from scm.equations.declarations import Declaration, Scope
from scm.equations.expressions import Call, Const, Draw, Expr, Var
from scm.equations.families import FAMILIES, Family
from scm.equations.labels import States
from scm.equations.queries import fixed_value, fixed_values
from scm.equations.ranges import range_of
from scm.equations.schema import Shape, components
from scm.equations.vectors import boxed, multivariate_normal
from scm.errors import SCMError, listing
from scm.tracing import distributions, jaxprs
from scm.tracing.arguments import Argument, positions_in_outputs
from scm.tracing.kernels import PythonKernel, Traced
from scm.tracing.traces import Trace, trace


@dataclass(frozen=True)
class Mechanism:
    function: Callable[..., Any]
    parents: Sequence[str] | None
    noise: Mapping[str, Any]


def equation(function: Callable[..., Any], /, parents: Sequence[str] | None = None, **noise: Any) -> Mechanism:
    """A function with explicit noise, or with parents that its argument names do not spell.

    Each keyword names an argument and gives its NumPyro distribution. With `parents`, the function takes their
    values by position, in that order.

    >>> from numpyro import distributions as dist
    >>> y = equation(lambda X, eps: 2 * X + eps, eps=dist.Normal(0, 1))
    >>> total = equation(lambda *values: sum(values), parents=["X", "blood pressure"])
    """
    if not callable(function) or distributions.is_distribution(function):
        raise SCMError(f"equation() takes a function, but got {function!r}")
    if isinstance(parents, str | set):
        raise SCMError(f"parents must be a list of names, in the order of the arguments, but got {parents!r}")
    for name, distribution in noise.items():
        if not distributions.is_distribution(distribution):
            raise SCMError(f"the noise {name} must be a NumPyro distribution, but got {distribution!r}")
    return Mechanism(function, None if parents is None else tuple(parents), noise)


def declaration(name: str, value: Any) -> Declaration:
    if distributions.is_distribution(value):
        return Declaration((), _named(name, lambda scope, states: _Builder(name, scope, states).distribution(value)))
    if callable(value):
        value = Mechanism(value, None, {})
    if not isinstance(value, Mechanism):
        return Declaration((), lambda _, states: (fixed_values(name, states, value), states))
    parameters = _parameters(name, value)
    parents = value.parents
    if parents is None:
        parents = [p.name for p in parameters if p.default is p.empty and p.name not in value.noise]
    return Declaration(
        parents, _named(name, lambda scope, states: _Builder(name, scope, states).mechanism(value, parameters, parents))
    )


def _named(name: str, build: Callable[[Scope, States | None], Any]) -> Any:
    def named(scope: Scope, states: States | None) -> tuple[Expr, States | None]:
        try:
            return build(scope, states), states
        except SCMError as error:
            raise SCMError(f"in {name}: {error}") from error.__cause__

    return named


def _parameters(name: str, mechanism: Mechanism) -> list[inspect.Parameter]:
    try:
        parameters = list(inspect.signature(mechanism.function).parameters.values())
    except (TypeError, ValueError):
        parameters = [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
    if mechanism.parents is None and any(p.kind == p.VAR_POSITIONAL for p in parameters):
        raise SCMError(f"in {name}: the function does not name its parents. Use scm.equation(f, parents=[...])")
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


class _Builder:
    def __init__(self, owner: str, scope: Scope, states: States | None) -> None:
        self._owner, self._scope, self._states = owner, scope, states
        self._terms = 0

    def distribution(self, distribution: Any) -> Expr | np.ndarray:
        return self._as_value(self._noise(distribution))

    def mechanism(
        self, mechanism: Mechanism, parameters: list[inspect.Parameter], parents: Sequence[str]
    ) -> Expr | np.ndarray:
        scope, function = self._scope, mechanism.function
        for parameter in parameters[len(mechanism.parents or ()) :]:
            name = parameter.name
            if parameter.default is not parameter.empty and scope.knows(name):
                raise SCMError(
                    f"the argument {name} has a default, so it is no parent, but the model has a {name} too. "
                    "Drop the default, or rename the argument"
                )
        for name in mechanism.noise:
            if name != self._owner and scope.knows(name):
                raise SCMError(f"the noise {name} has the name of a variable or a param. Rename it")
        values = [scope.references(name) for name in parents]
        values += [self._noise(distribution) for distribution in mechanism.noise.values()]
        names, shapes = [*parents, *mechanism.noise], [value.shape for value in values]
        by_position = (
            len(parents)
            if mechanism.parents is not None
            else sum(p.kind == p.POSITIONAL_ONLY and p.name in names for p in parameters)
        )
        for name, value in zip(names, values):
            if value.ndim and (states := scope.states(value.flat[0])) and not labels.spelled_numbers(states):
                raise SCMError(f"{name} is an array of labels. Name each component in parents=, or write this as text")

        def call(*scalars: Any) -> Any:
            rest = iter(scalars)
            received = [jnp.stack([*islice(rest, math.prod(s))]).reshape(s) if s else next(rest) for s in shapes]
            return function(*received[:by_position], **dict(zip(names[by_position:], received[by_position:])))

        scalars = [
            pair for name, value in zip(names, values) for pair in zip(components(name, value.shape), value.flat)
        ]
        return self._traced(call, scalars, getattr(function, "__name__", "function").strip("<>"), is_value=True)

    def _noise(self, distribution: Any) -> np.ndarray:
        if unpacked := distributions.unpack(distribution, np):
            numbers = [Const(1 * number) for argument in unpacked.arguments for number in np.ravel(argument).tolist()]
            return self._draws(unpacked.family, unpacked.shape, numbers)
        return self._traced(lambda: distribution, [], type(distribution).__name__, is_value=False)

    def _draws(self, family: Family | None, shape: Shape, args: Sequence[Expr]) -> np.ndarray:
        """`args` holds each argument's entries in turn. Without a family, they are a MultivariateNormal's."""
        terms, self._terms = components(str(self._terms), shape), self._terms + 1
        if not family:
            noise = [Draw(FAMILIES["Normal"], (Const(0), Const(1)), self._owner, term) for term in terms]
            return boxed(multivariate_normal(args[: shape[0]], "factor", boxed(args[shape[0] :], shape * 2), noise))
        table = boxed(args, (len(terms), -1)) if family.name == "Categorical" else boxed(args, (-1, len(terms))).T
        return boxed([Draw(family, tuple(row), self._owner, term) for row, term in zip(table.tolist(), terms)], shape)

    def _as_value(self, exprs: np.ndarray) -> Expr | np.ndarray:
        exprs = boxed([*map(self._as_position, exprs.flat)], exprs.shape) if self._states else exprs
        return exprs if exprs.ndim else exprs[()]

    def _as_position(self, expr: Expr) -> Expr:
        states = self._states or ()
        if isinstance(expr, Draw) and expr.family.name == "Categorical" and len(expr.args) != len(states):
            raise SCMError(f"it has {len(states)} states, but its Categorical has {len(expr.args)}")
        return labels.as_position(self._owner, states, expr, self._scope.ranges)

    def _traced(self, call: Callable[..., Any], scalars: list[tuple[str, Expr]], title: str, is_value: bool) -> Any:
        arguments, inputs = [], list[Any]()
        for name, value in scalars:
            states = self._scope.states(value)
            if states and labels.spelled_numbers(states):
                value = labels.as_number(name, states, value)
            arguments.append(Argument(name, range_of(value, self._scope.ranges), states))
            inputs += [value] * (1 + arguments[-1].is_worded)
        traced = trace(call, tuple(arguments))
        if is_value and (traced.draws_by_itself or not traced.has_constants_of(trace(call, tuple(arguments)))):
            raise SCMError(
                "the function draws random numbers of its own, or changes from call to call. It is traced once, so all "
                "units would share them. Return a distribution, or use scm.equation(f, eps=dist.Normal(0, 1))"
            )
        if traced.label is not None:
            return fixed_value(self._owner, self._states, traced.label)
        self._refuse_positions_as_numbers(traced, arguments)
        inputs.append(self._draws(FAMILIES["Uniform"], (), [Const(0), Const(1)])[()] if traced.foreign else Const(0.5))
        outputs = [None] if traced.foreign else jaxprs.read(traced.jaxpr, inputs, self._scope.ranges)
        code = functools.cache(lambda: Traced(call, tuple(arguments), traced))

        def as_code(element: int) -> Call:
            kernel = PythonKernel(code(), element, traced.foreign or title, is_quantile=bool(traced.foreign))
            return Call(kernel, tuple(inputs))

        exprs = [output or as_code(element) for element, output in enumerate(outputs)]
        is_draw = traced.family or traced.is_joint
        array = self._draws(traced.family, traced.shape, exprs) if is_draw else boxed(exprs, traced.shape)
        return self._as_value(array) if is_value else array

    def _refuse_positions_as_numbers(self, traced: Trace, arguments: list[Argument]) -> None:
        """A label's position may index an array, or be handed on to a variable with the same labels."""
        sources: list[frozenset[str]] = []
        for argument in arguments:
            hands_on = argument.states == self._states and not traced.family
            sources += (
                [frozenset([argument.name] * (not hands_on)), frozenset()] if argument.is_worded else [frozenset()]
            )
        if any(sources) and (names := frozenset().union(*positions_in_outputs(traced.jaxpr.jaxpr, sources))):
            name = min(names)
            states = self._scope.states(Var(name)) or ()
            raise SCMError(
                f"{name} has the labels {listing(map(repr, states))} and is used as a number. "
                f'Compare it with a label, as in {name} == "{states[0]}", or index a jnp.array with it'
            )
