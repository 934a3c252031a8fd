"""Checks that the generators share."""

import numbers
from collections.abc import Collection

import numpy as np

from scm.engine import noise
from scm.errors import SCMError, unknown


def generator(seed: int | None, purpose: str) -> np.random.Generator:
    """One seed serves a graph, its model and their data, and leaves them independent."""
    return np.random.default_rng(noise.key(noise.checked_seed(seed), purpose))


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise SCMError(unknown(what, value, choices))


def checked_whole(what: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise SCMError(f"{what} must be a whole number from {least} to {most:,}, but got {value!r}")
    return int(value)
