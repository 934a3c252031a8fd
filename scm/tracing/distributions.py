"""NumPyro's distribution objects, as a family with arguments or as a quantile function."""

import math
import sys
from typing import Any

import jax.numpy as jnp
import numpy as np

from scm.equations.families import FAMILIES, Family
from scm.errors import SCMError

_TRUNCATED = ("LeftTruncatedDistribution", "RightTruncatedDistribution", "TwoSidedTruncatedDistribution")


def is_distribution(value: object) -> bool:
    numpyro = sys.modules.get("numpyro.distributions")  # Whoever holds one has imported it.
    return numpyro is not None and isinstance(value, numpyro.Distribution)


def unpack(distribution: Any) -> tuple[Family, list[Any]] | None:
    """The family and its arguments, if the engine has this one. A subclass may sample otherwise, so it has not."""
    name = type(distribution).__name__
    if distribution.batch_shape or distribution.event_shape:
        shape = distribution.batch_shape + distribution.event_shape
        raise SCMError(f"a distribution must give one number, but this {name} has the shape {shape}")
    if not type(distribution).__module__.startswith("numpyro."):
        return None
    if name in _TRUNCATED and type(base := distribution.base_dist).__name__ == "Normal":
        bounds = getattr(distribution, "low", -math.inf), getattr(distribution, "high", math.inf)
        return FAMILIES["TruncatedNormal"], [base.loc, base.scale, *bounds]
    if name == "ExpandedDistribution":
        return unpack(distribution.base_dist)
    family = FAMILIES.get(name.removesuffix("Probs"))
    return (family, [getattr(distribution, argument) for argument in family.defaults]) if family else None


def quantile(distribution: Any, uniform: Any) -> Any:
    """NumPyro's own quantile, or NaN where the arguments are invalid."""
    name, limit = type(distribution).__name__, np.finfo(uniform.dtype)
    try:
        value = distribution.icdf(jnp.clip(uniform, limit.tiny, 1 - limit.epsneg))
    except (NotImplementedError, ImportError):
        raise SCMError(
            f"{name} has no quantile function in NumPyro, and every draw here is a quantile of its noise. "
            "Build it from the supported families: Binomial(n, Beta(a, b)) is a BetaBinomial, "
            "and 1 / Gamma(a, b) an InverseGamma"
        ) from None
    return jnp.where(_is_valid(distribution), value, jnp.nan)


def _is_valid(distribution: Any) -> Any:
    valid = _is_valid(distribution.base_dist) if hasattr(distribution, "base_dist") else True
    for name, constraint in distribution.arg_constraints.items():
        if name in vars(distribution) and "dependent" not in type(constraint).__name__.lower():
            valid = valid & constraint(getattr(distribution, name))
    if {"low", "high"} <= vars(distribution).keys():
        valid = valid & (distribution.low < distribution.high)
    return valid
