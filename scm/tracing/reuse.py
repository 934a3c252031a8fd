"""Compiled programs, found again by what they compute and not by the function that they came from."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
from jax.extend.core import jaxpr_as_fun

from scm.tracing.kernels import structure


@dataclass(frozen=True)
class _Traced:
    """Equal to another only if it computes the same from the same constants."""

    key: Hashable
    jaxpr: Any = field(compare=False)


def reused(function: Callable[..., Any], *args: Any, **options: Any) -> Callable[..., list[jax.Array]]:
    """For arguments like these, and with its results in a flat list. `options` are the compiler's."""
    jaxpr = jax.make_jaxpr(function)(*args)
    run = _compiled(_Traced(structure(jaxpr), jaxpr), **options)
    return lambda *args: run(*jax.tree.leaves(args))


@functools.lru_cache(32)
def _compiled(traced: _Traced, **options: Any) -> Callable[..., Any]:
    return jax.jit(jaxpr_as_fun(traced.jaxpr), compiler_options=options)
