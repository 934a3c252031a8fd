"""Fisher's z test of a partial correlation."""

from typing import Any

import numpy as np
from scipy import special

from scm import limits
from scm.columns import FLAT, Columns, collinear
from scm.errors import SCMError
from scm.independence.batches import ArrayTest


class FisherZ(ArrayTest):
    name = "fisher_z"
    most_tests = limits.QUICK_TESTS

    def __init__(self, columns: Columns, device: Any) -> None:
        if len(nominal := np.flatnonzero(columns.levels > 2)):
            raise SCMError(f'fisher_z needs numbers, but {columns.listed(nominal)} hold categories. Use test="mixed"')
        self.columns = columns
        super().__init__(columns.names, [columns.correlation], device)

    @staticmethod
    def kernel(xp: Any, _: Any, arrays: Any, batch: Any) -> tuple[Any, Any]:
        """The partial correlation, and the least share of a variance that was left on the way to it."""
        (correlation,) = arrays
        if len(batch) == 2:
            return correlation[batch[0], batch[1]], xp.ones(batch.shape[1])
        matrix, least = correlation.ravel().take(batch[:, None] * len(correlation) + batch), 1.0
        for _ in batch[2:]:
            least = xp.minimum(least, pivot := matrix[-1, -1])
            matrix = matrix[:-1, :-1] - matrix[:-1, -1:] * (matrix[-1, :-1] / pivot)
        least = xp.minimum(least, xp.minimum(matrix[0, 0], matrix[1, 1]))
        return matrix[0, 1] / xp.sqrt(matrix[0, 0] * matrix[1, 1]), least

    def _run(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        partial, least = self.statistics(batch, None, lambda: len(batch) ** 2)
        self._require_rows(len(batch) - 2)
        if not least.min() > FLAT:
            raise collinear(self.columns.listed(batch[:, np.argmin(least > FLAT)]))
        return self._judged(partial, len(batch) - 2)

    def given_the_rest(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        self._require_rows(given := len(self.names) - 2)
        self.count += len(x)
        precision = np.linalg.inv(self.columns.correlation)
        if not (is_free := (1 / precision.diagonal() > FLAT)).all():
            raise collinear(self.columns.listed(np.flatnonzero(~is_free)))
        return self._judged(precision[x, y] / np.sqrt(precision[x, x] * precision[y, y]), given)[0]

    def _require_rows(self, given: int) -> None:
        self.columns.require_rows(given + 4, f"a test given {given:,} variables")

    def _judged(self, partial: np.ndarray, given: int) -> tuple[np.ndarray, np.ndarray]:
        size = np.minimum(abs(partial), 1 - 1e-16)
        p = special.erfc(np.arctanh(size) * ((self.columns.rows - given - 3) / 2) ** 0.5)
        return p, -0.5 * np.log1p(-size * size)
