"""The default device that the user has set in torch, which holds for one thread only.

The user's own code may rely on it, so it goes with work that is handed to another thread. icswidget's code never does:
it names the device of every tensor that it makes.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def default_device(device: torch.device) -> AbstractContextManager[Any]:
    """Makes it this thread's default. The argument is what `torch.get_default_device` said to the caller's thread."""
    return nullcontext() if device.type == "cpu" else device  # a default slows down every call of torch


def cpu_by_default() -> AbstractContextManager[Any]:
    """Around a library that does not name its tensors' device."""
    return nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
