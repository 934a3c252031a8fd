"""Running sums from which a query's terms and their covariance follow, in constant memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np


@dataclass(frozen=True)
class Source:
    """Where a term's target and condition stand among a batch's lines. The condition's line holds weights."""

    target: int
    condition: int | None
    power: int  # 1 for a mean, 2 for a variance
    is_integer: bool


class Moments:
    """The sums of products of the features 1 and, for each term, c, c (y - shift) and c (y - shift)^2.

    A term's shift is near its mean, so that a large mean does not swamp a small variance.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._columns: list[list[int]] = []
        size = 1
        for source in sources:
            own = list(range(size, size + source.power + (source.condition is not None)))
            self._columns.append([0] * (source.condition is None) + own)
            size += len(own)
        self._sums = np.zeros((size, size))
        self._shifts = np.full(len(sources), np.nan)
        self._lowest, self._highest = np.full(len(sources), np.inf), np.full(len(sources), -np.inf)

    def add(self, lines: Sequence[np.ndarray]) -> None:
        if not self._sources:
            return
        features = []
        for term, source in enumerate(self._sources):
            y = lines[source.target]
            holds = None if source.condition is None else lines[source.condition]
            if np.isnan(self._shifts[term]) and (hits := len(y) if holds is None else holds.sum()):
                mean = (y if holds is None else y * holds).sum() / hits
                self._shifts[term] = np.round(mean) if source.is_integer else mean
            deviation = plain = y - np.nan_to_num(self._shifts[term])
            if holds is not None:
                deviation = plain * holds
                features.append(holds)
            features += [deviation, deviation * plain] if source.power == 2 else [deviation]
            if not source.is_integer and not np.isnan(shift := self._shifts[term]):
                self._lowest[term] = min(self._lowest[term], deviation.min() + shift)
                self._highest[term] = max(self._highest[term], deviation.max() + shift)
        batch = np.zeros_like(self._sums)
        batch[0] = batch[:, 0] = [len(lines[0]), *(np.einsum("i->", feature) for feature in features)]
        # einsum, because BLAS would start threads of its own on cores that are busy.
        for i, j in combinations_with_replacement(range(len(features)), 2):
            batch[i + 1, j + 1] = batch[j + 1, i + 1] = np.einsum("i,i->", features[i], features[j])
        self._sums += batch

    def merge(self, other: "Moments") -> None:
        self._shifts = np.where(np.isnan(self._shifts), other._shifts, self._shifts)
        moved = np.eye(len(self._sums))
        for (c, y, *squared), step in zip(self._columns, np.nan_to_num(other._shifts - self._shifts)):
            moved[y, c] = step
            for column in squared:
                moved[column, [c, y]] = step**2, 2 * step
        self._sums += moved @ other._sums @ moved.T
        self._lowest, self._highest = np.minimum(self._lowest, other._lowest), np.maximum(self._highest, other._highest)

    @property
    def hits(self) -> np.ndarray:
        """For each term, the number of unweighted draws that would be as good; or NaN after an overflow."""
        sums = [(self._sums[0, c], self._sums[c, c]) for c, *_ in self._columns]
        return np.array([total and total / squares * total for total, squares in sums]) + 0 * self._sums.sum()

    def largest_share(self, term: int) -> float:
        """How much of the target's sum of squares the farthest draw carries."""
        c, y, *_ = self._columns[term]
        offset = self._sums[0, y] / self._sums[0, c]
        squares = self._sums[y, y] - 2 * offset * self._sums[c, y] + offset**2 * self._sums[c, c]
        if self._sources[term].is_integer or not squares > 1e-6 * self._sums[y, y]:
            return 0.0
        mean = self._shifts[term] + offset
        return float(max(self._highest[term] - mean, mean - self._lowest[term]) ** 2 / squares)

    def terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The terms' values, and their covariance by the delta method."""
        values, influence = [], np.zeros((len(self._sources), len(self._sums)))
        for term, ((c, y, *squared), count) in enumerate(zip(self._columns, self.hits)):
            hits = self._sums[0, c]
            mean = self._sums[0, y] / hits
            if squared:
                variance = max(self._sums[0, squared[0]] / hits - mean**2, 0.0)
                values.append(variance * count / max(count - 1, 1))
                influence[term, [c, y, *squared]] = np.array([mean**2 - variance, -2 * mean, 1]) / hits
            else:
                values.append((self._shifts[term] * hits + self._sums[0, y]) / hits)
                influence[term, [c, y]] = np.array([-mean, 1]) / hits
        influence = np.nan_to_num(
            influence, nan=0, posinf=0, neginf=0
        )  # A term without hits must not spoil the others.
        return np.array(values), influence @ self._sums @ influence.T


def between_islands(targets: Sequence[tuple[np.ndarray, bool]], shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means, or variances where the flag is set, and their covariance, from draws on independent weighted islands."""
    means = []
    for y, is_variance in targets:
        means.append(((y - shares @ y.mean(1)) ** 2 if is_variance else y).mean(1))
    values = np.array(means) @ shares
    influence, freedom = (np.array(means) - values[:, None]) * shares, 1 / (shares @ shares) - 1
    # Widened so that a normal 95% interval is Student's.
    return values, influence @ influence.T * (1 + 1 / freedom) * (1 + 1.21 / freedom) ** 2
