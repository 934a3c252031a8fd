"""What a user's function receives: JAX tracers that know their variable's labels.

A plain tracer answers `tracer == "small"` with False. JAX accepts no wrapper in a tracer's place, so each
argument is given a subclass of its own class, which overrides the comparisons.
"""

import math
import numbers
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Literal

from scm.equations import labels
from scm.equations.labels import States
from scm.equations.operations import COMPARISONS
from scm.equations.ranges import Range, within
from scm.errors import SCMError, listing
from scm.tracing.jaxprs import inner_jaxpr


@dataclass(frozen=True)
class Argument:
    name: str
    range: Range = None
    states: States | None = None

    @property
    def is_worded(self) -> bool:
        """Whether its labels are no numbers. It then arrives twice: to index with, and to compare with labels."""
        return self.states is not None and labels.spelled_numbers(self.states) is None


def receive(argument: Argument, inputs: Iterator[Any]) -> Any:
    """The next input as `argument`."""
    tracer = next(inputs)
    comparable = next(inputs) if argument.is_worded else None
    base = type(tracer)

    def comparison(name: str) -> Callable[[Any, Any], Any]:
        def compare(self: Any, other: Any) -> Any:
            # JAX orders an index against 0, and NumPyro tests its arguments against infinity. Those name no label.
            is_number = name in ("eq", "ne") and isinstance(other, numbers.Real) and math.isfinite(other)
            if argument.is_worded and (is_number or isinstance(other, str | jax.core.Tracer)):
                return getattr(operator, name)(comparable, _position(argument, other, name))
            if isinstance(other, str) or (argument.states and is_number):
                other = _number(argument, other)
            return getattr(base, f"__{name}__")(self, other)

        return compare

    members: dict[str, Any] = {f"__{name}__": comparison(name) for name in COMPARISONS}
    if within(argument.range, 0, 1):
        members["__invert__"] = lambda self: jnp.equal(self, 0)
    members |= {"__slots__": (), "__hash__": base.__hash__, "_scm": (argument, comparable)}
    tracer.__class__ = type(base.__name__, (base,), members)
    return tracer


def _number(argument: Argument, label: object) -> float:
    if not argument.states:
        raise SCMError(f"{argument.name} is a number, but is compared with the label {label!r}")
    return (labels.spelled_numbers(argument.states) or [])[labels.position_of(argument.name, argument.states, label)]


def _position(argument: Argument, other: Any, comparison: str) -> Any:
    states = argument.states or ()
    if not isinstance(other, jax.core.Tracer):
        return labels.position_of(argument.name, states, other)
    theirs, position = getattr(other, "_scm", (Argument("a number"), None))
    others = theirs.states or ()
    if others == states:
        return position
    if not theirs.is_worded or comparison not in ("eq", "ne") or set(states).isdisjoint(others):
        raise SCMError(f"{argument.name} has the labels {listing(states)}, and cannot be compared with {theirs.name}")
    return jnp.array([states.index(label) if label in states else -1 for label in others])[position]


def positions_in_outputs(jaxpr: Any, inputs: Sequence[frozenset[str]]) -> list[frozenset[str]]:
    """For each output, the labelled arguments whose positions reach it other than as an index."""
    sources = dict(zip(jaxpr.invars, inputs))

    def read(variable: Any) -> frozenset[str]:
        return frozenset() if isinstance(variable, Literal) else sources.get(variable, frozenset())

    for equation in jaxpr.eqns:
        operands = [read(variable) for variable in equation.invars]
        if not any(operands):
            continue
        if inner := inner_jaxpr(equation):
            results = positions_in_outputs(inner.jaxpr, operands)
        else:
            if equation.primitive.name in ("dynamic_slice", "gather"):
                operands = operands[:1]
            elif equation.primitive.name == "cond" and len(equation.params["branches"]) > 2:
                operands = operands[1:]
            results = [frozenset().union(*operands)] * len(equation.outvars)
        sources.update(zip(equation.outvars, results))
    return [read(variable) for variable in jaxpr.outvars]
