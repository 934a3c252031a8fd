"""Solves for a noise by bisection, where Python code or a repeated use of it leaves no formula."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm.engine import laws, noise, quantiles
from scm.equations.evaluation import evaluate
from scm.equations.expressions import Call, Column, Const, Draw, Expr, Op, Var, children, with_children
from scm.equations.operations import OPERATIONS
from scm.inference.workspace import Workspace

_GRID = np.linspace(-8, 8, 65)  # in standard normal noise
_REACH, _HALVINGS, _UNREACHED = 36.0, 48, 1e300
_MOST_NODES = 80
_SWITCHES = ("if", "mod", "min", "max", "clip", "relu")


@dataclass(frozen=True)
class Root:
    """A kernel of (columns..., x, unused): the draw at which `body` is x, or the log of its slope at the draw x."""

    body: Expr  # of Column(0), which is the draw, and further columns
    draw: Draw
    gives_slope: bool = False

    name = "the noise"
    is_distribution = has_steps = False
    keywords = ()
    integer_range = None
    failure = "evidence on it cannot be solved for its noise, since it does not steadily rise or fall with that noise"

    def lowered(self, x64: bool) -> tuple[Callable[..., Any], np.ndarray]:
        return self, np.zeros(1)

    def __call__(self, constants: jax.Array, *args: jax.Array) -> jax.Array:
        *columns, x = args[:-1]

        def sloped(draw: jax.Array) -> tuple[jax.Array, jax.Array]:
            body = lambda draw: evaluate(self.body, jnp, dict(enumerate([draw, *columns])), laws.in_jax)
            return jax.jvp(body, (draw,), (jnp.ones_like(draw),))

        if self.gives_slope:
            return jnp.log(jnp.abs(sloped(x)[1]))
        slopes = sloped(self._draw_at(jnp.asarray(_GRID, x.dtype)))[1]
        # Far out, a function may have levelled off by rounding, and a slope may vanish at one point.
        sign = jnp.sign(jnp.sign(jnp.nan_to_num(slopes)).sum())
        is_steady = ~(sign * slopes < 0).any() & ((sign * slopes[24:41] > 0).sum() >= 16)

        def halve(step: jax.Array, z: jax.Array) -> jax.Array:
            gap = sign * (sloped(self._draw_at(z))[0] - x)
            return z - jnp.where(jnp.isnan(gap), jnp.sign(z), jnp.sign(gap)) * _REACH * 0.5 ** (step + 1)

        z = lax.stop_gradient(lax.fori_loop(0, _HALVINGS, halve, jnp.zeros_like(x)))
        draw = self._draw_at(z)
        miss = sloped(draw)[0] - x
        is_reached = jnp.abs(miss) <= 1e-6 * (jnp.abs(x) + jnp.abs(sloped(self._draw_at(z + 0.5))[0] - x - miss))
        for _ in range(2):  # Newton's steps give the root its first two derivatives.
            value, slope = sloped(draw)
            draw -= jnp.where(is_reached, value - x, 0) / jnp.where(is_reached & (slope != 0), slope, 1)
        return jnp.where(is_steady, jnp.where(is_reached, draw, _UNREACHED), jnp.nan)

    def _draw_at(self, z: jax.Array) -> jax.Array:
        if self.draw.family.key == "Normal":
            return z
        args = [jnp.full_like(z, evaluate(arg, np, {})) for arg in self.draw.args]
        return quantiles.draw(self.draw.family, noise.from_normal(z), args)


def root(space: Workspace, expr: Expr, name: str, value: Expr) -> tuple[Call, Callable[[Expr], Call]] | None:
    """The value of the draw `name` at which `expr` has `value`, and the log of the slope at a given draw."""
    columns, draw, visits = list[Expr](), space.free[name], itertools.count()

    def body(node: Expr) -> Expr:
        if node == Var(name):
            return Column(0)
        if not space.noise(node).any & space.bit(draw):
            columns.append(node)
            return Column(len(columns))
        if next(visits) > _MOST_NODES:
            raise LookupError
        if isinstance(node, Var):
            return body(space.equations[node.name].expr)
        if isinstance(node, Op) and node.name == "pow" and isinstance(node.args[1], Const):
            return Op("pow", (body(node.args[0]), node.args[1]))
        is_smooth_op = isinstance(node, Op) and OPERATIONS[node.name].kind in ("real", "closed")
        if (is_smooth_op and node.name not in _SWITCHES) or (isinstance(node, Call) and not node.kernel.has_steps):  # type: ignore[union-attr]
            return with_children(node, tuple(map(body, children(node))))
        raise LookupError

    if not all(isinstance(arg, Const) for arg in draw.args):
        return None
    try:
        kernel = Root(body(expr), replace(draw, owner="", term=""))
    except LookupError:
        return None
    slope = replace(kernel, gives_slope=True)
    return Call(kernel, (*columns, value, Const(0))), lambda at: Call(slope, (*columns, at, Const(0)))
