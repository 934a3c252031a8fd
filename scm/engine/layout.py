"""Packs rows into the arrays that the program reads, and gives each result its place in the state.

The state has one line for each live value of a block. A call may run several blocks, called tiles, one after another.
Outputs come first, with a line for each tile, so that each is contiguous. Scratch lines follow; the last line is zeros.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scm.engine.lowering import Lowered
from scm.engine.rows import ZERO, Noise
from scm.engine.shapes import Shape

SHAPE, NOISE, TARGET, SLOTS, NUMBERS, ADDRESS = range(6)  # the columns of the table; an address takes two
_LEAST = 2**12, 2**15, 2**16  # rows, slots and numbers: room for most models in one program


def padded_sizes(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(max(least, 2 << size.bit_length()) for size, least in zip(sizes, _LEAST))


@dataclass(frozen=True)
class Layout:
    lowered: Lowered
    lines: np.ndarray  # of each row's result, for one tile
    width: int

    @classmethod
    def of(cls, lowered: Lowered) -> "Layout":
        rows = lowered.rows
        last_read = {slot: at for at, row in enumerate(rows) for slot in row.slots}
        lines = {slot: line for line, slot in enumerate(lowered.outputs)}
        outputs, width, free = len(lines), len(lines), []
        for at, row in enumerate(rows):
            free += [lines[s] for s in set(row.slots) if s != ZERO and last_read[s] == at and lines[s] >= outputs]
            if at not in lines:
                lines[at], width = (free.pop(), width) if free else (width, width + 1)
        return cls(lowered, np.array([lines[at] for at in range(len(rows))]), width + 1)

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(dict.fromkeys(row.shape for row in self.lowered.rows))

    @property
    def noises(self) -> tuple[Noise, ...]:
        return tuple(sorted({row.noise for row in self.lowered.rows}))

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Of the table, the slots and the pool of numbers."""
        rows = self.lowered.rows
        numbers = sum(len(row.numbers) + (0 if row.array is None else len(row.array)) for row in rows)
        return len(rows), sum(len(row.slots) for row in rows), numbers

    def most_tiles(self, capacity: int) -> int:
        return 1 + (capacity - self.width) // len(self.lowered.outputs)

    def arrays(
        self, shapes: Sequence[Shape], noises: Sequence[Noise], sizes: Sequence[int], capacity: int, dtype: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The table, the slots and the pool, padded to `sizes`, for a program with these branches."""
        outputs, tiles = len(self.lowered.outputs), self.most_tiles(capacity)
        lines = np.where(self.lines < outputs, self.lines * tiles, self.lines + outputs * (tiles - 1))
        branch = {shape: number for number, shape in enumerate(shapes)}
        table, read, pool, start = [], list[int](), np.zeros(sizes[2], dtype), 0
        with np.errstate(over="ignore"):
            for row, line in zip(self.lowered.rows, lines.tolist()):
                table.append((branch[row.shape], noises.index(row.noise), line, len(read), start, *row.address))
                read += row.slots
                pool[start : start + len(row.numbers)] = row.numbers
                start += len(row.numbers)
                if row.array is not None:
                    pool[start : start + len(row.array)] = row.array
                    start += len(row.array)
        padded_table, slots = np.zeros((sizes[0], len(table[0])), np.uint32), np.zeros(sizes[1], np.int32)
        padded_table[: len(table)], slots[: len(read)] = table, np.append(lines, capacity - 1)[read]
        return padded_table.view(np.int32), slots, pool
