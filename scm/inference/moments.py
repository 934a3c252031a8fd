"""Running sums from which terms and their covariance follow, in constant memory."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from scm.devices import usual_promotion
from scm.engine.batches import Resident


@dataclass(frozen=True)
class Source:
    """Where a term's target stands among a batch's lines, and its condition among the batch's weights."""

    target: int
    condition: int | None
    power: int  # 1 for a mean, 2 for a variance
    is_integer: bool

    @property
    def kind(self) -> tuple[bool, int, bool]:
        return self.condition is None, self.power, self.is_integer


class Moments:
    """For queries whose terms are of the same kinds: the sums of products of each query's features.

    Those are 1 and, for each term with weight c, c, c (y - shift) and c (y - shift)^2. A term's shift is near its
    mean, so that a large mean does not swamp a small variance.
    """

    def __init__(self, queries: Sequence[Sequence[Source]]) -> None:
        self._queries, self._sources = queries, queries[0]
        self._places = [
            (_picking([s.target for s in each]), _picking([s.condition for s in each])) for each in zip(*queries)
        ]
        self._columns: list[list[int]] = []
        size, shape = 1, (len(self._sources), len(queries))
        for source in self._sources:
            own = list(range(size, size + source.power + (source.condition is not None)))
            self._columns.append([0] * (source.condition is None) + own)
            size += len(own)
        self._sums = np.zeros((len(queries), size, size))
        self._shifts, self._is_shifted = np.zeros(shape), np.zeros(shape, bool)
        self._farthest = np.zeros(shape)

    def add(self, lines: np.ndarray, weights: np.ndarray) -> None:
        features: list[Any] = []
        for term, (source, (targets, conditions)) in enumerate(zip(self._sources, self._places)):
            y, c = lines[targets], None if source.condition is None else weights[conditions]
            if not self._is_shifted[term].all():
                means = y.mean(1) if c is None else (y * c).sum(1) / c.sum(1)
                is_new = ~self._is_shifted[term] & ~np.isnan(means)
                self._shifts[term, is_new] = (np.round(means) if source.is_integer else means)[is_new]
                self._is_shifted[term] |= is_new
            own, deviation = _features(source.power, y - self._shifts[term, :, None], c)
            features += own
            if not source.is_integer:
                self._farthest[term] = np.max([self._farthest[term], deviation.max(1), -deviation.min(1)], axis=0)
        self._sums[:, 0, 0] += lines.shape[1]
        # einsum, because BLAS would start threads of its own on cores that are busy.
        for i, feature in enumerate(features, 1):
            self._sums[:, 0, i] = self._sums[:, i, 0] = self._sums[:, 0, i] + np.einsum("qi->q", feature)
        for (i, first), (j, second) in combinations_with_replacement(enumerate(features, 1), 2):
            self._sums[:, i, j] = self._sums[:, j, i] = self._sums[:, i, j] + np.einsum("qi,qi->q", first, second)

    def add_resident(self, batch: Resident, logs: Sequence[int], tops: np.ndarray) -> None:
        """The same on a card, from which only the sums come back. `logs` are the lines that the weights come from."""
        kinds, other = tuple(source.kind for source in self._sources), Moments(self._queries)
        device = batch.lines[0].sharding if len(batch.lines[0].devices()) == 1 else None
        window, *levels = jax.device_put([np.array([batch.window.start, batch.window.stop]), *tops], device)
        weights, found = [(batch.lines[line], top) for line, top in zip(logs, levels)], []
        for sources in self._queries:
            conditions = [None if s.condition is None else weights[s.condition] for s in sources]
            found.append(_summed(kinds, [batch.lines[s.target] for s in sources], conditions, window))
        shifts, farthest, sums = np.split(np.array(jax.device_get(found)), [len(kinds), 2 * len(kinds)], 1)
        other._is_shifted, other._shifts = ~np.isnan(shifts.T), np.where(np.isnan(shifts), 0, shifts).T
        other._farthest, other._sums = farthest.T, sums.reshape(self._sums.shape)
        self.merge(other)

    def merge(self, other: "Moments") -> None:
        self._shifts = np.where(self._is_shifted, self._shifts, other._shifts)
        self._is_shifted |= other._is_shifted
        moved = np.tile(np.eye(self._sums.shape[1]), (len(self._sums), 1, 1))
        for (c, y, *squared), step in zip(self._columns, (other._shifts - self._shifts) * other._is_shifted):
            moved[:, y, c] = step
            for column in squared:
                moved[:, column, c], moved[:, column, y] = step**2, 2 * step
        self._sums += moved @ other._sums @ moved.transpose(0, 2, 1)
        self._farthest = np.maximum(self._farthest, other._farthest)

    def hits(self, query: int) -> np.ndarray:
        """For each term, the number of unweighted draws that would be as good; or NaN after an overflow."""
        sums = self._sums[query]
        return (
            np.array([sums[0, c] and sums[0, c] / sums[c, c] * sums[0, c] for c, *_ in self._columns]) + 0 * sums.sum()
        )

    def largest_share(self, query: int, term: int) -> float:
        """About how much of the target's sum of squares the farthest draw carries."""
        y = self._columns[term][1]
        squares = self._sums[query, y, y]
        return float(self._farthest[term, query] ** 2 / squares) if squares else 0.0

    def terms(self, query: int) -> tuple[np.ndarray, np.ndarray]:
        """The terms' values, and their covariance by the delta method."""
        sums, values = self._sums[query], []
        influence = np.zeros((len(self._sources), len(sums)))
        for term, ((c, y, *squared), count) in enumerate(zip(self._columns, self.hits(query))):
            weight = sums[0, c]
            mean = sums[0, y] / weight
            if squared:
                variance = max(sums[0, squared[0]] / weight - mean**2, 0.0)
                values.append(variance * count / max(count - 1, 1))
                influence[term, [c, y, *squared]] = np.array([mean**2 - variance, -2 * mean, 1]) / weight
            else:
                values.append((self._shifts[term, query] * weight + sums[0, y]) / weight)
                influence[term, [c, y]] = np.array([-mean, 1]) / weight
        influence = np.nan_to_num(influence, posinf=0, neginf=0)  # A term without hits must not spoil the others.
        return np.array(values), influence @ sums @ influence.T


