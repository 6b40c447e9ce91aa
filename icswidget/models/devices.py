"""How devices differ in precision and in memory, and running a model in batches that fit them.

- Statistics need float64. They run on the device if it has that, and on the CPU for Apple's MPS, which does not.
- cuDNN has no backward pass for a recurrent layer in eval mode. The private copy's LSTM, GRU and RNN layers therefore
  run in training mode with no dropout, which gives the same values. A subclass with a `forward` of its own is left as
  it is.
- An input of sequence lengths stays on the CPU if the model fails with them on the device.
- A model may have its layers on several devices. An activation goes back to the device that it came from.
- `torch.set_default_device` applies to the user's model, `preprocess` and edits, also in background work, and never to
  icswidget's own tensors. The user's `torch.autocast` is off in icswidget's passes, and an autocast inside the model
  stays on.
- In TensorFloat-32 and in half precision, an output can change with the size of its batch. If an edit moves a whole
  batch by no more than that could, the unedited examples are run again in a batch of the same size, and the two are
  compared. An input that the model ignores therefore has an effect of exactly 0.
- The device's random generator is seeded and put back together with the CPU's.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import torch

from icswidget.support.checks import integer
from icswidget.support.limits import TooLargeError, require_memory
from icswidget.support.progress import checkpoint

CPU = torch.device("cpu")
HALF = (torch.float16, torch.bfloat16)
# How far two runs may differ, as a share of the largest value.
FLOAT32_ROUNDING = 1e-4
HALF_ROUNDING = 5e-2
_TENSORFLOAT_ROUNDING = 5e-3
_NEGLIGIBLE = 1e-7  # a difference that is rounding even where all values are near 0
# Values in the largest activation of a batch. On a CPU, batches that outgrow its cache run slower.
_CPU_VALUES = 3_300_000
_ACCELERATOR_VALUES = 100_000_000
_BYTES_PER_VALUE = 16  # a pass holds about four float32 tensors of the largest size at once
_MOST_ROWS = 256  # longer batches save no time
# Apple's MPS, CUDA's libraries and the CPU's allocator report it as a plain RuntimeError.
_OUT_OF_MEMORY = ("out of memory", "_ALLOC_FAILED", "can't allocate memory", "Invalid buffer size")
T = TypeVar("T")


def statistics_device(device: torch.device) -> torch.device:
    """Where to compute in float64 beside a model on this device. Apple's MPS has no float64."""
    try:
        torch.zeros(1, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return CPU
    return device


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def rounding_on(device: torch.device) -> float:
    """How far two runs may differ. On CUDA, convolutions run in TensorFloat-32 by default."""
    return _TENSORFLOAT_ROUNDING if device.type == "cuda" else 0.0


def close(actual: torch.Tensor, expected: torch.Tensor, tolerance: float = FLOAT32_ROUNDING) -> bool:
    """Whether two tensors are equal but for rounding, on the scale of the largest value."""
    if actual.shape != expected.shape:
        return False
    if expected.dtype in HALF:
        tolerance = max(tolerance, HALF_ROUNDING)
    actual = actual.detach().cpu()
    expected = expected.detach().cpu()
    certain = expected.isinf() & (actual == expected)  # the logarithm of a probability of 0, in both
    if certain.any():
        actual = actual.masked_fill(certain, 0)
        expected = expected.masked_fill(certain, 0)
    scale = expected.abs().max()
    return bool(scale.isfinite() and (actual - expected).abs().max() <= tolerance * scale + _NEGLIGIBLE)


def is_out_of_memory(error: BaseException) -> bool:
    plain = isinstance(error, RuntimeError) and any(words in str(error) for words in _OUT_OF_MEMORY)
    return plain or isinstance(error, torch.OutOfMemoryError)


@contextmanager
def fitting_in_memory(what: str, device: torch.device) -> Iterator[None]:
    """Wrap work that cannot be split into smaller batches."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        remedy = "Free some, or use smaller inputs"
        if device != CPU:
            remedy += ", or move the model to the CPU"
        raise TooLargeError(f"{what} does not fit in the memory of {device}. {remedy}.") from error


class ModelError(ValueError):
    """The model itself failed on an input."""


class BatchRunner:
    """Chooses the size of batches, and halves it when memory runs out."""

    def __init__(self, device: torch.device, batch_size: int | None) -> None:
        self.device = device
        self.batch_size = None if batch_size is None else integer("batch_size", batch_size, 1)
        self._divisor = 1

    def rows(self, values: float, most: int = _MOST_ROWS) -> int:
        """How many rows to run at once, if each takes this many values in memory."""
        cpu = self.device.type == "cpu"
        if cpu:
            require_memory(_BYTES_PER_VALUE * values, "Running the model on one input", "Make preprocess resize it.")
        room = _CPU_VALUES if cpu else _ACCELERATOR_VALUES
        return self.limited(min(most, int(room // max(1, values))))

    def limited(self, rows: int) -> int:
        """The user's batch size, or else `rows`; and less once memory has run out."""
        return max(1, (self.batch_size or rows) // self._divisor)

    def run(self, n: int, rows: Callable[[], int], work: Callable[[slice], T], rows_per_item: int = 1) -> Iterator[T]:
        """Do `work` on slices of `n` items that fill `rows()` rows. Running out of memory halves later batches."""
        start = 0
        while start < n:
            checkpoint()
            limit = rows()
            size = min(max(1, limit // rows_per_item), n - start)
            try:
                result = work(slice(start, start + size))
            except RuntimeError as error:
                failed = min(limit, size * rows_per_item)
                if not is_out_of_memory(error) or failed <= 1:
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
            with suppress(ModelError):
                result = work(1)
                if sound(result):
                    return result
        result = work(2)
        self.doubled = True
        return result
