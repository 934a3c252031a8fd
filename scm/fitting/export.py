"""A system as a NumPyro model."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.distributions import constraints, transforms

from scm.engine import laws
from scm.equations.evaluation import evaluate, formula, total
from scm.equations.expressions import Call, Const, Draw, Expr, Lookup, Op, lookup, rewrite, walk
from scm.equations.system import System
from scm.errors import SCMError, unknown
from scm.observations import UNIT, in_scalars, is_table, read_table, read_unit

_TRANSFORMS = {"exp": transforms.ExpTransform, "sigmoid": transforms.SigmoidTransform}


def priors_by_component(system: System, priors: Mapping[str, Any]) -> dict[str, Any]:
    """An array's prior is that of each of its components."""
    return {part: prior for name, prior in priors.items() for part in system.schema.scalars([name])}


def numpyro_model(system: System, priors: Mapping[str, Any]) -> Callable[..., dict[str, Any]]:
    priors = priors_by_component(system, priors)
    for name in priors.keys() - system.params.keys():
        raise SCMError(unknown("param", name, system.params))
    exprs = {name: rewrite(system.equations[name].expr, _merged) for name in system.order}

    def model(data: Any = None, n: int | None = None) -> dict[str, Any]:
        """`data` is observed. With a table, or with `n`, the variables lie in the plate "unit"."""
        seen = _observations(system, data)
        _require_whole(system, seen)
        size = max((len(value) for value in seen.values() if jnp.ndim(value)), default=n)
        values = {
            name: numpyro.sample(name, priors[name]) if name in priors else numpyro.param(name, value)
            for name, value in system.params.items()
        }
        sites, hidden = {}, set[str]()
        with contextlib.nullcontext() if size is None else numpyro.plate(system.fresh(UNIT), size):
            for name, expr in exprs.items():
                equation, builder = system.equations[name], _Builder(system, name, values)
                kind = int if system.ranges[name] else float
                is_open = bool(equation.draws) or not hidden.isdisjoint(equation.parents)
                if distribution := builder.distribution(expr):
                    site = numpyro.sample(
                        name, distribution, obs=jnp.asarray(seen[name], kind) if name in seen else None
                    )
                elif name in seen and is_open:
                    raise SCMError(
                        f"NumPyro cannot observe {name}, which is not a distribution given its parents. "
                        "Leave it out of the data, or use fit() or query()"
                    )
                else:
                    value = jnp.broadcast_to(builder.value(expr), () if size is None else (size,))
                    site = numpyro.deterministic(name, value.astype(kind))
                hidden |= {name} if is_open and name not in seen else set()
                sites[name], values[name] = site, jnp.asarray(site, float)
        return sites

    return model


def _observations(system: System, data: Any) -> dict[str, Any]:
    if data is None:
        return {}
    if isinstance(data, Mapping) and all(isinstance(value, jax.Array) for value in data.values()):
        lines = {
            name: jnp.reshape(v, (*v.shape[: v.ndim - len(system.schema.shape(name))], -1)).T
            for name, v in data.items()
        }
        return {
            part: line
            for name in data
            for part, line in zip(system.schema.scalars([name]), lines[name])
            if system.equation(part)
        }
    if not is_table(data := in_scalars(system, data)):
        return {name: evaluate(value, np, {}) for name, value in read_unit(system, data).values.items()}
    columns = read_table(system, data).columns
    for name in (name for name, column in columns.items() if not np.isfinite(column).all()):
        raise SCMError(
            f"{name} has missing or infinite cells, which a NumPyro site cannot take. Drop those rows, or use fit()"
        )
    return columns


def _require_whole(system: System, seen: Mapping[str, Any]) -> None:
    """A cast to integers would drop the fractions. Traced values cannot be read."""
    for name, value in seen.items():
        if system.ranges[name] and not isinstance(value, jax.core.Tracer):
            cells = np.ravel(np.asarray(value, float))
            if (fractions := cells[cells != np.floor(cells)]).size:
                raise SCMError(f"{name} takes whole numbers, but the data hold {fractions[0]:g}")


