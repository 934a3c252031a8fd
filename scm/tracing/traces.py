"""Runs a user's function once on tracers, and explains what stops it."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from scm.equations.families import Family
from scm.errors import SCMError
from scm.tracing import distributions
from scm.tracing.arguments import Argument, receive
from scm.tracing.jaxprs import steps

_ADVICE: list[tuple[type[Exception], str]] = [
    (
        jax.errors.TracerBoolConversionError,
        "a Python if, and, or, not, in, min or max met a parent's value, which is traced. "
        "Use jnp.where(condition, a, b), &, |, ~, jnp.minimum or jnp.maximum",
    ),
    (
        jax.errors.TracerArrayConversionError,
        "NumPy or SciPy met a parent's value, which is traced. Use jax.numpy, and index a jnp.array",
    ),
    (
        jax.errors.TracerIntegerConversionError,
        "a parent's value indexes a list or a range. Use jnp.array([...])[index]",
    ),
    (
        jax.errors.ConcretizationTypeError,
        "float(), int() or the math module met a parent's value, which is traced. Use jax.numpy",
    ),
]


@dataclass(frozen=True)
class Trace:
    """The jaxpr takes the arguments and then a uniform. It gives the value, or the arguments of `family`."""

    jaxpr: Any
    family: Family | None = None
    label: str | None = None
    foreign: str | None = None
    shape: tuple[int, ...] = ()
    is_joint: bool = False  # It gives a MultivariateNormal's loc and scale_tril.

    @property
    def draws_by_itself(self) -> bool:
        """Whether it draws one number from a fixed key. A whole array from one is taken for fixed weights."""
        return any(
            step.primitive.name == "random_bits" and not step.params["shape"] for step in steps(self.jaxpr.jaxpr)
        )

    def has_constants_of(self, other: "Trace") -> bool:
        return self.label == other.label and _constants(self.jaxpr) == _constants(other.jaxpr)


def _constants(closed: Any) -> list[bytes]:
    atoms = [atom for step in closed.jaxpr.eqns for atom in step.invars] + list(closed.jaxpr.outvars)
    return [as_bytes(value) for value in [*closed.consts, *(atom.val for atom in atoms if isinstance(atom, Literal))]]


def as_bytes(value: Any) -> bytes:
    is_key = hasattr(value, "dtype") and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value).tobytes()


def trace(function: Callable[..., Any], arguments: tuple[Argument, ...], x64: bool = True) -> Trace:
    found: dict[str, Any] = {}

    def body(*inputs: Any) -> list[Any]:
        remaining = iter(inputs)
        result = function(*[receive(argument, remaining) for argument in arguments])
        if isinstance(result, str):
            found["label"] = result
            return []
        if not distributions.is_distribution(result):
            found["shape"] = (value := _numbers(result)).shape
            return [value]
        if unpacked := distributions.unpack(result, jnp):
            found.update(family=unpacked.family, shape=unpacked.shape, is_joint=not unpacked.family)
            return [jnp.asarray(argument) for argument in unpacked.arguments]
        found["foreign"] = type(result).__name__
        return [distributions.quantile(result, inputs[-1])]

    with jax.enable_x64(x64):
        real, whole = (jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(kind)) for kind in (float, int))
        shapes = [whole if a.range else real for a in arguments for _ in range(1 + a.is_worded)]
        try:
            return Trace(jax.make_jaxpr(body)(*shapes, real), **found)
        except SCMError:
            raise
        except Exception as error:
            raise SCMError(_explained(error)) from error


def _numbers(result: Any) -> Any:
    if not isinstance(result, int | float) and not hasattr(result, "dtype"):
        raise SCMError(f"the function must return a number, a label or a NumPyro distribution, but gave {result!r}")
    value = jnp.asarray(result)
    if value.ndim > 2 or not value.size or value.dtype.kind not in "fiub":
        raise SCMError(
            f"the function must return a real number, a vector or a matrix, but gave {value.dtype} {value.shape}"
        )
    return value


def _explained(error: Exception) -> str:
    if isinstance(error, TypeError) and "unhashable" in str(error) and "Tracer" in str(error):
        return (
            "a parent's value is the key of a dict. Use jnp.array([...])[parent], or jnp.where(parent == label, a, b)"
        )
    if isinstance(error, TypeError) and "<class 'str'>" in str(error):
        return "JAX cannot choose between labels. Return a label's position, or write the equation as text"
    if any(
        frame.name == "sample" and "numpyro" in frame.filename for frame in traceback.extract_tb(error.__traceback__)
    ):
        return "the function samples by itself. Return the distribution instead"
    advice = next((advice for kind, advice in _ADVICE if isinstance(error, kind)), None)
    return advice or f"the function raised {type(error).__name__}: {error}"
