"""Decoding the next items on a second thread while the model runs."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import torch
from threadpoolctl import ThreadpoolController

from icswidget.support.randomness import may_borrow, on_behalf
from icswidget.support.workers import default_device, present_device

T = TypeVar("T")


def ahead(load: Callable[[range], T], parts: Sequence[range], threaded: bool) -> Iterator[T]:
    """Yield `load` of each part. When threaded, the next is decoded while the caller works on this one."""
    if not threaded or len(parts) < 2:
        yield from map(load, parts)
        return
    with on_behalf(may_borrow()):
        context = copy_context()
    device = present_device()

    def load_there(part: range) -> T:
        with default_device(device):
            return load(part)

    with ThreadPoolExecutor(1, initializer=_work_alone, initargs=(_openmp(),)) as pool:
        coming = pool.submit(context.run, load_there, parts[0])
        for part in parts[1:]:
            ready = coming.result()
            coming = pool.submit(context.run, load_there, part)
            yield ready
        yield coming.result()


@cache
def _openmp() -> Any:
    """Select the runtimes in which a limit holds for the calling thread only. In Microsoft's it is for the process."""
    return ThreadpoolController().select(prefix=["libgomp", "libiomp", "libomp"])


def _work_alone(openmp: Any) -> None:
    # With a second team of threads alive, OpenMP puts the model's to sleep between operations, which slows it.
    torch.get_num_threads()  # torch sets a thread's count on first use, which would undo the limit
    openmp.limit(limits=1)
