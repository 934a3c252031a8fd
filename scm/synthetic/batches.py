"""Many linear or MLP models as arrays. The engine draws their noise, and any one becomes a Model when asked for."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm import devices, limits
from scm.arguments import stream_keys
from scm.devices import usual_promotion
from scm.engine.program import CPU_OPTIONS
from scm.engine.runner import Plan
from scm.engine.sampling import drawn_in_streams
from scm.equations.declarations import Equation
from scm.equations.expressions import Expr, Var
from scm.equations.system import System
from scm.errors import SCMError
from scm.model import Model, model_of
from scm.synthetic import linear, mechanisms
from scm.synthetic.graphs import Recipe
from scm.synthetic.linear import Random
from scm.synthetic.noises import Noise
from scm.threads import in_threads

_TRIAL_UNITS, _DRAWS_PER_TRIAL_UNIT = 256, 64
_CHUNK_VALUES, _CARD_CHUNK_VALUES = 2**18, 2**22
_FUSED_COUNTS = 0, 2, 6
_FUSED_PARENTS = _FUSED_COUNTS[-1]


class Batch:
    """`dags` is by model, cause and effect. Each place in the causal order has its `nodes` and `parents` by model."""

    def __init__(
        self, recipe: Recipe, dags: np.ndarray, orders: np.ndarray, noise: Noise, scale: str, random: Random
    ) -> None:
        self.recipe, self.noise, self.each = recipe, noise, np.arange(len(dags))[:, None]
        has_parents = np.take_along_axis(np.asarray(dags.any(1)), orders, 1)
        self.nodes = np.take_along_axis(orders, np.argsort(has_parents, 1, kind="stable"), 1)
        self.parents = []  # by their places, filled up with -1
        for place in range(self.nodes.shape[1]):
            is_parent = dags[self.each, self.nodes[:, :place], self.nodes[:, place, None]]
            first = np.argsort(~is_parent, 1, kind="stable")[:, : is_parent.sum(1).max()]
            self.parents.append(np.where(is_parent[self.each, first], first, -1))
        self._may_overflow, self._device = scale == "classic", devices.current()[0]
        self._draw(scale, random)

    def sample(self, seed: int, n: int) -> np.ndarray:
        """By model, observed variable and draw. Model i takes stream i + 1."""
        names, count = self.recipe.names, len(self.nodes)
        noises = System({name: Equation(self.noise.at(name)) for name in names})
        plan, keys = Plan(noises, names, np.dtype(float), per_stream=n), stream_keys(seed, range(1, count + 1))
        data = np.empty((count, self.recipe.size, n))
        values = _CARD_CHUNK_VALUES if plan.is_on_cards else _CHUNK_VALUES
        self._step = step = min(count, max(1, values // (len(names) * max(n, 256))))

        def fill(first: int) -> None:
            part = slice(first, first + step)
            with np.errstate(all="ignore"):
                self._fill(part, drawn_in_streams(plan, keys[part], n)[..., :n].transpose(1, 0, 2), data[part])
            if self._may_overflow and not np.isfinite(data[part].sum()):
                raise SCMError('some values overflow. Use scale="standardized", or fewer edges')

        in_threads(fill, range(0, count, step), count)
        return data

    def model(self, at: int) -> Model:
        names, exprs = [self.recipe.names[node] for node in self.nodes[at]], {}
        for place, (name, own) in enumerate(zip(names, self.parents)):
            parents = [Var(names[parent]) for parent in own[at] if parent >= 0]
            exprs[name] = self._equation(at, place, parents, self.noise.at(name))
        places = enumerate(self.recipe.names)
        return model_of(System({name: Equation(exprs[name], None, node >= self.recipe.size) for node, name in places}))

    def _draw(self, scale: str, random: Random) -> None:
        raise NotImplementedError

    def _fill(self, part: slice, noises: np.ndarray, data: np.ndarray) -> None:
        raise NotImplementedError

    def _equation(self, at: int, place: int, parents: Sequence[Expr], noise: Expr) -> Expr:
        raise NotImplementedError


class Linear(Batch):
    def _draw(self, scale: str, random: Random) -> None:
        self._found = list(linear.coefficients(self.parents, scale, random))
        count, size = self.nodes.shape
        self.weights, self.spreads = np.zeros((count, size, size)), np.empty((count, size))
        self._effects = np.zeros((count, size, size))  # of each noise, on each node
        for node, own, (weights, spread) in zip(self.nodes.T[..., None], self.parents, self._found):
            causes = self.nodes[self.each, own]  # What fills up stands for the last node, with no weight.
            self.weights[self.each, causes, node], self.spreads[self.each, node] = weights, spread[:, None]
            self._effects[self.each, node] = weights[:, None] @ self._effects.reshape(-1, size).take(
                self.each * size + causes, 0
            )
            self._effects[self.each, node, node] = spread[:, None]

    def _fill(self, part: slice, noises: np.ndarray, data: np.ndarray) -> None:
        np.matmul(self._effects[part, : self.recipe.size], noises, out=data)

    def _equation(self, at: int, place: int, parents: Sequence[Expr], noise: Expr) -> Expr:
        weights, spread = self._found[place]
        return mechanisms.weighted([*weights[at, : len(parents)], spread[at]], [*parents, noise])


class Networks(Batch):
    """Scales come from trial units, which are apart from the data and stand at the noise's quantiles."""

    def _draw(self, scale: str, random: Random) -> None:
        count, size = self.nodes.shape
        width = max(2 * _FUSED_PARENTS, 1 << (max(own.shape[1] for own in self.parents) - 1).bit_length())
        limits.require_memory(96 * count * size * width, "the weights of these models", "Make fewer at a time.")
        self._inputs = np.zeros((count, size, width), np.int32)
        self._counts = np.column_stack([(own >= 0).sum(1) for own in self.parents])
        self._layers = np.zeros((count, size, width + 2, mechanisms.HIDDEN_UNITS))  # outer, biases, inner
        for place, own in enumerate(self.parents):
            inner, biases, outer = mechanisms.network_weights(random, (count,), own.shape[1])
            self._layers[:, place, 0], self._layers[:, place, 1] = outer, biases
            self._layers[:, place, 2 : 2 + own.shape[1]] = inner.mT * (own >= 0)[..., None]
            self._inputs[:, place, : own.shape[1]] = self.nodes[self.each, own]
        self._scales, self._trial = np.empty((count, size, 2)), np.empty((size, 0))
        if scale == "standardized":
            draws = np.sort(self.noise.trial(_TRIAL_UNITS * _DRAWS_PER_TRIAL_UNIT, random))
            levels = draws.reshape(_TRIAL_UNITS, -1).mean(1)
            self._trial = random.permuted(np.tile((levels - levels.mean()) / levels.std(), (size, 1)), axis=1)

    def _fill(self, part: slice, noises: np.ndarray, data: np.ndarray) -> None:
        tables = [table[part] for table in (self.nodes, self._inputs, self._counts, self._layers)]
        if len(data) < self._step:  # The last part is filled up, so that it needs no program of its own.
            noises, *tables = (each.take(range(self._step), 0, mode="clip") for each in (noises, *tables))
        with jax.enable_x64(True), usual_promotion(), jax.default_device(self._device):
            values, scales = _network_program(self._device.platform == "cpu")(
                self._trial, noises.transpose(1, 0, 2), *tables
            )
        data[:], self._scales[part] = (
            np.asarray(values)[: len(data), : self.recipe.size],
            np.asarray(scales)[: len(data)],
        )

    def _equation(self, at: int, place: int, parents: Sequence[Expr], noise: Expr) -> Expr:
        if not parents:
            return noise
        outer, biases, *inner = self._layers[at, place]
        expr = mechanisms.network(parents, noise, np.transpose(inner), biases, outer)
        return mechanisms.standardized(expr, *self._scales[at, place])


