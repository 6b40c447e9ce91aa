"""One background worker for a widget. It never touches the comm: the view polls, and the handler reports."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

import torch

from icswidget.support.progress import Cancelled, Watcher, duration, watched_by
from icswidget.support.wording import error_words
from icswidget.support.workers import default_device, present_device
from icswidget.widgets.protocol import ChangeRequest, Progress, Request, State
from icswidget.widgets.snapshot import Snapshot

_LEAST_TIMED = 1.0  # seconds; a step's speed over less than this says little of the time that is left


class Salvaged(Cancelled):
    """Raised by a cancelled change that has finished work to keep. Its snapshot is adopted all the same."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot


class _Stage(NamedTuple):
    """A job's present step, as it was when a poll first met it."""

    label: str
    began: float
    done: int


@dataclass(eq=False)
class Job:
    id: str
    request: Request[Any]
    example: int | None  # the one selected when it was asked
    about: str | None = None  # the key of the state that a query is about
    memory: dict[str, Any] = field(default_factory=dict)  # what was chosen in the view
    watcher: Watcher = field(default_factory=Watcher)
    device: torch.device = field(default_factory=present_device)  # of the thread that asked
    interim: State | None = None  # a state to show meanwhile
    adopted: Snapshot | None = None
    answer: Any = None
    error: str | None = None
    _stage: _Stage | None = None

    @property
    def cancelled(self) -> bool:
        return self.watcher.cancelled.is_set()

    def show_meanwhile(self, state: State) -> None:
        self.interim = state

    def progress(self, waiting: int) -> Progress:
        label = self.watcher.label
        done = self.watcher.done
        total = self.watcher.total
        if not self._stage or self._stage.label != label or done < self._stage.done:
            self._stage = _Stage(label, monotonic(), done)
        elapsed = monotonic() - self._stage.began
        done_since = done - self._stage.done
        left = None
        if done_since and elapsed > _LEAST_TIMED:
            left = duration(elapsed * (total - done) / done_since)
        return {"label": label, "fraction": done / total if total else None, "left": left, "waiting": waiting}


class Worker:
    """Runs jobs in the order in which they came, each on the snapshot that those before it left."""

    def __init__(self, first: Snapshot, answer: Callable[[Snapshot, Job], Any]) -> None:
        """`answer` does every job that is no change."""
        self.latest = first
        self._answer = answer
        self._lock = threading.Lock()  # for the lists below, and to decide between adopting and cancelling
        self._turn = threading.Lock()  # held by the job that is running
        self._open: deque[Job] = deque()  # the first is running
        self._finished: list[Job] = []
        self._thread: threading.Thread | None = None

    def submit(self, job: Job) -> None:
        self._make_way(job.request)
        with self._lock:
            self._open.append(job)
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="icswidget", daemon=True)
                self._thread.start()

    def run_here(self, job: Job) -> None:
        """Run a change from Python in the caller's cell, after the view's changes. Its errors are raised."""
        self._make_way(job.request)
        self.wait()
        try:
            self._run(job)
        finally:
            with self._lock:
                self._finished.append(job)

    def _make_way(self, request: Request[Any]) -> None:
        self.cancel(lambda older: request.replaces(older) or (older.quiet and not request.quiet))

    def cancel(self, which: Callable[[Request[Any]], bool]) -> bool:
        """Stop such jobs, and say whether there were any. One whose snapshot has been adopted is past stopping."""
        with self._lock:
            jobs = [job for job in self._open if which(job.request) and not (job.adopted or job.cancelled)]
            for job in jobs:
                job.watcher.cancelled.set()
            return bool(jobs)

    def wait(self) -> None:
        if thread := self._thread:
            thread.join()

    def collect(self) -> tuple[list[Job], list[Job]]:
        """List the jobs that ended since the last call, and those still open."""
        with self._lock:
            finished = self._finished
            self._finished = []
            return finished, list(self._open)

    @property
    def idle(self) -> bool:
        return not self._open and not self._turn.locked()

    def _run(self, job: Job) -> None:
        with self._turn:
            if job.about not in (None, self.latest.state["key"]):
                job.watcher.cancelled.set()  # what it asks about is no longer on show
            if job.cancelled:
                return
            if not isinstance(job.request, ChangeRequest):
                job.answer = self._answer(self.latest, job)
                return
            change = self.latest.changed(job.request, job.example, job.show_meanwhile)
            try:
                with change as snapshot, self._lock:
                    if job.cancelled:
                        raise Cancelled
                    self.latest = job.adopted = snapshot
            except Salvaged as salvaged:
                with self._lock:
                    self.latest = job.adopted = salvaged.snapshot

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._open:
                    self._thread = None
                    return
                job = self._open[0]
            try:
                with watched_by(job.watcher), default_device(job.device):
                    self._run(job)
            except Cancelled:
                pass
            except BaseException as error:
                job.error = error_words(error)  # as text: a traceback would keep the model alive
            with self._lock:
                self._finished.append(self._open.popleft())