def _merged(node: Expr) -> Expr:
    """A choice among draws of one family as one draw."""
    choose: Callable[[Sequence[Expr]], Expr]
    if isinstance(node, Op) and node.name == "if":
        options, choose = node.args[1:], lambda parts: Op("if", (node.args[0], *parts))
    elif isinstance(node, Lookup) and node.entries.dtype == object:
        options, choose = tuple(node.entries.flat), lambda parts: lookup(parts, node.entries.shape, node.indices)
    else:
        return node
    draws = [option for option in options if isinstance(option, Draw)]
    if len(draws) < len(options) or len({(draw.family, len(draw.args)) for draw in draws}) > 1:
        return node
    args = [parts[0] if len(set(parts)) == 1 else choose(parts) for parts in zip(*(draw.args for draw in draws))]
    return Draw(draws[0].family, tuple(args), *draws[0].address)


def _is_noisy(*exprs: Expr) -> bool:
    return any(isinstance(node, Draw) for expr in exprs for node in walk(expr))


class _Builder:
    def __init__(self, system: System, name: str, values: Mapping[str, Any]) -> None:
        self._system, self._name, self._values = system, name, values
        self._noises: dict[Draw, Any] = {}

    def value(self, expr: Expr) -> Any:
        """Each draw in it becomes a site of its own."""
        return jnp.asarray(evaluate(expr, laws.JAX, self._values, self._other), float)

    def _other(self, expr: Any, args: Sequence[Any]) -> Any:
        if not isinstance(expr, Draw):
            return laws.in_jax(expr, args)
        if expr not in self._noises:
            site = self._system.fresh(f"{self._name}_noise{len(self._noises) or ''}")
            self._noises[expr] = jnp.asarray(numpyro.sample(site, _family(expr, args)), float)
        return self._noises[expr]

    def distribution(self, expr: Expr) -> Any:
        """That of the expression given the parents, or None if NumPyro has no form for it."""
        match expr:
            case Draw(_, args) if not _is_noisy(*args):
                return _family(expr, [self.value(arg) for arg in args])
            case Call(kernel, (*args, Draw())) if kernel.is_distribution and not _is_noisy(*args):
                return getattr(dist, kernel.name)(**{key: self.value(arg) for key, arg in zip(kernel.keywords, args)})
            case Op("exp" | "sigmoid" as name, (inner,)) if (base := self.distribution(inner)) and _is_real(base):
                return dist.TransformedDistribution(base, _TRANSFORMS[name]())
            case Op("neg", (inner,)):
                return self.distribution(Op("mul", (Const(-1), inner)))
            case Op("div", (inner, divisor)) if not _is_noisy(divisor):
                return self.distribution(Op("mul", (formula("div", 1, divisor), inner)))
            case Op("add" | "mul" as name, args) if len(noisy := [arg for arg in args if _is_noisy(arg)]) == 1:
                if (base := self.distribution(noisy[0])) and not base.support.is_discrete:
                    rest = total(name, [arg for arg in args if arg is not noisy[0]])
                    if name == "add" or _is_real(base) or (isinstance(rest, Const) and rest.value > 0):
                        return _affine(base, *((self.value(rest), 1.0) if name == "add" else (0.0, self.value(rest))))
        return None


def _is_real(distribution: Any) -> bool:
    return distribution.support is constraints.real


def _affine(base: Any, shift: Any, factor: Any) -> Any:
    if type(base) in (dist.Normal, dist.Laplace, dist.Logistic, dist.Cauchy):
        return type(base)(shift + factor * base.loc, abs(factor) * base.scale)
    return dist.TransformedDistribution(base, transforms.AffineTransform(shift, factor, domain=base.support))


def _family(draw: Draw, args: Sequence[Any]) -> Any:
    family, args = draw.family, [jnp.asarray(arg, float) for arg in args]
    if family.name == "Categorical":
        weights = jnp.stack(jnp.broadcast_arrays(*args), -1)
        args = [weights / weights.sum(-1, keepdims=True) if family.key == "Categorical" else weights]
    given = {
        name: value.astype(int) if name == "total_count" or family.key == "DiscreteUniform" else value
        for name, value, arg in zip(family.defaults, args, draw.args)
        if not (family.key == "TruncatedNormal" and isinstance(arg, Const) and math.isinf(arg.value))
    }
    return getattr(dist, family.name)(**given)