@functools.cache
def _network_program(is_cpu: bool) -> Any:
    return jax.jit(functools.partial(_networks, is_cpu), compiler_options=CPU_OPTIONS if is_cpu else {})


def _networks(is_cpu: bool, trial: Any, noises: Any, *tables: Any) -> Any:
    """Each model's values, and each place's centre and spread. A branch for each count of parents keeps it one loop."""
    trials, width = trial.shape[1], tables[1].shape[2]

    def signal(count: int, values: Any, inputs: Any, layer: Any) -> Any:
        if count > _FUSED_PARENTS:
            return layer[0] @ jnp.tanh(layer[1][:, None] + layer[2 : 2 + count].T @ values[inputs[:count]])
        lines = [values[at] for at in inputs[:count]]
        units = (
            outer * jnp.tanh(sum(map(operator.mul, inner, lines), bias)) for outer, bias, *inner in layer[: 2 + count].T
        )
        return sum(units) if count else jnp.zeros_like(values[0])

    def step(values: Any, row: Any) -> Any:
        node, inputs, count, layer = row
        branches = [functools.partial(signal, each) for each in (*_FUSED_COUNTS, width)]
        found = lax.switch((count > np.array(_FUSED_COUNTS)).sum(), branches, values, inputs, layer)
        # The noise adds exactly 1 to the variance.
        centre, spread = (found[:trials].mean(), jnp.sqrt(1 + found[:trials].var())) if trials else (0.0, 1.0)
        return values.at[node].set((values[node] + found - centre) * (1 / spread)), jnp.array([centre, spread])

    def model(row: Any) -> Any:
        values, scales = lax.scan(step, jnp.hstack([trial, noises[:, row[0]]]), row[1:])
        return values[:, trials:], scales

    rows = jnp.arange(noises.shape[1]), *tables
    return lax.map(model, rows) if is_cpu else jax.vmap(model)(rows)


BATCHES = {"linear": Linear, "mlp": Networks}
