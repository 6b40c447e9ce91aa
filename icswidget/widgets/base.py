"""A widget that computes: it passes requests to a snapshot, and shows the snapshots that come of them."""

import base64
import threading
from collections.abc import Sequence
from time import perf_counter
from typing import Any, ClassVar

import msgspec
import traitlets

from icswidget.storage.files import PathLike
from icswidget.support.checks import integer
from icswidget.support.wording import error_words
from icswidget.widgets import export, protocol, watching
from icswidget.widgets.drawn import Drawn, write_page
from icswidget.widgets.jobs import Job, Worker
from icswidget.widgets.protocol import Cancel, Change, Check, Csv, Dismiss, Export, Html, Poll, Read, Request, Status
from icswidget.widgets.snapshot import Snapshot
from icswidget.widgets.wire import as_csv, plain


class Widget(Drawn):
    example = traitlets.Int(0, allow_none=True).tag(sync=True)

    _title: ClassVar[str]
    _requests: ClassVar[Sequence[type[Request[Any]]]]

    def _open(self, first: Snapshot, example: int | None) -> None:
        title = self._title
        self._worker = Worker(first, lambda snapshot, job: _answer(snapshot, job, title))
        self._lock = threading.RLock()
        self._shown = first
        self._setting: str | None = "all"  # the trait that is being made to match the snapshot
        self._deferred: list[Change] = []  # what the user's observers asked for meanwhile
        self._error: str | None = None
        self._notices: list[str] = []
        self._outdated: str | None = None
        self._check_due = False
        self._draw(first.state, **first.traits(example))
        self._setting = None
        self.on_msg(type(self)._receive)  # noqa: SLF001  unbound, so that the widget is in no cycle
        watching.watch(self)

    @traitlets.validate("example")
    def _check_example(self, proposal: Any) -> int | None:
        value = proposal["value"]
        return None if value is None else integer("example", value, 0, self._shown.state["count"] - 1)

    def _receive(self, message: Any, _buffers: Any = None) -> None:
        if not isinstance(message, dict) or "id" not in message:
            return
        try:
            kinds = {kind.__name__.lower(): kind for kind in (*protocol.REQUESTS, *self._requests)}
            request = msgspec.convert(message.get("args") or {}, kinds[message["op"]])
            about = message["key"].partition("+")[0] if message.get("key") else None  # an interim state's has a suffix
            self._handle(Job(message["id"], request, self.example, about))
        except Exception as error:
            self.send({"id": message["id"], "error": error_words(error)})

    def _handle(self, job: Job) -> None:
        request, shown = job.request, self._shown
        match request:
            case Read() if job.about not in (None, shown.state["key"]):
                return self.send({"id": job.id, "cancelled": True})
            case Read():
                return self.send({"id": job.id, "value": plain(shown.answer(request))})
            case Check():
                job.answer = self._check()
            case Cancel():
                if not self._worker.cancel(lambda other: not isinstance(other, Export)):
                    self._worker.cancel(lambda _: True)
            case Dismiss():
                self._error, self._notices = None, []
            case Poll():
                pass
            case _:
                job.about = None if isinstance(request, Change | Export) else job.about
                self._error = self._error if request.quiet else None
                self._worker.submit(job)
                return self._report()
        self._report()
        self.send({"id": job.id, "value": job.answer})

    def _check(self) -> float:
        began = perf_counter()
        self._report()
        self._check_due = not self._worker.idle
        if not self._check_due:
            self._outdated = self._shown.outdated()
        return perf_counter() - began

    def _report(self) -> None:
        """Show what the worker has finished, and answer the requests behind it."""
        with self._lock:
            finished, running = self._worker.collect()
            doubtful = self._check_due or self._outdated or any(job.error for job in finished)
            for job in finished:
                if job.adopted:
                    self._show(job.adopted, job.adopted.traits(self.example))
                    self._outdated = None
                    self._notices = [w for w in dict.fromkeys(job.watcher.warnings) if w not in self._state["notes"]]
                if job.error and not job.request.quiet and not job.cancelled:
                    self._error = job.error
                outcome = {"error": job.error} if job.error else {"value": plain(job.answer)}
                self.send({"id": job.id, **({"cancelled": True} if job.cancelled else outcome)})
            loud = [job for job in running if not job.request.quiet and not job.cancelled]
            self._state = (loud and loud[0].interim) or self._shown.state
            self._status = self._status_of(loud)
        if finished and doubtful:
            watching.prompt(self)
        if any(job.adopted for job in finished):
            watching.prompt_views(self)
        while self._deferred:
            self._change_here(self._deferred.pop(0))

    def _status_of(self, jobs: list[Job]) -> Status:
        progress = jobs[0].progress(waiting=len(jobs) - 1) if jobs else None
        status: Status = {"job": progress, "error": self._error, "notices": self._notices, "outdated": self._outdated}
        return plain(status)

    def _show(self, snapshot: Snapshot, traits: Any) -> None:
        with self._lock:
            self._shown, self._state = snapshot, snapshot.state
            try:
                for self._setting, value in traits.items():
                    setattr(self, self._setting, value)
            finally:
                self._setting = None

    def _change_here(self, request: Change, trait: Any = None) -> None:
        """A change from Python, which computes in that cell. If it fails, the `trait` that was set goes back."""
        with self._lock:
            if self._setting:
                self._deferred += [] if trait and self._setting in ("all", trait["name"]) else [request]
                return
        job = Job("python", request, self.example)
        try:
            self._worker.run_here(job)
            self._error = None
        finally:
            if trait and not job.adopted:
                self._show(self._shown, {trait["name"]: trait["old"]})
            self._report()

    def refresh(self) -> None:
        """Compute again what has gone out of date, after a change to the model, the data or the explainer."""
        self._change_here(protocol.Refresh())

    def save_html(self, path: PathLike) -> None:
        """Write one page in which all that was computed can be browsed, with no kernel and no network.

        Args:
            path: The file to write. It holds a small copy of the examples, so share it only where those may go.
        """
        write_page(path, self._title, self._shown.page(self.example))

    def __str__(self) -> str:
        return str(self._shown.result)

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        from icswidget.report.plots.figure import as_png  # matplotlib is slow to import

        data, metadata = self._view(**kwargs)
        picture = base64.b64encode(as_png(self._shown.still(self.example))).decode()
        return {**data, "text/plain": repr(self._shown.result), "image/png": picture}, metadata

    def close(self) -> None:
        """Stop any work and let go of the model. `result` stays."""
        if hasattr(self, "_worker"):
            self._worker.cancel(lambda _: True)
            self._worker.wait()
            self._worker.collect()
            self._shown = self._worker.latest = self._worker.latest.without_model()
            super().close()


def _answer(snapshot: Snapshot, job: Job, title: str) -> Any:
    match job.request:
        case Html():
            job.watcher.label = "Writing the page"
            return export.page(title, snapshot.page(job.example))
        case Csv():
            return as_csv(snapshot.table())
    return snapshot.answer(job.request)
