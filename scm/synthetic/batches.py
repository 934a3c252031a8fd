"""Many linear or MLP models as arrays. The engine draws their noise, and any one becomes a Model when asked for."""

from collections.abc import Sequence

import numpy as np

from scm.arguments import stream_keys
from scm.engine.runner import Plan
from scm.engine.sampling import drawn_in_streams
from scm.equations.expressions import Expr, Var
from scm.equations.system import Equation, System
from scm.errors import SCMError
from scm.model import Model, model_of
from scm.synthetic import linear, mechanisms
from scm.synthetic.graphs import Recipe
from scm.synthetic.linear import Random
from scm.synthetic.noises import Noise
from scm.threads import in_threads

_TRIAL_UNITS, _DRAWS_PER_TRIAL_UNIT = 256, 64
_CHUNK_VALUES = 2**18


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
        self._draw(scale, random)

    def sample(self, seed: int, n: int) -> np.ndarray:
        """By model, observed variable and draw. Model i takes stream i + 1."""
        names, count = self.recipe.names, len(self.nodes)
        noises = System({name: Equation(self.noise.at(name)) for name in names})
        plan, keys = Plan(noises, names, np.dtype(float), per_stream=n), stream_keys(seed, range(1, count + 1))
        data, step = np.empty((count, self.recipe.size, n)), max(1, _CHUNK_VALUES // (len(names) * max(n, 256)))

        def fill(first: int) -> None:
            part = slice(first, first + step)
            with np.errstate(all="ignore"):
                self._fill(part, drawn_in_streams(plan, keys[part], n).transpose(1, 0, 2), data[part])
            if not np.isfinite(data[part].sum()):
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
        self.weights, self.spreads = np.zeros((count, size + 1, size)), np.empty((count, size))
        causes = np.column_stack([self.nodes, np.full(count, size)])
        for node, own, (weights, spread) in zip(self.nodes.T[..., None], self.parents, self._found):
            self.weights[self.each, causes[self.each, own], node] = weights
            self.spreads[self.each, node] = spread[:, None]
        self.weights = self.weights[:, :size]
        # The total effect of each noise, by substitution, which is exact where a matrix's inverse would not be.
        self._effects = np.zeros((count, size + 1, size))
        for node, own, (weights, spread) in zip(self.nodes.T[..., None], self.parents, self._found):
            self._effects[self.each, node] = weights[:, None] @ self._effects[self.each, causes[self.each, own]]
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
        self._layers = []
        for own in self.parents:
            inner, biases, outer = mechanisms.network_weights(random, (count,), own.shape[1])
            inner = np.concatenate([biases[..., None], inner * (own >= 0)[:, None]], 2)
            self._layers.append((inner, (outer * (own >= 0).any(1, keepdims=True))[:, None]))
        self._centres, self._spreads = np.zeros((size, count, 1)), np.ones((size, count, 1))
        self._trial = np.empty((size, 0))
        if scale == "standardized":
            draws = np.sort(self.noise.trial(_TRIAL_UNITS * _DRAWS_PER_TRIAL_UNIT, random))
            levels = draws.reshape(_TRIAL_UNITS, -1).mean(1)
            self._trial = random.permuted(np.tile((levels - levels.mean()) / levels.std(), (size, 1)), axis=1)

    def _fill(self, part: slice, noises: np.ndarray, data: np.ndarray) -> None:
        (count, size, n), trials = noises.shape, self._trial.shape[1]
        each, nodes = self.each[:count], self.nodes[part]
        values = np.empty((size + 1, count, trials + n))  # by place, with ones last
        values[:-1, :, :trials], values[:-1, :, trials:] = self._trial[:, None], noises[each.T, nodes.T]
        values[-1] = 1
        for place, (own, (inner, outer)) in enumerate(zip(self.parents, self._layers)):
            if not (width := (own[part] >= 0).sum(1).max()):
                continue
            inputs = np.column_stack([np.full(count, -1), own[part, :width]])
            hidden = inner[part, :, : width + 1] @ values[inputs, each]
            signal = (outer[part] @ np.tanh(hidden, out=hidden))[:, 0]
            values[place] += signal
            if trials:  # The noise adds exactly 1 to the variance.
                centre = self._centres[place, part] = signal[:, :trials].sum(1, keepdims=True) / trials
                squares = np.vecdot(signal[:, :trials], signal[:, :trials])[:, None] / trials - centre**2
                spread = self._spreads[place, part] = (1 + squares) ** 0.5
                values[place] -= centre
                values[place] *= 1 / spread
        data[:] = values[np.argsort(nodes)[:, : self.recipe.size], each, trials:]

    def _equation(self, at: int, place: int, parents: Sequence[Expr], noise: Expr) -> Expr:
        if not parents:
            return noise
        inner, outer = (layer[at] for layer in self._layers[place])
        expr = mechanisms.network(parents, noise, inner[:, 1:], inner[:, 0], outer[0])
        return mechanisms.standardized(expr, self._centres[place, at, 0], self._spreads[place, at, 0])


BATCHES = {"linear": Linear, "mlp": Networks}
