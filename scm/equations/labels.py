"""How labels become positions."""

import math
import numbers
import re
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from scm.equations.expressions import Const, Draw, Expr, Lookup, Op, Var, op
from scm.equations.ranges import Range, range_of
from scm.errors import SCMError, listing, suggestion

States = tuple[str, ...]

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_TRUTHS = {"false": 0, "no": 0, "true": 1, "yes": 1}


def as_states(name: str, labels: Iterable[object]) -> States:
    if isinstance(labels, str | set) or not isinstance(labels, Iterable):
        raise SCMError(f"the states of {name} must be a list of labels, but got {labels!r}")
    states = tuple(str(label) for label in labels)
    if not states:
        raise SCMError(f"{name} needs at least one state")
    if repeated := [label for label, count in Counter(states).items() if count > 1]:
        raise SCMError(f"{name} has the state {repeated[0]!r} twice")
    return states


def spelled_numbers(states: States) -> list[int | float] | None:
    """The numbers that the labels spell, if each spells a different one."""
    if not all(_NUMBER.fullmatch(label) for label in states):
        return None
    values = [float(label) for label in states]
    if len(set(values)) < len(values) or not all(map(math.isfinite, values)):
        return None
    return [int(value) if value.is_integer() and abs(value) < 2**53 else value for value in values]


def spell_positions(states: States) -> bool:
    return spelled_numbers(states) == list(range(len(states)))


def position_of(name: str, states: States, value: object) -> int:
    """The position of a label, or of the label that spells a number or a truth value."""
    if isinstance(value, str) and value in states:
        return states.index(value)
    if isinstance(value, bool | np.bool_):
        spelled = [position for position, label in enumerate(states) if label.casefold() == str(value).lower()]
        value = int(value)
    else:
        spelled = []
    if isinstance(value, numbers.Real):
        spelled += [i for i, label in enumerate(states) if _NUMBER.fullmatch(label) and float(label) == value]
    if len(spelled) == 1:
        return spelled[0]
    if isinstance(value, str):
        raise SCMError(f"{name} has no label {value!r}. {suggestion(value, states)}")
    raise SCMError(f"{name} takes one of the labels {listing(map(repr, states))}, but got the number {value}")


def as_number(name: str, states: States, position: Expr) -> Expr:
    """The number that a labelled value spells."""
    values = spelled_numbers(states)
    if values is None:
        raise SCMError(
            f"{name} has the labels {listing(map(repr, states))} and is used as a number. "
            f'Compare it with a label, as in {name} == "{states[0]}"'
        )
    return position if spell_positions(states) else Lookup(np.array(values), (position,))


def as_position(name: str, states: States, value: Expr, ranges: Mapping[str, Range]) -> Expr:
    """What a numeric expression means as the value of a variable with these labels."""
    if isinstance(value, Const):
        return Const(position_of(name, states, value.value))
    if (isinstance(value, Draw) and value.family.name == "Categorical") or spell_positions(states):
        return value
    if values := spelled_numbers(states):
        return op("match", value, *map(Const, values))
    is_truth = range_of(value, ranges) == (0, 1) and not _is_explicit(value)
    if is_truth and [_TRUTHS.get(label.casefold()) for label in states] == [1, 0]:
        raise SCMError(
            f"{name} has the labels {states[0]!r}, {states[1]!r} in that order, so a truth value of 1 would mean "
            f'{states[1]!r}. Name the labels, as in Categorical({{"{states[0]}": 0.3, "{states[1]}": 0.7}})'
        )
    return value


def _is_explicit(value: Expr) -> bool:
    """Whether an expression picks among positions that are written out, and so is no truth value."""
    if isinstance(value, Op) and value.name == "if":
        return all(map(_is_explicit, value.args[1:]))
    return isinstance(value, Const | Lookup | Var) or (isinstance(value, Draw) and value.family.name == "Categorical")