def weights_of(xp: Any, logs: Any) -> Any:
    logs = xp.clip(logs, -300, 300)  # NumPy is slow where exp underflows.
    return xp.exp(logs) * (logs > -300)


def _features(power: int, plain: Any, c: Any) -> tuple[list[Any], Any]:
    """A term's, and among them its weighted deviation."""
    deviation = plain if c is None else plain * c
    return [c] * (c is not None) + ([deviation, deviation * plain] if power == 2 else [deviation]), deviation


@functools.partial(jax.jit, static_argnums=0)
@usual_promotion()
def _summed(kinds: Sequence[tuple[bool, int, bool]], targets: Any, conditions: Any, window: Any) -> jax.Array:
    """One query's shifts, farthest deviations and sums of products, in a row."""
    places = jnp.arange(len(targets[0]))
    is_inside = (window[0] <= places) & (places < window[1])
    features, shifts, farthest = [is_inside * 1.0], [], []
    for (_, power, is_integer), y, condition in zip(kinds, targets, conditions):
        c = None if condition is None else jnp.where(is_inside, weights_of(jnp, condition[0] - condition[1]), 0)
        shares = features[0] if c is None else c
        mean = (jnp.where(is_inside, y, 0) * shares).sum() / shares.sum()
        shifts.append(jnp.round(mean) if is_integer else mean)
        own, deviation = _features(power, jnp.where(is_inside, y - jnp.nan_to_num(shifts[-1]), 0), c)
        features += own
        farthest.append(0.0 if is_integer else abs(deviation).max())
    pairs = combinations_with_replacement(enumerate(features), 2)
    sums = {(i, j): (first * second).sum() for (i, first), (j, second) in pairs}
    square = [sums[min(i, j), max(i, j)] for i, j in product(range(len(features)), repeat=2)]
    return jnp.array([*shifts, *farthest, *square])


def _picking(places: Sequence[Any]) -> Any:
    """An index for these lines, which copies nothing if they are in a row."""
    is_run = places[0] is not None and list(places) == list(range(places[0], places[0] + len(places)))
    return slice(places[0], places[-1] + 1) if is_run else places


def between_islands(targets: Sequence[tuple[np.ndarray, bool]], shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means, or variances where the flag is set, and their covariance, from draws on independent weighted islands."""
    means = []
    for y, is_variance in targets:
        means.append(((y - shares @ y.mean(1)) ** 2 if is_variance else y).mean(1))
    values = np.array(means) @ shares
    influence, freedom = (np.array(means) - values[:, None]) * shares, 1 / (shares @ shares) - 1
    # Widened so that a normal 95% interval is Student's.
    return values, influence @ influence.T * (1 + 1 / freedom) * (1 + 1.21 / freedom) ** 2
