"""Collecting the results of a long stream, so that memory stays flat."""

import pickle
import tempfile
import threading
import weakref
from typing import Any

import numpy as np

from icswidget.support.statistics import Array

IN_MEMORY = 32 * 2**20  # bytes, which most results stay under


class Spool:
    """Values that go to a temporary file once they are many. It has no name, and no other process reads it."""

    def __init__(self, content: bytes = b"") -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.write(content)
        self._lock = threading.Lock()

    def write(self, value: Any) -> int:
        """Add a value, and return the place to read it from."""
        with self._lock:
            place = self._file.seek(0, 2)
            self._file.write(pickle.dumps(value))
            return place

    def read(self, place: int) -> Any:
        with self._lock:
            self._file.seek(place)
            return pickle.load(self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            self._file.seek(0)
            return Spool, (self._file.read(),)


class Rows:
    """Rows of an array, kept in one block that doubles when it is full.

    A list of small arrays would not do. Each lands in the gap that a batch's large arrays left, which is then too
    short for the next batch's, and so the process grows by a large array for every small one.
    """

    def __init__(self) -> None:
        self._block: Array | None = None
        self._count = 0

    def add(self, rows: Array) -> None:
        block = rows[:0] if self._block is None else self._block
        end = self._count + len(rows)
        if self._block is None or end > len(block):
            self._block = np.empty((max(end, 2 * len(block)), *rows.shape[1:]), rows.dtype)
            self._block[: self._count] = block[: self._count]
        self._block[self._count : end] = rows
        self._count = end

    @property
    def array(self) -> Array:
        assert self._block is not None
        return self._block[: self._count]
