"""How accelerators differ from the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from icswidget.support.limits import TooLargeError

CPU = torch.device("cpu")
HALF_ROUNDING = 5e-2  # how far two runs in float16 or bfloat16 may differ
# Apple's MPS, CUDA's libraries and the CPU's allocator report it as a plain RuntimeError.
_OUT_OF_MEMORY = ("out of memory", "_ALLOC_FAILED", "can't allocate memory", "Invalid buffer size")


def statistics_device(device: torch.device) -> torch.device:
    """Where to compute in float64 beside a model on this device. Apple's MPS has no float64."""
    try:
        torch.zeros(1, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return CPU
    return device


def rounding_on(device: torch.device) -> float:
    """How far two runs may differ. On CUDA, convolutions run in TensorFloat-32 by default."""
    return 5e-3 if device.type == "cuda" else 0.0


def is_out_of_memory(error: BaseException) -> bool:
    plain = isinstance(error, RuntimeError) and any(words in str(error) for words in _OUT_OF_MEMORY)
    return plain or isinstance(error, torch.OutOfMemoryError)


@contextmanager
def fitting_in_memory(what: str, device: torch.device) -> Iterator[None]:
    """Around work that cannot be split into smaller batches."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise TooLargeError(
            f"{what} does not fit in the memory of {device}. Free some, or use smaller inputs"
            + (", or move the model to the CPU." if device != CPU else ".")
        ) from error
