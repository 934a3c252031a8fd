"""A question about a system: arithmetic over probabilities, means and variances."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from scm.arguments import plain
from scm.equations.evaluation import numbers as numbers_of
from scm.equations.expressions import Const, Expr, Param, rewrite
from scm.equations.labels import States, position_of
from scm.equations.ranges import Range
from scm.equations.schema import checked_shape
from scm.equations.system import System
from scm.equations.vectors import boxed
from scm.errors import SCMError


@dataclass(frozen=True)
class Term:
    """The mean or the variance of `target` among the units where `condition` holds. P is the mean of an event."""

    statistic: Literal["mean", "variance"]
    target: Expr
    condition: Expr | None
    after_bar: str = field(compare=False)


@dataclass(frozen=True)
class Query:
    """`formula` refers to `terms[i]` as Param(str(i))."""

    formula: Expr
    terms: tuple[Term, ...]
    text: str
    note: str = ""


def fixed_value(name: str, states: States | None, value: object) -> Const:
    """A number or a label that the user gives for a variable."""
    value = plain(value)
    if states and isinstance(value, str | numbers.Real):
        return Const(position_of(name, states, value))
    if isinstance(value, str):
        raise SCMError(f"{name} is a number and has no labels, but got {value!r}")
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise SCMError(f"{name} needs one {'label' if states else 'finite number'}, but got {value!r}")
    return Const(int(value) if isinstance(value, numbers.Integral) and abs(int(value)) < 2**53 else float(value))


def fixed_values(name: str, states: States | None, value: object) -> Any:
    """The same, or an array of them."""
    if not isinstance(value, list | tuple) and not getattr(value, "ndim", 0):
        return fixed_value(name, states, value)
    array = np.asarray(value).astype(object) if hasattr(value, "ndim") else np.array(value, object)
    return boxed([fixed_value(name, states, each) for each in array.flat], checked_shape(array.shape))


def levels(system: System, copies: Sequence[str], most: int) -> dict[int, object]:
    """The values that a finite variable can take in any of its copies, each with its label or itself."""
    if states := system.equation(copies[0]).states:
        return dict(enumerate(states))
    known = _ranges_at_params(system, copies)
    ranges = [known[name] or (-math.inf, math.inf) for name in copies]
    low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
    if not high - low < most:
        raise SCMError(
            f"{copies[0]} must have labels or at most {most} whole values for this, but it is "
            f"{'continuous' if known[copies[0]] is None else f'a whole number from {low:g} to {high:g}'}"
        )
    return {value: value for value in range(math.ceil(low), math.floor(high) + 1)}


def _ranges_at_params(system: System, names: Sequence[str]) -> dict[str, Range]:
    """Ranges with the params' values put in, by which Binomial(n, p) is finite."""
    values = numbers_of(system.params)
    if not values:
        return system.ranges

    def filled(node: Expr) -> Expr:
        return values[node.name] if isinstance(node, Param) else node

    needed = {name: system.equations[name] for name in system.ancestors(names)}
    return System({name: replace(e, expr=rewrite(e.expr, filled)) for name, e in needed.items()}).ranges
