"""Collecting the rows of a long stream."""

import numpy as np

from icswidget.support.statistics import Array


class Rows:
    """They are kept in one block that doubles when it is full.

    A list of small arrays would not do. Each lands in the gap that a batch's large arrays left, which is then too
    short for the next batch's, and so the process grows by a large array for every small one.
    """

    def __init__(self) -> None:
        self._block: Array | None = None
        self._count = 0

    def add(self, rows: Array) -> None:
        block, end = rows[:0] if self._block is None else self._block, self._count + len(rows)
        if self._block is None or end > len(block):
            self._block = np.empty((max(end, 2 * len(block)), *rows.shape[1:]), rows.dtype)
            self._block[: self._count] = block[: self._count]
        self._block[self._count : end], self._count = rows, end

    @property
    def array(self) -> Array:
        assert self._block is not None
        return self._block[: self._count]
