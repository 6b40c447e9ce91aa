"""Splitting work by example over a `concurrent.futures.Executor` or a Dask client."""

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
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from torch.utils._pytree import TreeSpec, tree_structure

from icswidget.support.placement import default_device
from icswidget.support.progress import Watcher, checkpoint, watched_by
from icswidget.support.randomness import may_borrow, on_behalf

_RETRIES = 3
_IMPORTED_IN = os.getpid()
_held = threading.local()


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
        _held.job, _held.token = pickle.loads(job.read_bytes() if isinstance(job, Path) else job), token
    with watched_by(Watcher()), on_behalf(awaited), default_device(device):
        return cloudpickle.dumps(_held.job(pickle.loads(task)))


def spread(job: Callable[[Any], Any], tasks: Iterable[Any], executor: Any) -> Generator[Any, None, None]:
    """`job(task)` for each task, in order. `job`, which holds the model, goes to each worker once."""
    try:
        _Pickler(stream := io.BytesIO()).dump(job)
    except Exception as error:
        raise TypeError(
            f"The model, preprocess or method cannot be sent to workers ({error}). "
            "Remove what cannot be pickled, or leave out executor=."
        ) from error
    payload = stream.getvalue()
    stream.close()
    token, dask = uuid.uuid4().hex, not isinstance(executor, Executor)
    shared: Any  # how a task refers to the job
    running: deque[tuple[bytes, Any]] = deque()

    def submit(shared: Any, task: bytes) -> Any:
        options = {"pure": False} if dask else {}
        return executor.submit(_work, token, shared, task, may_borrow(), torch.get_default_device(), **options)

    def share() -> Any:
        """A cluster that adapts may have no worker to scatter to, and starts one only for a task."""
        if executor.nthreads():
            return executor.scatter(payload, broadcast=True, hash=False)
        return executor.submit(bytes, payload, pure=False)

    def collect() -> Any:
        nonlocal shared
        task, future = running[0]
        for attempt in range(_RETRIES + 1):
            while not future.done():
                checkpoint()
                time.sleep(0.005)
            if dask and future.status in ("cancelled", "lost") and attempt < _RETRIES:
                # The workers that held the job died with it.
                if shared.status != "finished":
                    shared = share()
                future = submit(shared, task)
            elif (answer := future.result()) is None:
                future = submit(payload, task)  # a worker on another machine, which cannot see the file
            else:
                break
        running.popleft()
        return pickle.loads(answer)

    with ExitStack() as stack:
        if dask:
            shared = share()
            window = 4 * (sum(executor.nthreads().values()) or os.cpu_count() or 1)
        else:
            # An Executor cannot address its workers, so each fetches the job for itself from a private folder.
            shared = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)), "job")
            shared.write_bytes(payload)
            window = 4 * getattr(executor, "_max_workers", os.cpu_count() or 1)
        stack.callback(lambda: [future.cancel() for _, future in running])
        for task in map(cloudpickle.dumps, tasks):
            running.append((task, submit(shared, task)))
            if len(running) >= window:
                yield collect()
        while running:
            yield collect()
