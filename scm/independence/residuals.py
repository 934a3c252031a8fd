"""Whether features of x and of y still covary once both are regressed on features of the given variables.

This is the generalised covariance measure (Shah and Peters 2020), with random features as the regression (Strobl,
Zhang and Visweswaran 2019). The products' own covariance scales it, so unequal variances do no harm.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special, stats

from scm import limits
from scm.columns import Columns
from scm.errors import SCMError
from scm.independence.batches import ArrayTest, chi_square_tail, groups

_LEAST_ROWS, _ROWS_PER_PRODUCT = 50, 5
_WAVES = 3
_MOST_PRODUCTS = 400
_HELD = 2**24  # values of small matrices that are kept at once
_TRUSTED_ROWS = 5  # A variance that fewer rows carry is raised in full.


class Mixed(ArrayTest):
    """A number is its own feature, and a category has an indicator for each label but its commonest."""

    name = "mixed"

    def __init__(self, columns: Columns, device: Any) -> None:
        columns.require_rows(_LEAST_ROWS, f"the {self.name} test")
        if len(numeric := np.flatnonzero(columns.levels == 0)) > 1:
            columns.taken(numeric).correlation  # noqa: B018 - refuses collinear columns
        self._rows, knots = columns.rows, round(1.5 * columns.rows**0.25)
        width = int(np.where(columns.levels, 2 * columns.levels, knots + _WAVES + 3).sum())
        limits.require_memory(16 * width * self._rows, f"the features of the {self.name} test", "Keep fewer rows.")
        tested, bases, self._grams = [], [], dict[tuple[int, ...], np.ndarray]()
        for line, levels in zip(columns.values, columns.levels):
            if levels:
                labels = np.argsort(-np.bincount(line.astype(int), minlength=levels), kind="stable")
                tested.append(_standardized(line == labels[1:, None]))
                bases.append(tested[-1])
            else:
                shares = (stats.rankdata(line) - 0.5) / len(line)
                tested.append(_standardized(self._features(line, shares)))
                bases.append(_standardized(np.vstack([special.ndtri(shares), line, _waves(shares, knots)])))
        # A variable's inputs to the joint features are the first lines of its basis.
        inputs = np.maximum(columns.levels - 1, 1)
        self._widths = np.array([[*map(len, tested)], [*map(len, bases)], inputs])
        self._require_small_products(columns)
        starts = 1 + np.cumsum(self._widths[:2]).reshape(2, -1) - self._widths[:2]
        lines = np.vstack([np.ones(self._rows), *tested, *bases])
        super().__init__(columns.names, [lines, starts, self._widths], device)

    @staticmethod
    def _features(line: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return line[None]

    def _require_small_products(self, columns: Columns) -> None:
        widest = np.argsort(self._widths[0])[-2:]
        if (count := self._widths[0, widest].prod()) > min(_MOST_PRODUCTS, self._rows / _ROWS_PER_PRODUCT):
            raise SCMError(
                f"a test of {columns.listed(widest)} has {count:,} degrees of freedom. The limit is {_MOST_PRODUCTS}, "
                f"and each needs {_ROWS_PER_PRODUCT} of the {self._rows:,} rows. Merge categories, or add rows"
            )

    @staticmethod
    def kernel(xp: Any, shape: tuple[int, ...], arrays: Any, batch: Any) -> tuple[Any, Any]:
        """A regression for each test, which suits a device."""
        (left, right, *sizes), (lines, starts, _) = shape, arrays
        places = [starts[0, ends, None] + xp.arange(width) for ends, width in zip(batch, (left, right))]
        design = _design(xp, sizes, arrays, batch[2:].T)
        residuals = _residuals(xp, design, _gram(xp, design), lines[xp.concatenate(places, 1)])
        spreads = _spreads(xp, residuals)
        moments = _moments(residuals[:, :left], residuals[:, left:])
        return _statistic(xp, lines.shape[1], *moments, spreads[:, :left], spreads[:, left:])

    def _by_set(self, batch: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """The kernel's results, from one regression for all the tests that are given the same variables."""
        (lines, starts, widths), parts = self._arrays, dict[int, Any]()
        # Fresh memory for each design would cost as much as the regression.
        room = np.empty((1, 1 + (shapes[2] + shapes[4]).max(), self._rows))
        for given, tests in groups(batch[2:]):
            ends, places = np.unique(batch[:2, tests].ravel(), return_inverse=True)
            cuts = [0, *widths[0, ends].cumsum().tolist()]
            tested = lines[_spans(np, starts[None, 0, ends], widths[None, 0, ends], cuts[-1])]
            design = _design(np, shapes[2:, tests[0]].tolist(), self._arrays, np.array([given], int), room)
            (residuals,) = _residuals(np, design, self._kept_gram(given, design), tested)
            spreads, spans = _spreads(np, residuals), [*map(slice, cuts, cuts[1:])]
            for test, x, y in zip(tests.tolist(), *places.reshape(2, -1).tolist()):
                parts[test] = *_moments(residuals[spans[x]], residuals[spans[y]]), spreads[spans[x]], spreads[spans[y]]
        found = np.empty((2, batch.shape[1]))
        for _, tests in groups(shapes[:2]):
            found[:, tests] = _statistic(np, self._rows, *map(np.array, zip(*(parts[test] for test in tests))))
        return found

    def _kept_gram(self, given: tuple[int, ...], design: np.ndarray) -> np.ndarray:
        """A search comes back to a set in later rounds."""
        if given not in self._grams:
            if len(self._grams) * design.shape[1] ** 2 > _HELD:
                self._grams.clear()
            self._grams[given] = _gram(np, design)
        return self._grams[given]

    def _run(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        batch = np.vstack([batch[:2], np.sort(batch[2:], 0)])
        given = len(batch) - 2
        joint = min(round((given - 1) * self._rows**0.5 / 2), self._rows // 8, 200) if given > 1 else 0
        additive, inputs = self._widths[1:, batch[2:]].sum(1)
        if additive.max() + joint > 0.75 * self._rows:
            raise SCMError(
                f"{self._rows:,} rows are too few for a {self.name} test given {given} variables, such as "
                f"{', '.join(self.names[at] for at in batch[2:, additive.argmax()])}. Pass max_given={given - 1}"
            )
        shapes = np.stack([*self._widths[0, batch[:2]], additive, inputs, np.full_like(inputs, joint)])
        if self._device is None:
            found, order = np.empty((2, batch.shape[1])), np.lexsort(batch)
            step = _HELD // (256 + shapes[:2].prod(0).max() ** 2)
            for tests in np.split(order, range(step, len(order), step)):
                found[:, tests] = self._by_set(batch[:, tests], shapes[:, tests])
        else:
            found = self.statistics(batch, shapes, lambda x, y, z, _, j: self._rows * (x * y + z + j))
        statistic, freedom = found[0] * (1 - (1 + additive + joint) / self._rows), found[1]
        return chi_square_tail(statistic, freedom), np.maximum(statistic - freedom, 0) / (2 * self._rows)


class Nonlinear(Mixed):
    """A number's features are cosines of its rank, which show bends and changes of spread as well as trends."""

    name = "nonlinear"

    @staticmethod
    def _features(line: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return _waves(shares, _WAVES)


def _design(xp: Any, sizes: Sequence[int], arrays: Any, given: Any, room: Any = None) -> Any:
    """For each row of `given`: a constant, those variables' bases and their joint features. NumPy fills `room`."""
    (additive, inputs, joint), (lines, starts, widths) = sizes, arrays
    basis, entering = (
        xp.concatenate([xp.zeros((len(given), 1), int), _spans(xp, starts[1, given], each[given], total)], 1)
        for each, total in zip(widths[1:], (additive, inputs))
    )
    directions = _directions(joint, inputs)
    if room is None:
        return xp.concatenate([lines[basis], xp.tanh(directions @ lines[entering])], 1)
    own, shared = room[:, : 1 + additive], room[:, 1 + additive : 1 + additive + joint]
    lines.take(basis, 0, own, "clip")
    np.tanh(np.matmul(directions, lines[entering], shared), shared)
    return room[:, : 1 + additive + joint]


def _gram(xp: Any, design: Any) -> Any:
    return design @ design.mT + 1e-10 * design.shape[2] * xp.eye(design.shape[1])


def _residuals(xp: Any, design: Any, gram: Any, tested: Any) -> Any:
    tested -= xp.linalg.solve(gram, design @ tested.mT).mT @ design
    return tested


@functools.lru_cache(64)
def _directions(count: int, inputs: int) -> np.ndarray:
    """The shifts of the joint features, and then their weights."""
    random = np.random.default_rng(0)
    weights = random.normal(0, max(inputs, 1) ** -0.5, (count, inputs))
    return np.hstack([random.normal(0, 0.8, (count, 1)), weights])


def _spreads(xp: Any, residuals: Any) -> Any:
    """Each line's sum of squares, and its kurtosis over the number of rows: for a rare label, 1 over its count."""
    squares = residuals * residuals
    total = squares.sum(-1)
    return xp.stack([total, xp.vecdot(squares, squares) / xp.maximum(total**2, 1e-300)], -1)


def _moments(x: Any, y: Any) -> tuple[Any, Any]:
    """The sums of the products of their lines, and of those products' products."""
    products = (x[..., None, :] * y[..., None, :, :]).reshape(*x.shape[:-2], -1, x.shape[-1])
    return products.sum(-1), products @ products.mT


def _statistic(xp: Any, rows: int, sums: Any, scatter: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """With its degrees of freedom. `x` and `y` are spreads.

    A few rows carry the variance of a product of rare labels or of long tails. A sample that lacks those rows has both
    a shifted sum and too small a variance, so there the variance is raised towards that of independent factors.
    """
    both = (x[:, :, None] * y[:, None]).reshape(len(x), -1, 2)
    shortfall = xp.maximum(both[..., 0] / rows - xp.diagonal(scatter, axis1=1, axis2=2), 0)
    raised = shortfall * xp.minimum(_TRUSTED_ROWS * rows * both[..., 1], 1)
    sizes, directions = xp.linalg.eigh(scatter + raised[:, None] * xp.eye(sums.shape[1]))
    is_kept = sizes > 1e-9 * sizes[:, -1:] + 1e-16 * rows
    along = (sums[:, None] @ directions)[:, 0]
    return xp.where(is_kept, along**2 / xp.where(is_kept, sizes, 1), 0).sum(1), is_kept.sum(1)


def _waves(shares: np.ndarray, count: int) -> np.ndarray:
    return np.cos(np.pi * np.arange(1, count + 1)[:, None] * shares)


def _standardized(lines: np.ndarray) -> np.ndarray:
    centred = lines - lines.mean(1, keepdims=True)
    return centred / np.maximum(centred.std(1, keepdims=True), 1e-300)


def _spans(xp: Any, starts: Any, widths: Any, total: int) -> Any:
    """For each test, the ranges from these starts, one after another."""
    ends, at = xp.cumsum(widths, 1), xp.arange(total)
    return xp.take_along_axis(starts - ends + widths, (at[:, None] >= ends[:, None]).sum(2), 1) + at
