"""A traced function that stays JAX code. Its constants are lifted out, so that like functions share a program."""

import functools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify
from jax.extend import core, linear_util

from scm.errors import SCMError
from scm.tracing.arguments import Argument
from scm.tracing.jaxprs import inner_jaxpr, is_arithmetic_on_truths, is_from_library, steps
from scm.tracing.traces import Trace, as_bytes, trace

_ROUNDINGS = ("floor", "ceil", "round", "rint", "trunc", "sign", "rem", "remainder", "floor_divide", "heaviside")


@dataclass(frozen=True)
class Body:
    """One element of a jaxpr's outputs, as a function of one unit. The jaxpr takes its lifted constants first."""

    structure: Hashable
    element: int
    lifted: int
    jaxpr: Any = field(compare=False)

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.structure, self.element))

    def __hash__(self) -> int:
        return self._hash

    def __call__(self, constants: jax.Array, *args: jax.Array) -> jax.Array:
        avals, inputs, start = self.jaxpr.in_avals, [], 0
        for aval in avals[: self.lifted]:
            inputs.append(constants[start : start + aval.size].reshape(aval.shape))
            start += aval.size
        valid = jnp.array(True)
        for aval, arg in zip(avals[self.lifted :], args):
            valid &= (arg == jnp.floor(arg)) if aval.dtype.kind == "i" else True
        # Without this check, JAX would clamp an index that is out of range.
        checked = checkify.checkify(core.jaxpr_as_fun(self.jaxpr), errors=checkify.index_checks)
        dtypes = [jax.dtypes.canonicalize_dtype(aval.dtype) for aval in avals]
        faults, outputs = checked(*(value.astype(dtype) for value, dtype in zip([*inputs, *args], dtypes)))
        for flag in jax.tree.leaves(faults):
            valid &= ~flag.any() if flag.dtype == bool else True
        values = jnp.concatenate([output.ravel().astype(constants.dtype) for output in outputs])
        return jnp.where(valid, values[self.element], jnp.nan)


class Traced:
    """A function, traced now in both precisions, so that later changes to what it closes over change nothing."""

    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Argument, ...], first: Trace | None = None
    ) -> None:
        first = first or trace(function, arguments)
        if any(map(is_arithmetic_on_truths, steps(first.jaxpr.jaxpr))):
            raise SCMError("in JAX, True + True is True. Write 1 * (a > 0) + 1 * (b > 0) to count")
        self.outputs = first.jaxpr.out_avals
        self.function, self.arguments = function, arguments
        # With real arguments where it can take them, nothing wraps round, and do(X=0.5) works on a count X.
        reals = tuple(a if a.states else replace(a, range=None) for a in arguments)
        if reals != arguments:
            try:
                first, self.arguments = trace(function, reals), reals
            except SCMError:
                self.arguments = arguments
        self.bodies = {True: _lift(first.jaxpr), False: _lift(trace(function, self.arguments, x64=False).jaxpr)}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Traced):
            return False
        (body, constants), (other_body, other_constants) = self.bodies[True], other.bodies[True]
        return body == other_body and np.array_equal(constants, other_constants, equal_nan=True)

    def __hash__(self) -> int:
        return hash(self.bodies[True][0])

    def __reduce__(self) -> tuple[Any, ...]:
        if Traced(self.function, self.arguments) != self:
            raise SCMError(
                "this model cannot be pickled, because a value that one of its functions uses has changed since "
                "the model was built. Bind the value as a default, as in lambda X, w=w: ..."
            )
        return _restore, (cloudpickle.dumps(self.function), self.arguments)


def _restore(function: bytes, arguments: tuple[Argument, ...]) -> Traced:
    return Traced(cloudpickle.loads(function), arguments)


