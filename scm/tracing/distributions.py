"""NumPyro's distribution objects, as a family with arguments or as a quantile function."""

import math
import sys
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from scm.equations.families import FAMILIES, Family
from scm.errors import SCMError

_TRUNCATED = ("LeftTruncatedDistribution", "RightTruncatedDistribution", "TwoSidedTruncatedDistribution")


def is_distribution(value: object) -> bool:
    numpyro = sys.modules.get("numpyro.distributions")  # Whoever holds one has imported it.
    return numpyro is not None and isinstance(value, numpyro.Distribution)


class Unpacked(NamedTuple):
    """Each argument has the draw's `shape`, and a Categorical's has its states after that.

    Without a family it is a MultivariateNormal, and the arguments are its loc and its scale_tril.
    """

    family: Family | None
    arguments: list[Any]
    shape: tuple[int, ...]


def unpack(distribution: Any, xp: Any) -> Unpacked | None:
    """None if the engine does not have this one. A subclass may sample otherwise, so it has not."""
    shape, name = distribution.shape(), type(distribution).__name__
    while name in ("ExpandedDistribution", "Independent"):
        name = type(distribution := distribution.base_dist).__name__
    if name == "MultivariateNormal" and len(shape) == 1:
        return Unpacked(None, [xp.broadcast_to(distribution.loc, shape), distribution.scale_tril], shape)
    if not (found := _family(distribution)):
        if shape:
            raise SCMError(
                f"a {name} must give one number, but this has the shape {shape}. Vectors take the built-in families"
            )
        return None
    if shape:
        states = lambda argument: xp.shape(argument)[-1:] if found[0].name == "Categorical" else ()
        return Unpacked(found[0], [xp.broadcast_to(each, shape + states(each)) for each in found[1]], shape)
    return Unpacked(*found, shape)


def _family(distribution: Any) -> tuple[Family, list[Any]] | None:
    name = type(distribution).__name__
    if not type(distribution).__module__.startswith("numpyro."):
        return None
    if name in _TRUNCATED and type(base := distribution.base_dist).__name__ == "Normal":
        bounds = getattr(distribution, "low", -math.inf), getattr(distribution, "high", math.inf)
        return FAMILIES["TruncatedNormal"], [base.loc, base.scale, *bounds]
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
