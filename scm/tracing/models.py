"""A whole model from Python values."""

from collections.abc import Iterable, Mapping
from typing import Any

from scm.equations.building import declare
from scm.equations.labels import as_states
from scm.equations.moments import moment, timed_among
from scm.equations.schema import Schema, indicator
from scm.equations.system import System
from scm.equations.timeline import Timeline
from scm.tracing.functions import declaration


def python_system(
    equations: Mapping[str, Any],
    params: Mapping[str, Any],
    latent: tuple[str, ...],
    states: Mapping[str, Iterable[Any]],
    selected: tuple[str, ...],
    missing: Mapping[str, Any],
) -> System | Timeline:
    every = {**equations, **{indicator(name): value for name, value in missing.items()}}
    timed = timed_among(every)
    masked = dict.fromkeys(
        found.base if (found := moment(name)) and indicator(found.base) in timed else name for name in missing
    )
    return declare(
        {name: declaration(name, value) for name, value in every.items()},
        params,
        latent,
        {name: as_states(name, labels) for name, labels in states.items()},
        Schema({}, selected, tuple(masked), timed),
    )
