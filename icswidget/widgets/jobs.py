"""One background worker for a widget. It never touches the comm: the view polls, and the handler reports."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from icswidget.support.progress import Cancelled, Watcher, duration, watched_by
from icswidget.widgets.wire import Wire


@dataclass(eq=False)
class Job:
    request: str
    lane: str  # a newer job cancels an older one in its lane
    work: Callable[["Job"], Any] | None
    quiet: bool = False  # shows no progress bar
    watcher: Watcher = field(default_factory=Watcher)
    interim: Wire | None = None  # a state to show meanwhile
    answer: Any = None
    error: str | None = None
    _stage: tuple[str, float, int] | None = None

    @property
    def cancelled(self) -> bool:
        return self.watcher.cancelled.is_set()

    def progress(self) -> Wire:
        label, done, total = self.watcher.label, self.watcher.done, self.watcher.total
        if not self._stage or self._stage[0] != label or done < self._stage[2]:
            self._stage = label, monotonic(), done
        elapsed, since = monotonic() - self._stage[1], done - self._stage[2]
        left = duration(elapsed * (total - done) / since) if since and elapsed > 1 else None
        return {"label": label, "fraction": done / total if total else None, "left": left}


def describe(error: Exception) -> str:
    known = isinstance(error, ValueError | TypeError | FileNotFoundError)
    return str(error) if known else f"{type(error).__name__}: {error}"


class Worker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: deque[Job] = deque()  # the first is running
        self._finished: list[Job] = []
        self._thread: threading.Thread | None = None

    def submit(self, job: Job) -> None:
        # What a quiet job asks about is about to be replaced by any job that is not.
        self.cancel(lambda other: other.lane == job.lane or (other.quiet and not job.quiet))
        with self._lock:
            self._open.append(job)
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="icswidget", daemon=True)
                self._thread.start()

    def cancel(self, which: Callable[[Job], bool] = lambda _: True) -> None:
        with self._lock:
            for job in filter(which, self._open):
                job.watcher.cancelled.set()

    def stop(self) -> None:
        """Cancel all, even what is done but not yet reported, and wait for the running job to notice."""
        with self._lock:
            thread = self._thread
            for job in (*self._open, *self._finished):
                job.watcher.cancelled.set()
        if thread:
            thread.join()

    def collect(self) -> tuple[list[Job], list[Job]]:
        """The jobs that ended since the last call, and those still open."""
        with self._lock:
            finished, self._finished = self._finished, []
            return finished, list(self._open)

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._open:
                    self._thread = None
                    return
                job = self._open[0]
            try:
                with watched_by(job.watcher):
                    if job.work and not job.cancelled:
                        job.answer = job.work(job)
            except Cancelled:
                pass
            except Exception as error:
                job.error = describe(error)  # as text: a traceback would keep the model alive
            job.work = None
            with self._lock:
                self._finished.append(self._open.popleft())
