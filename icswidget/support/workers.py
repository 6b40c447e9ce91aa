"""Handing work to other threads, and splitting it by example over a `concurrent.futures.Executor` or a Dask client.

The default device that the user has set in torch holds for one thread only. The user's own code may rely on it, so it
goes with the work. icswidget's code never does: it names the device of every tensor that it makes.
"""

import io
import os
import pickle
import tempfile
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from torch.utils._pytree import TreeSpec, tree_structure

from icswidget.support.progress import Watcher, checkpoint, watched_by
from icswidget.support.randomness import may_borrow, on_behalf

_RETRIES = 3  # of a task whose worker died
_TASKS_PER_WORKER = 4  # are under way at once: enough to keep it busy, and few enough to keep memory flat
_POLL_SECONDS = 0.005
_IMPORTED_IN = os.getpid()
_held = threading.local()


def present_device() -> torch.device:
    """This thread's default. In torch 2.6, `torch.get_default_device` fails once the default has been set to None."""
    return torch.empty(0).device


def default_device(device: torch.device) -> AbstractContextManager[Any]:
    """Makes it this thread's default. The argument is what `present_device` said to the caller's thread."""
    return nullcontext() if device.type == "cpu" else device  # a default slows down every call of torch


def cpu_by_default() -> AbstractContextManager[Any]:
    """Around a library that does not name its tensors' device."""
    return nullcontext() if present_device().type == "cpu" else torch.device("cpu")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # torch refuses to pickle these because their class is made on the fly, and cloudpickle can carry the class.
        if isinstance(value, torch.nn.Module) and torch.nn.utils.parametrize.is_parametrized(value):
            return _blank, (type(value),), vars(value)
        if isinstance(value, TreeSpec) and value.is_leaf():  # making one of their own class warns
            return tree_structure, (0,)
        return super().reducer_override(value)


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def check_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor) and not hasattr(executor, "scatter"):
        raise TypeError(f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}.")


def _work(token: str, job: bytes | Path, task: bytes, awaited: bool, device: torch.device) -> bytes | None:
    """Runs on a worker, which keeps the latest job. None means that it could not find the job."""
    if os.getpid() != _IMPORTED_IN:
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork, and waiting for them hangs
    if getattr(_held, "token", None) != token:
        if isinstance(job, Path) and not job.exists():
            return None
        _held.job = pickle.loads(job.read_bytes() if isinstance(job, Path) else job)
        _held.token = token
    with watched_by(Watcher()), on_behalf(awaited), default_device(device):
        return cloudpickle.dumps(_held.job(pickle.loads(task)))


def spread(job: Callable[[Any], Any], tasks: Iterable[Any], executor: Any) -> Generator[Any, None, None]:
    """Yield `job(task)` for each task, in order. `job`, which holds the model, goes to each worker once."""
    with ExitStack() as stack:
        queue = _TaskQueue(executor, _pickled(job), stack)
        stack.callback(queue.cancel)
        for task in tasks:
            queue.add(cloudpickle.dumps(task))
            if len(queue.running) >= queue.window:
                yield queue.collect()
        while queue.running:
            yield queue.collect()


def _pickled(job: Callable[[Any], Any]) -> bytes:
    with io.BytesIO() as stream:
        try:
            _Pickler(stream).dump(job)
        except Exception as error:
            raise TypeError(
                f"The model, preprocess or method cannot be sent to workers ({error}). "
                "Remove what cannot be pickled, or leave out executor=."
            ) from error
        return stream.getvalue()


class _TaskQueue:
    """The tasks of one job that are under way, oldest first."""

    def __init__(self, executor: Any, job: bytes, stack: ExitStack) -> None:
        self.running: deque[tuple[bytes, Any]] = deque()
        self._executor = executor
        self._job = job
        self._token = uuid.uuid4().hex
        self._is_dask = not isinstance(executor, Executor)
        self._reference: Any  # how a task refers to the job
        if self._is_dask:
            self._reference = self._scatter()
            workers = sum(executor.nthreads().values())
        else:
            # An Executor cannot address its workers, so each fetches the job for itself from a private folder.
            self._reference = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)), "job")
            self._reference.write_bytes(job)
            workers = getattr(executor, "_max_workers", 0)
        self.window = _TASKS_PER_WORKER * (workers or os.cpu_count() or 1)

    def _scatter(self) -> Any:
        """A cluster that adapts may have no worker to scatter to, and starts one only for a task."""
        if self._executor.nthreads():
            return self._executor.scatter(self._job, broadcast=True, hash=False)
        return self._executor.submit(bytes, self._job, pure=False)

    def _submit(self, job: Any, task: bytes) -> Any:
        options = {"pure": False} if self._is_dask else {}
        return self._executor.submit(_work, self._token, job, task, may_borrow(), present_device(), **options)

    def add(self, task: bytes) -> None:
        self.running.append((task, self._submit(self._reference, task)))

    def collect(self) -> Any:
        """Wait for the oldest task, and return its result."""
        task, future = self.running[0]
        for attempt in range(_RETRIES + 1):
            while not future.done():
                checkpoint()
                time.sleep(_POLL_SECONDS)
            if self._is_dask and future.status in ("cancelled", "lost") and attempt < _RETRIES:
                if self._reference.status != "finished":  # the workers that held the job died with it
                    self._reference = self._scatter()
                future = self._submit(self._reference, task)
                continue
            answer = future.result()
            if answer is not None:
                break
            future = self._submit(self._job, task)  # a worker on another machine, which cannot see the file
        self.running.popleft()
        return pickle.loads(answer)

    def cancel(self) -> None:
        for _, future in self.running:
            future.cancel()
