"""What both widgets do alike: requests, jobs, state, export and the still picture."""

import base64
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import anywidget
import traitlets

from icswidget.support.archive import PathLike, replacing
from icswidget.support.checks import integer
from icswidget.widgets import export
from icswidget.widgets.jobs import Job, Worker, describe
from icswidget.widgets.wire import Wire, plain


@dataclass(frozen=True)
class Update:
    """A new result to show. Made by a job, and applied by the message handler."""

    result: Any
    state: Wire
    traits: Wire
    reply: Any = None


class Widget(anywidget.AnyWidget):  # type: ignore[misc]
    """A request `op` is answered by the method `_read_<op>` at once, or by `_job_<op>` on the worker."""

    _esm = export.asset("widget.js")  # as text: a path would keep every closed widget alive
    _css = export.asset("widget.css")
    _state = traitlets.Dict().tag(sync=True)
    _status = traitlets.Dict().tag(sync=True)
    _id = traitlets.Unicode().tag(sync=True)
    example = traitlets.Int(0, allow_none=True).tag(sync=True)

    _title: str
    _QUIET: tuple[str, ...] = ()  # jobs that show no progress
    _SUPERSEDED: tuple[str, ...] = ()  # jobs that the next of their kind makes pointless

    def _open(self, first: Update) -> None:
        self._worker, self._lock = Worker(), threading.RLock()
        self._shown, self._applying = first, True
        self._error: str | None = None
        self._notices: list[str] = []
        super().__init__(_state=first.state, _status={"job": None, "error": None, "notices": []}, **first.traits)
        self._id, self._applying = self.model_id, False
        self.on_msg(type(self)._receive)

    def _count(self) -> int:
        return self._shown.state["count"]

    @traitlets.validate("example")
    def _check_example(self, proposal: Any) -> int | None:
        value = proposal["value"]
        return None if value is None else integer("example", value, 0, self._count() - 1)

    def _receive(self, message: Any, _buffers: Any = None) -> None:
        if not isinstance(message, dict) or "id" not in message:
            return
        request, op, args = message["id"], message.get("op"), message.get("args") or {}
        try:
            if job := getattr(self, f"_job_{op}", None):
                lane = op if op in (*self._QUIET, *self._SUPERSEDED) else request
                self._worker.submit(Job(request, lane, lambda this: job(this, **args), op in self._QUIET))
                self._error = self._error if op in self._QUIET else None
                self._report()
            else:
                self.send({"id": request, "value": plain(getattr(self, f"_read_{op}")(**args))})
        except Exception as error:
            self.send({"id": request, "error": describe(error)})

    def _read_poll(self) -> None:
        self._report()

    def _read_cancel(self) -> None:
        self._worker.cancel()
        self._report()

    def _read_dismiss(self) -> None:
        self._error, self._notices = None, []
        self._report()

    def _report(self) -> None:
        with self._lock:
            finished, running = self._worker.collect()
            for job in finished:
                answer = job.answer
                if isinstance(answer, Update) and not job.cancelled:
                    self._apply(answer)
                    notes = answer.state["notes"]
                    self._notices = [note for note in dict.fromkeys(job.watcher.warnings) if note not in notes]
                if job.error and not job.quiet and not job.cancelled:
                    self._error = job.error
                value = answer.reply if isinstance(answer, Update) else answer
                ending = (
                    {"cancelled": True}
                    if job.cancelled
                    else {"error": job.error}
                    if job.error
                    else {"value": plain(value)}
                )
                self.send({"id": job.request, **ending})
            job_shown = next((job for job in running if not job.quiet and not job.cancelled), None)
            self._state = (job_shown and job_shown.interim) or self._shown.state
            self._status = plain(
                {"job": job_shown and job_shown.progress(), "error": self._error, "notices": self._notices}
            )

    def _apply(self, update: Update) -> None:
        with self._lock, self._own_change():
            self._shown, self._state = update, update.state
            for name, value in update.traits.items():
                setattr(self, name, value)

    @contextmanager
    def _own_change(self) -> Iterator[None]:
        self._applying = True
        try:
            yield
        finally:
            self._applying = False

    def _compute_here(self, change: Any, compute: Callable[[], Update]) -> None:
        """A trait was set from Python: compute in that cell, and on failure keep the old value and result."""
        with self._lock:
            if self._applying:
                return
        self._worker.stop()
        try:
            update = compute()
        except BaseException:
            with self._lock, self._own_change():
                setattr(self, change["name"], change["old"])
            raise
        self._error, self._notices = None, []
        self._apply(update)
        self._report()

    def _snapshot(self) -> Wire:
        raise NotImplementedError

    def _html(self) -> str:
        return export.page(self._title, {"example": self.example, **self._snapshot()})

    def _job_html(self, job: Job) -> str:
        job.watcher.label = "Writing the page"
        return self._html()

    def save_html(self, path: PathLike) -> None:
        """Write one file in which all that was computed can be browsed offline. It holds the examples' previews."""
        text = self._html()
        with replacing(path) as file:
            file.write(text.encode(errors="replace"))

    def _still(self) -> Any:
        raise NotImplementedError

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**kwargs)
        picture = base64.b64encode(self._still()._repr_png_()).decode()
        return {**data, "text/plain": repr(self._shown.result), "image/png": picture}, metadata

    def close(self) -> None:
        """Stop any work and let go of the model. `result` stays."""
        if hasattr(self, "_worker"):
            self._worker.stop()
            self._worker.collect()
            super().close()
