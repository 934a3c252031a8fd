"""Checks of users' arguments, and what a seed stands for."""

import hashlib
import json
import numbers
import secrets
from collections.abc import Collection
from typing import Any

import numpy as np

from scm.errors import SCMError, unknown

Words = tuple[int, int]


def plain(value: object) -> object:
    """A NumPy or JAX scalar as a Python one; anything else as it is."""
    is_scalar = getattr(value, "shape", None) == () and isinstance(getattr(value, "dtype", None), np.dtype)
    return np.asarray(value).item() if is_scalar else value


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise SCMError(unknown(what, value, choices))


def checked_whole(what: str, value: object, least: int, most: int) -> int:
    """1e6 is a whole number, and True is none."""
    number: Any = plain(value)
    if type(number) not in (int, float) or not least <= number <= most or number % 1:
        bound = f"{most:.0e}" if most >= 10**12 else f"{most:,}"
        raise SCMError(f"{what} must be a whole number from {least} to {bound}, but got {value!r}")
    return int(number)


def require_level(level: Any) -> None:
    if not isinstance(plain(level), numbers.Real) or not 0 < level < 1:
        raise SCMError(f"level must lie between 0 and 1, but got {level!r}")


def checked_seed(seed: object, what: str = "seed") -> int:
    """The seed that was given, or fresh entropy."""
    if (seed := plain(seed)) is None:
        return secrets.randbits(63)
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**64:
        raise SCMError(f"{what} must be a whole number from 0 to 2^64 - 1, but got {seed!r}")
    return int(seed)


def words(value: int) -> Words:
    return value >> 32, value & 0xFFFFFFFF


def digest(*parts: object) -> int:
    return int.from_bytes(_hashed(json.dumps(parts).encode()), "big")


def _hashed(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=8).digest()


def stream_key(seed: int, stream: object = 0) -> Words:
    """In stream 0 these are the words of jax.random.key(seed)."""
    return words(seed ^ (digest(stream) if stream else 0))


def stream_keys(seed: int, streams: range) -> np.ndarray:
    """A row for each of these streams, none of which is 0."""
    digests = np.frombuffer(b"".join([_hashed(b"[%d]" % stream) for stream in streams]), ">u4")
    return digests.reshape(-1, 2) ^ np.array(words(seed), np.uint32)


def generator(seed: int | None, purpose: str) -> np.random.Generator:
    """One seed serves a graph, its model and their data, and leaves them independent."""
    return np.random.default_rng(stream_key(checked_seed(seed), purpose))
