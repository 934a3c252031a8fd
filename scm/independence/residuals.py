"""Whether features of x and of y still covary once both are regressed on features of the given variables.

This is the generalised covariance measure (Shah and Peters 2020), with random features as the regression (Strobl,
Zhang and Visweswaran 2019). The products' own covariance scales it, so unequal variances do no harm.
"""

from typing import Any

import numpy as np
from scipy import special, stats

from scm import limits
from scm.columns import Columns
from scm.errors import SCMError
from scm.independence.batches import ArrayTest, chi_square_tail

_LEAST_ROWS, _ROWS_PER_PRODUCT = 50, 5
_WAVES = 3
_MOST_PRODUCTS = 400


class Mixed(ArrayTest):
    """A number is its own feature, and a category has an indicator for each label but one."""

    name = "mixed"
    work = 2**18
    is_parallel = False  # BLAS has threads of its own.

    def __init__(self, columns: Columns, device: Any) -> None:
        columns.require_rows(_LEAST_ROWS, f"the {self.name} test")
        if len(numeric := np.flatnonzero(columns.levels == 0)) > 1:
            columns.taken(numeric).correlation  # noqa: B018 - refuses collinear columns
        self._rows, knots = columns.rows, round(1.5 * columns.rows**0.25)
        width = int(np.where(columns.levels, 2 * columns.levels, knots + _WAVES + 3).sum())
        limits.require_memory(16 * width * self._rows, f"the features of the {self.name} test", "Keep fewer rows.")
        tested, bases = [], []
        for line, levels in zip(columns.values, columns.levels):
            if levels:
                tested.append(_standardized(line == np.arange(1, levels)[:, None]))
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
        (left, right, additive, inputs, joint), (lines, starts, widths) = shape, arrays
        count, rows, given = batch.shape[1], lines.shape[1], batch[2:].T
        places = [starts[0, ends, None] + xp.arange(width) for ends, width in zip(batch, (left, right))]
        residuals, used = lines[xp.concatenate(places, 1)], 1
        if additive:
            basis = _spans(xp, starts[1, given], widths[1, given], additive)
            design = lines[xp.concatenate([xp.zeros((count, 1), basis.dtype), basis], 1)]
            if joint:
                random = np.random.default_rng(0)
                weights, shifts = random.normal(0, inputs**-0.5, (joint, inputs)), random.normal(0, 0.8, (joint, 1))
                entering = lines[_spans(xp, starts[1, given], widths[2, given], inputs)]
                design = xp.concatenate([design, xp.tanh(weights @ entering + shifts)], 1)
            gram = design @ design.mT + 1e-10 * rows * xp.eye(used := design.shape[1])
            residuals = residuals - xp.linalg.solve(gram, design @ residuals.mT).mT @ design
        products = (residuals[:, :left, None] * residuals[:, None, left:]).reshape(count, -1, rows)
        sizes, directions = xp.linalg.eigh(products @ products.mT)
        is_kept = sizes > 1e-9 * sizes[:, -1:] + 1e-16 * rows
        along = (products.sum(2)[:, None] @ directions)[:, 0]
        return xp.where(is_kept, along**2 / xp.where(is_kept, sizes, 1), 0).sum(1) * (1 - used / rows), is_kept.sum(1)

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
        statistic, freedom = self.statistics(batch, shapes, lambda x, y, z, _, j: self._rows * (x * y + z + j))
        return chi_square_tail(statistic, freedom), np.maximum(statistic - freedom, 0) / (2 * self._rows)


class Nonlinear(Mixed):
    """A number's features are cosines of its rank, which show bends and changes of spread as well as trends."""

    name = "nonlinear"

    @staticmethod
    def _features(line: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return _waves(shares, _WAVES)


def _waves(shares: np.ndarray, count: int) -> np.ndarray:
    return np.cos(np.pi * np.arange(1, count + 1)[:, None] * shares)


def _standardized(lines: np.ndarray) -> np.ndarray:
    centred = lines - lines.mean(1, keepdims=True)
    return centred / np.maximum(centred.std(1, keepdims=True), 1e-300)


def _spans(xp: Any, starts: Any, widths: Any, total: int) -> Any:
    """For each test, the ranges from these starts, one after another."""
    ends, at = xp.cumsum(widths, 1), xp.arange(total)
    return xp.take_along_axis(starts - ends + widths, (at[:, None] >= ends[:, None]).sum(2), 1) + at
