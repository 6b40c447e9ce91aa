"""Running other people's code that draws from the global random generators.

The generators belong to the user's cells. They may be seeded and put back only while no cell can run: on the main
thread, or on a thread that the main thread is waiting for. Any other thread leaves them alone.
"""

import importlib
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

_lock = threading.RLock()
_lent: ContextVar[bool] = ContextVar("lent", default=False)


def may_borrow() -> bool:
    return _lent.get() or threading.current_thread() is threading.main_thread()


@contextmanager
def on_behalf(of_main_thread: bool) -> Iterator[None]:
    """For work handed to another thread. The argument is what `may_borrow` said to the thread that waits for it."""
    token = _lent.set(of_main_thread)
    try:
        yield
    finally:
        _lent.reset(token)


@contextmanager
def borrowed_generators(seed: int) -> Iterator[None]:
    """Seed the generators of Python, NumPy and torch's CPU, and put them back. In the background, do nothing."""
    if not may_borrow():
        yield
        return
    with _lock:
        saved = random.getstate(), np.random.get_state(), torch.get_rng_state()
        try:
            random.seed(seed)
            np.random.seed(seed % 2**32)
            torch.default_generator.manual_seed(seed)
            yield
        finally:
            random.setstate(saved[0])
            np.random.set_state(saved[1])
            torch.set_rng_state(saved[2])


# This draws a number as it is imported, which other packages would do later, and perhaps in the background.
with borrowed_generators(0), suppress(ImportError):
    importlib.import_module("rich.style")


@contextmanager
def seeded_draws(seed: int) -> Iterator[None]:
    """For code that is expected to draw. In the background, torch gives it the same numbers from another generator."""
    with _lock, borrowed_generators(seed) if may_borrow() else _OwnGenerator(seed):
        yield


class _OwnGenerator(TorchDispatchMode):
    """Hands a generator to each of torch's random operations on the CPU. A mode holds for its own thread alone."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded in func.tags and (variant := _taking_generator(func)):
            device = kwargs.get("device") or getattr(args[0], "device", "cpu")
            given = any(isinstance(value, torch.Generator) for value in (*args, *kwargs.values()))
            if str(device) == "cpu" and not given:
                return variant(*args, **{**kwargs, "generator": self.generator})
        return func(*args, **kwargs)


@cache
def _taking_generator(operation: Any) -> Any:
    """The overload of an operation that has its arguments and a generator, if there is one."""

    def arguments(overload: Any) -> set[tuple[str, str]]:
        return {(argument.name, str(argument.type)) for argument in overload._schema.arguments}

    wanted, family = arguments(operation) | {("generator", "Optional[Generator]")}, operation.overloadpacket
    overloads = (getattr(family, name) for name in family.overloads())
    return next((overload for overload in overloads if arguments(overload) == wanted), None)
