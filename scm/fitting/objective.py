"""The log likelihood as a JAX function of the unknowns. It needs 64-bit mode.

Unobserved finite draws are summed over. Continuous ones are integrated by Gauss-Hermite quadrature about each row's
own mode (Liu and Pierce 1994), which is exact where they are normal and act linearly.
"""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import logsumexp

from scm.engine import laws, noise
from scm.equations.densities import LOG_ROOT_TAU
from scm.equations.evaluation import applied, evaluate, filled
from scm.equations.expressions import Call, Column, Const, Draw, Expr, Law, Op, Param, children, walk
from scm.equations.operations import IMPOSSIBLE
from scm.equations.ranges import range_of
from scm.equations.system import System
from scm.errors import SCMError, listing
from scm.fitting.tables import Entry
from scm.inference.conditioning import WEIGHT, conditioned
from scm.inference.constraints import Constraint, mentioned

MOST_STATES = 4096
_NODES = {1: (25, 17), 2: (13, 9), 3: (7, 6)}  # along each continuous noise, and for the check of that
_BATCH_VALUES, _LONG_SUM = 2**19, 8
_STEP_SHARES = np.array([1, 0.5, 0.1, 0.01, 0])

Unknowns = Mapping[str, Any]


class Part:
    """The rows' likelihood for some observed variables that share unobserved noise with no others."""

    def __init__(
        self, system: System, constraints: Sequence[Constraint], columns: Sequence[np.ndarray], params: Collection[str]
    ) -> None:
        found, self.about = conditioned(system, constraints, unknown_params=params), listing(mentioned(constraints))
        if found.unsolved:
            raise SCMError(
                f"fit needs the density of {found.unsolved[0]}, which cannot be solved for a noise of its own"
            )
        self._equations = {name: found.system.equations[name] for name in found.system.ancestors([WEIGHT])}
        nodes = [node for equation in self._equations.values() for node in walk(equation.expr)]
        self.unknowns = {node.name for node in nodes if isinstance(node, Param)}
        self.unknowns |= {
            node.kernel.name for node in nodes if isinstance(node, Call) and isinstance(node.kernel, Entry)
        }
        draws = list(dict.fromkeys(node for node in nodes if isinstance(node, Draw)))
        self._continuous = [draw for draw in draws if not draw.family.integer_range]
        ranges = {draw: bounds for draw in draws if (bounds := range_of(draw, found.system.ranges))}
        if self.unknowns and not math.prod(high - low + 1 for low, high in ranges.values()) <= MOST_STATES:
            raise SCMError(
                f"fit can sum over {MOST_STATES:,} joint states of unobserved variables, but "
                f"{listing(dict.fromkeys(draw.owner for draw in ranges))} have more. Observe some, or use to_numpyro()"
            )
        axes = [np.arange(low, high + 1.0) for low, high in ranges.values()] if self.unknowns else []
        self._finite = dict(zip(ranges, (axis.ravel() for axis in np.meshgrid(*axes))))
        if self.unknowns and not draws:
            columns = self._settle(found.log_weights, columns)
        self.columns = np.column_stack(columns)
        self.counts: np.ndarray = np.ones(len(self.columns))
        if draws:  # Each row is dear, so equal ones are taken once.
            self.columns, self.counts = np.unique(self.columns, axis=0, return_counts=True)

    def _settle(self, log_weights: Collection[str], columns: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Computes once the log weights that no unknown moves, so that they are not compiled. Their sum is a column."""
        values: dict[Any, Any] = dict(enumerate(columns))
        with np.errstate(all="ignore"):
            for name, equation in self._equations.items():
                is_fixed = not any(isinstance(node, Param | Call) for node in walk(equation.expr))
                if is_fixed and all(parent in values for parent in equation.parents):
                    values[name] = evaluate(equation.expr, np, values, laws.in_numpy)
            fixed = [name for name in log_weights if name in values]
            column = sum((values[name] for name in fixed), np.zeros(len(columns[0])))
        changes: dict[Any, Expr] = dict.fromkeys(fixed, Const(0)) | dict.fromkeys(fixed[:1], Column(len(columns)))
        system = System({name: e.fixed_at(filled(e.expr, changes)) for name, e in self._equations.items()})
        self._equations = {name: system.equations[name] for name in system.ancestors([WEIGHT])}
        return [*columns, column]

    @property
    def is_approximate(self) -> bool:
        return bool(self._continuous)

    def by_row(self, unknowns: Unknowns, columns: Any, is_coarse: bool = False) -> jax.Array:
        if not self._continuous and not self._finite:
            return jnp.broadcast_to(self._log_joint(unknowns, list(columns.T), ()), len(columns))
        points, log_weights = _rule(len(self._continuous), is_coarse)
        size = len(points) * max(map(len, self._finite.values()), default=1)
        row = lambda values: self._integrated(unknowns, list(values), points, log_weights)
        if size * len(columns) <= _BATCH_VALUES:
            return jax.vmap(row)(columns)
        return lax.map(jax.checkpoint(row), columns, batch_size=max(1, _BATCH_VALUES // size))

    def _log_joint(self, unknowns: Unknowns, columns: Sequence[Any], z: Any) -> Any:
        priors: dict[Draw, Any] = {}

        def other(expr: Any, args: Sequence[Any]) -> Any:
            if isinstance(expr, Call) and isinstance(expr.kernel, Entry):
                return unknowns[expr.kernel.name][jnp.asarray(args[0], int), expr.kernel.state] + 0 * args[0]
            if not isinstance(expr, Draw):
                return laws.in_jax(expr, args)
            if expr in self._finite:
                priors[expr] = applied(Law("log_density", expr.family, ()), laws.JAX, [*args, self._finite[expr]])
                return self._finite[expr]
            normal = z[self._continuous.index(expr)]
            if expr.family.key == "Normal":
                return args[0] + args[1] * normal
            return laws.in_jax(Law("quantile", expr.family, ()), [*args, noise.from_normal(normal)])

        def value(expr: Expr) -> Any:
            if not (below := children(expr)):
                return evaluate(expr, jnp, values)
            args = [*map(value, below)]
            shape = jnp.broadcast_shapes(*map(jnp.shape, args))
            args = [_shielded(jnp.broadcast_to(arg, shape)) if isinstance(arg, jax.Array) else arg for arg in args]
            if isinstance(expr, Op) and expr.name == "add" and len(args) > _LONG_SUM:
                # XLA would copy a chain of additions into each term's derivative, but it computes a product once.
                return jnp.tensordot(jnp.ones(len(args)), jnp.stack([jnp.broadcast_to(arg, shape) for arg in args]), 1)
            return applied(expr, laws.JAX, args, other)

        values: dict[Any, Any] = {**unknowns, **dict(enumerate(columns))}
        for name, equation in self._equations.items():
            values[name] = value(equation.expr)
        prior = sum(priors.values())
        return jnp.where(prior > -jnp.inf, values[WEIGHT] + prior, IMPOSSIBLE)

    def _integrated(
        self, unknowns: Unknowns, row: Sequence[Any], points: np.ndarray, log_weights: np.ndarray
    ) -> jax.Array:
        def density(unknowns: Unknowns, z: jax.Array) -> jax.Array:
            return logsumexp(jnp.atleast_1d(self._log_joint(unknowns, row, z))) - 0.5 * z @ z - len(z) * LOG_ROOT_TAU

        if not self._continuous:
            return density(unknowns, jnp.zeros(0))
        fixed = lambda z: density(lax.stop_gradient(unknowns), z)

        def climb(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            slope, curve = jax.linearize(jax.grad(fixed), state[0])
            curvature = jnp.nan_to_num(-jax.vmap(curve)(jnp.eye(len(slope))))
            root = _inverse_root(curvature)
            tries = state[0] + _STEP_SHARES[:, None] * (root @ (root.T @ jnp.nan_to_num(slope)))
            return tries[jnp.nan_to_num(jax.vmap(fixed)(tries), nan=-jnp.inf).argmax()], root

        mode, root = lax.fori_loop(0, 5, climb, (jnp.zeros(points.shape[1]), jnp.eye(points.shape[1])))
        logs = jax.vmap(lambda z: density(unknowns, z))(mode + points @ root.T)
        return logsumexp(logs + log_weights) + jnp.log(jnp.diag(root)).sum()


@jax.custom_vjp
def _shielded(x: jax.Array) -> jax.Array:
    """An infinite bound, or a branch that is not taken, sends back 0 times infinity. That is no slope."""
    return x


_shielded.defvjp(lambda x: (x, None), lambda _, slope: (jnp.where(jnp.isnan(slope), 0, slope),))


def _inverse_root(curvature: jax.Array) -> jax.Array:
    """A triangular root of the inverse; or the prior's, where the density is not concave."""
    if len(curvature) == 1:
        return jnp.maximum(curvature, 0.25) ** -0.5
    root = jax.scipy.linalg.solve_triangular(jnp.linalg.cholesky(curvature), jnp.eye(len(curvature)), lower=True).T
    return jnp.where(jnp.isfinite(root).all(), root, jnp.eye(len(curvature)))


def _rule(size: int, is_coarse: bool) -> tuple[np.ndarray, np.ndarray]:
    """Points for a standard normal, and the logs of their weights over its density."""
    if size in _NODES:
        axis, weights = np.polynomial.hermite_e.hermegauss(_NODES[size][is_coarse])
        points, shares = (
            np.array(list(itertools.product(part, repeat=size))) for part in (axis, weights / weights.sum())
        )
        logs = np.log(shares).sum(1)
    else:
        points = (
            np.zeros((1, size)) if is_coarse or not size else size**0.5 * np.concatenate([np.eye(size), -np.eye(size)])
        )
        logs = np.full(len(points), -math.log(len(points)))
    return points, logs + 0.5 * (points**2).sum(1) + size * LOG_ROOT_TAU


class Objective:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = [part for part in parts if part.unknowns]
        self.unknowns = {name for part in self.parts for name in part.unknowns}
        self.data = [(jnp.asarray(part.columns), jnp.asarray(part.counts, float)) for part in self.parts]
        self.rows = max((part.counts.sum() for part in self.parts), default=1)

    def __call__(self, unknowns: Unknowns, data: Any) -> jax.Array:
        return sum(part.by_row(unknowns, columns) @ counts for part, (columns, counts) in zip(self.parts, data))  # type: ignore[return-value]

    def require_accurate(self, unknowns: Unknowns) -> None:
        for part in self.parts:
            if part.is_approximate:
                gaps = jax.jit(lambda u, rows, part=part: part.by_row(u, rows) - part.by_row(u, rows, True))
                step = -(-len(part.columns) // 2000)
                if not np.average(np.abs(gaps(unknowns, part.columns[::step])), weights=part.counts[::step]) < 2e-3:
                    raise SCMError(
                        f"the unobserved causes of {part.about} cannot be integrated out accurately: they are too "
                        "many, or their posterior is far from normal. Use to_numpyro(), which samples them"
                    )