@dataclass(frozen=True)
class PythonKernel:
    traced: Traced
    element: int
    name: str
    keywords: tuple[str, ...] = ()
    is_distribution: bool = False
    is_quantile: bool = False

    @property
    def integer_range(self) -> tuple[float, float] | None:
        kinds = [output.dtype.kind for output in self.traced.outputs for _ in range(output.size)]
        return {"f": None, "b": (0, 1)}.get(kinds[self.element], (-math.inf, math.inf))

    @property
    def has_steps(self) -> bool:
        return self.integer_range is not None or (
            not self.is_quantile and _rounds(self.traced.bodies[True][0].jaxpr.jaxpr)
        )

    def lowered(self, x64: bool) -> tuple[Callable[..., Any], np.ndarray]:
        body, constants = self.traced.bodies[x64]
        return replace(body, element=self.element), constants


def _rounds(jaxpr: Any) -> bool:
    """JAX's own functions compare only to stay accurate, and bring their derivatives, so they are not looked into."""
    for step in jaxpr.eqns:
        inner = inner_jaxpr(step)
        if inner and step.primitive.name != "custom_jvp_call" and not is_from_library(step) and _rounds(inner.jaxpr):
            return True
        takes_real = any(jnp.issubdtype(atom.aval.dtype, jnp.floating) for atom in step.invars)
        gives_whole = any(not jnp.issubdtype(atom.aval.dtype, jnp.floating) for atom in step.outvars)
        if takes_real and (gives_whole or step.params.get("name", step.primitive.name) in _ROUNDINGS):
            return True
    return False


def _lift(closed: Any) -> tuple[Body, np.ndarray]:
    variables, values = [], []
    known = dict(zip(closed.jaxpr.constvars, closed.consts))

    def lifted(atom: Any) -> Any:
        is_constant = isinstance(atom, core.Literal) or atom in known
        if not is_constant or not jnp.issubdtype(atom.aval.dtype, jnp.floating):
            return atom
        variables.append(core.Var(atom.aval))
        values.append(np.array(atom.val if isinstance(atom, core.Literal) else known[atom], float).ravel())
        return variables[-1]

    equations = [step.replace(invars=[lifted(atom) for atom in step.invars]) for step in closed.jaxpr.eqns]
    outputs = [lifted(atom) for atom in closed.jaxpr.outvars]
    kept = {var: value for var, value in known.items() if not jnp.issubdtype(var.aval.dtype, jnp.floating)}
    jaxpr = core.Jaxpr(
        list(kept),
        [*variables, *closed.jaxpr.invars],
        outputs,
        equations,
        closed.jaxpr.effects,
        closed.jaxpr.debug_info._replace(arg_names=None),
    )
    result = core.ClosedJaxpr(jaxpr, [v.copy() for v in kept.values()])
    return Body(structure(result), 0, len(variables), result), np.concatenate([np.zeros(1), *values][bool(values) :])


def structure(value: Any) -> Hashable:
    """Equal for two jaxprs only if they compute the same."""
    if hasattr(value, "eqns"):
        jaxpr, numbers = getattr(value, "jaxpr", value), dict[Any, int]()

        def atoms(items: Any) -> Hashable:
            return tuple(
                (
                    atom.aval,
                    as_bytes(atom.val) if isinstance(atom, core.Literal) else numbers.setdefault(atom, len(numbers)),
                )
                for atom in items
            )

        head = atoms([*jaxpr.constvars, *jaxpr.invars]), tuple(map(as_bytes, getattr(value, "consts", ())))
        body = [(e.primitive, atoms(e.invars), atoms(e.outvars), structure(_params(e))) for e in jaxpr.eqns]
        return head, tuple(body), atoms(jaxpr.outvars)
    if isinstance(value, tuple | list):
        return tuple(map(structure, value))
    if isinstance(value, linear_util.WrappedFun):  # A custom derivative is wrapped anew at each call.
        return value.debug_info.func_src_info
    return value if isinstance(value, Hashable) else id(value)


def _params(step: Any) -> list[tuple[str, Any]]:
    """Less a custom derivative's bookkeeping, which is a new function at each call."""
    return [(name, value) for name, value in step.params.items() if name != "out_trees"]
