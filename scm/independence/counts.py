"""Pearson's chi-square and the likelihood ratio G², summed over the strata of the given variables."""

from typing import Any

import numpy as np

from scm.columns import Columns
from scm.errors import SCMError
from scm.independence.batches import ArrayTest, chi_square_tail


class ChiSquare(ArrayTest):
    name = "chi_square"
    work = 2**18
    is_parallel = False  # bincount holds the interpreter's lock

    def __init__(self, columns: Columns, device: Any) -> None:
        widest = np.argsort(columns.levels)[-2:]
        if columns.rows < (cells := columns.levels[widest].prod()):
            raise SCMError(
                f"the table of {columns.listed(widest)} has {cells:,} cells, but there are only {columns.rows:,} rows. "
                "Add rows, merge categories, or drop one of them"
            )
        self._levels, self._rows = columns.levels, columns.rows
        super().__init__(columns.names, [columns.values.astype(np.uint8), columns.levels], device)

    @staticmethod
    def kernel(xp: Any, shape: tuple[int, ...], arrays: Any, batch: Any) -> tuple[Any, Any]:
        """The statistic and its degrees of freedom, which leave out each stratum's empty rows and columns."""
        side, strata, is_ratio = shape
        counts = _counted(xp, side, strata, arrays[0], arrays[1], batch)
        across, down = counts.sum(0), counts.sum(1)
        expected = down[:, None] * (across / xp.maximum(across.sum(0), 1))
        safe = xp.where(expected > 0, expected, 1)
        rows, margins = across.sum(0), [_margin(xp, totals) for totals in (across, down)]
        if is_ratio:
            return _williams(xp, 2 * (counts * xp.log(xp.maximum(counts, 1) / safe)).sum((0, 1)), rows, *margins)
        return _matched(xp, ((counts - expected) ** 2 / safe).sum((0, 1)), rows, *margins)

    def _run(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Sizes are rounded up, so that a batch has few shapes.
        side = np.maximum(self._levels[batch[:2]].max(0), 4)
        strata = np.minimum(2 ** np.ceil(np.log2(self._levels[batch[2:]].prod(0, dtype=float))), self._rows)
        shapes = np.stack([side, strata.astype(int), np.full_like(side, self.name == "g_square")])
        statistic, freedom = self.statistics(batch, shapes, lambda side, strata, _: self._rows + 4 * strata * side**2)
        return chi_square_tail(statistic, freedom), np.maximum(statistic - freedom, 0) / (2 * self._rows)


class GSquare(ChiSquare):
    name = "g_square"


def _margin(xp: Any, totals: Any) -> tuple[Any, Any]:
    """In each stratum, the number of labels that occur, and the sum of the inverses of their shares."""
    return (totals > 0).sum(0), totals.sum(0) * ((totals > 0) / xp.maximum(totals, 1)).sum(0)


def _williams(xp: Any, ratio: Any, rows: Any, *margins: Any) -> tuple[Any, Any]:
    """Each stratum's G² over the factor by which its mean is too large (Williams 1976)."""
    (down, inverse_down), (across, inverse_across) = margins
    freedom = xp.maximum(down - 1, 0) * (across - 1)
    excess = (inverse_down - 1) * (inverse_across - 1) / xp.maximum(6 * rows * freedom, 1)
    return (ratio / (1 + excess)).sum(1), freedom.sum(1)


def _matched(xp: Any, pearson: Any, rows: Any, *margins: Any) -> tuple[Any, Any]:
    """Scaled to the chi-square that has its exact mean and variance, given the margins (Haldane 1940; Dawson 1954).

    The usual mean is short by a share 1 / rows in each stratum, which many small strata add up to a sure rejection.
    """
    less = [xp.maximum(rows - count, 1) for count in (1, 2, 3)]
    mean, even, uneven = rows / less[0], 2 * rows / less[2], rows**2 / less[0]
    for labels, inverses in margins:
        free, skew = xp.maximum(labels - 1, 0), (inverses - labels**2) / less[1]
        mean, even, uneven = mean * free, even * (free * (rows - labels) / less[0] - skew), uneven * skew
    # Rare labels give a stratum a variance that would drown the others, and one with no variance says nothing.
    variance = even + uneven
    weight = xp.where(variance > 1e-9, xp.minimum(2 * mean / xp.maximum(variance, 1e-9), 1), 0)
    pearson, mean, variance = ((part * weight).sum(1) for part in (pearson, mean, variance * weight))
    # With less than one degree's variance, a statistic has too few values to be scaled up.
    scale = 2 * mean / xp.maximum(variance, xp.clip(2 * mean, 1e-9, 2))
    return scale * pearson, scale * mean


def _counted(xp: Any, side: int, strata: int, codes: Any, levels: Any, batch: Any) -> Any:
    """By x, y, test and stratum."""
    count, cells = batch.shape[1], strata * side**2
    is_sparse = strata == codes.shape[1]
    kind = np.int64 if is_sparse else np.min_scalar_type(cells - 1)
    cell: Any = None
    for at, given in enumerate(batch[2:]):
        cell = cell * levels[given, None].astype(kind) + codes[given] if at else codes[given].astype(kind)
        if is_sparse:
            cell = _ranks(xp, cell)
    for ends in batch[:2]:
        cell = codes[ends].astype(kind) if cell is None else cell * side + codes[ends]
    if xp is np:
        tables = np.array(_histograms(cell, cells), float)
    else:
        tables = xp.zeros((count, cells), np.int32).at[xp.arange(count)[:, None], cell].add(1).astype(float)
    return tables.reshape(count, strata, side, side).transpose(2, 3, 0, 1).copy()


def _histograms(lines: np.ndarray, cells: int) -> Any:
    """A line at a time, to stay in the fastest cache. Small cells are counted two rows at once."""
    half = lines.shape[1] // 2
    if cells**2 > half:
        return [np.bincount(line, minlength=cells) for line in lines]
    pairs = lines[:, :half].astype(np.min_scalar_type(cells**2 - 1)) * cells + lines[:, half : 2 * half]
    both = np.array([np.bincount(line, minlength=cells**2) for line in pairs]).reshape(-1, cells, cells)
    return both.sum(1) + both.sum(2) + (lines[:, 2 * half :, None] == np.arange(cells)).sum(1)


def _ranks(xp: Any, lines: Any) -> Any:
    """Each line's distinct values, renumbered from 0."""
    order = xp.argsort(lines, axis=1)
    ordered = xp.take_along_axis(lines, order, 1)
    ranks = xp.cumsum(xp.diff(ordered, axis=1, prepend=ordered[:, :1]) != 0, axis=1)
    return xp.take_along_axis(ranks, xp.argsort(order, axis=1), 1)
