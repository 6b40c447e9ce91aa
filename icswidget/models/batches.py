"""Running a model in batches: how large they are, what happens when memory runs out, and batches of one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch

from icswidget.models.devices import fitting_in_memory, is_out_of_memory
from icswidget.support.checks import integer
from icswidget.support.limits import require_memory
from icswidget.support.progress import checkpoint

T = TypeVar("T")
# Values in the largest activation of a batch. On a CPU, batches that outgrow its cache run slower.
_CPU_VALUES, _ACCELERATOR_VALUES = 3_300_000, 100_000_000


class ModelError(ValueError):
    """The model itself failed on an input."""


class BatchRunner:
    def __init__(self, device: torch.device, batch_size: int | None) -> None:
        self.device = device
        self._batch_size = None if batch_size is None else integer("batch_size", batch_size, 1)
        self._divisor = 1

    def rows(self, values: float, most: int = 256) -> int:
        """How many rows to run at once, if each takes this many values in memory."""
        cpu = self.device.type == "cpu"
        if cpu:
            require_memory(16 * values, "Running the model on one input", "Make preprocess resize it.")
        return self.limited(min(most, int((_CPU_VALUES if cpu else _ACCELERATOR_VALUES) // max(1, values))))

    def limited(self, rows: int) -> int:
        """The user's batch size, or else `rows`; and less once memory has run out."""
        return max(1, (self._batch_size or rows) // self._divisor)

    def run(self, n: int, rows: Callable[[], int], work: Callable[[slice], T], rows_per_item: int = 1) -> Iterator[T]:
        """`work` on slices of `n` items that fill `rows()` rows. Running out of memory halves all later batches."""
        start = 0
        while start < n:
            checkpoint()
            limit = rows()
            size = min(max(1, limit // rows_per_item), n - start)
            try:
                result = work(slice(start, start + size))
            except RuntimeError as error:
                if not is_out_of_memory(error) or (failed := min(limit, size * rows_per_item)) <= 1:
                    with fitting_in_memory("Even one input", self.device):
                        raise
                while rows() > failed // 2:
                    self._divisor *= 2
            else:
                start += size
                yield result


@dataclass
class LoneRows:
    """A model that calls `squeeze()` loses the batch axis of a batch of one. Such a model gets a lone row twice."""

    doubled: bool = False

    def run(self, n: int, work: Callable[[int], T], sound: Callable[[T], bool] = lambda _: True) -> T:
        """`work(copies)` runs a batch of `n` rows, repeated that many times. `sound` can reject a lone row's result."""
        if n > 1:
            return work(1)
        if not self.doubled:
            try:
                if sound(result := work(1)):
                    return result
            except ModelError:
                pass
        result = work(2)
        self.doubled = True
        return result
