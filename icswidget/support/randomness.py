"""Running other people's code that draws from the global random generators.

The generators belong to the user's cells. They may be seeded and put back only while no cell can run: on the main
thread, or on a thread that the main thread is waiting for. Any other thread leaves them alone.
"""

import importlib
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

_lock = threading.RLock()
_lent: ContextVar[threading.Event | None] = ContextVar("lent", default=None)  # which is set when the loan is recalled
_loan = threading.Event()  # the one that the main thread now gives
_WITH_GENERATORS = ("cpu", "cuda", "xpu", "mps")


def may_borrow() -> bool:
    """Whether no cell of the user's can run while this thread works."""
    loan = _lent.get()
    return (loan is not None and not loan.is_set()) or threading.current_thread() is threading.main_thread()


@contextmanager
def on_behalf(of_main_thread: bool) -> Iterator[None]:
    """For work handed to another thread. The argument is what `may_borrow` said to the thread that waits for it."""
    token = _lent.set(_loan if of_main_thread else None)
    try:
        yield
    finally:
        _lent.reset(token)


@contextmanager
def recalling_on_interrupt() -> Iterator[None]:
    """An interrupted cell ends while the threads that it waited for go on, so they must give the generators back."""
    global _loan
    try:
        yield
    except KeyboardInterrupt:
        with _lock:
            _loan.set()
            _loan = threading.Event()
        raise


def borrowed_generators(seed: int) -> AbstractContextManager[None]:
    """Seed the generators of Python, NumPy and torch, and put them back. In the background, do nothing."""
    return _Borrowing(seed)


class _Borrowing:
    """A class, since a generator function that is interrupted at its `yield` puts nothing back until it is freed."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._locking = False
        self._restorers: list[Callable[[], object]] = []

    def __enter__(self) -> None:
        if not may_borrow():
            return
        try:
            self._locking = True
            _lock.acquire()
            if may_borrow():  # the loan may have been recalled during the wait
                self._restorers = _restorers()
                _seed_all(self._seed)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            self._restore()
        except KeyboardInterrupt:
            self._restore()
            raise
        finally:
            try:
                if self._locking:
                    _lock.release()
            except RuntimeError:  # the wait for it was interrupted
                pass

    def _restore(self) -> None:
        for restore in self._restorers:
            restore()


def _gpus() -> list[Any]:
    """The modules of CUDA and its kin that are in use. To ask any other for its state would start it."""
    return [module for module in (torch.cuda, torch.xpu) if module.is_initialized()]


def _restorers() -> list[Callable[[], object]]:
    """For each generator, what puts it back as it is now."""
    restorers: list[Callable[[], object]] = [
        partial(random.setstate, random.getstate()),
        partial(np.random.set_state, np.random.get_state()),
        partial(torch.set_rng_state, torch.get_rng_state()),
    ]
    restorers += [partial(gpu.set_rng_state_all, gpu.get_rng_state_all()) for gpu in _gpus()]
    if torch.backends.mps.is_available():
        restorers.append(partial(torch.mps.set_rng_state, torch.mps.get_rng_state()))
    return restorers


def _seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    for gpu in _gpus():
        gpu.manual_seed_all(seed)
    if torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)


# This draws a number as it is imported, which other packages would do later, and perhaps in the background.
with borrowed_generators(0), suppress(ImportError):
    importlib.import_module("rich.style")


def seeded_draws(seed: int) -> AbstractContextManager[None]:
    """For code that is expected to draw. In the background, torch gives it the same numbers from another generator."""
    return _Borrowing(seed) if may_borrow() else _drawing_apart(seed)


@contextmanager
def _drawing_apart(seed: int) -> Iterator[None]:
    with _lock, _OwnGenerator(seed):
        yield


class _OwnGenerator(TorchDispatchMode):
    """Hands a generator to each of torch's random operations. A mode holds for its own thread alone."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        variant = _taking_generator(func) if torch.Tag.nondeterministic_seeded in func.tags else None
        if variant:
            device = torch.device(kwargs.get("device") or getattr(args[0], "device", "cpu"))
            has_generator = any(isinstance(value, torch.Generator) for value in (*args, *kwargs.values()))
            if device.type in _WITH_GENERATORS and not has_generator:
                if device not in self._generators:
                    self._generators[device] = torch.Generator(device).manual_seed(self._seed)
                return variant(*args, **{**kwargs, "generator": self._generators[device]})
        return func(*args, **kwargs)


@cache
def _taking_generator(operation: Any) -> Any:
    """The overload of an operation that has its arguments and a generator, if there is one."""

    def arguments(overload: Any) -> set[tuple[str, str]]:
        return {(argument.name, str(argument.type)) for argument in overload._schema.arguments}

    wanted = arguments(operation) | {("generator", "Optional[Generator]")}
    family = operation.overloadpacket
    overloads = (getattr(family, name) for name in family.overloads())
    return next((overload for overload in overloads if arguments(overload) == wanted), None)
