"""What the widgets share. One that computes passes requests to a snapshot, and shows the snapshots that result."""

import base64
import threading
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any, ClassVar
from weakref import WeakSet

import anywidget
import msgspec
import traitlets
from IPython.core.getipython import get_ipython

from icswidget.storage.files import PathLike
from icswidget.support.checks import integer
from icswidget.support.wording import error_words
from icswidget.widgets import protocol
from icswidget.widgets.export import as_html, bundle, write_page
from icswidget.widgets.jobs import Job, Worker
from icswidget.widgets.protocol import ChangeRequest, ExportRequest, ReadRequest, Request, State, Status
from icswidget.widgets.snapshot import Snapshot
from icswidget.widgets.wire import as_csv, plain

_IDLE: Status = {"job": None, "error": None, "notices": [], "outdated": None}
_EVERY_TRAIT = "*"
_watched: WeakSet["Widget"] = WeakSet()


class DrawnWidget(anywidget.AnyWidget):  # type: ignore[misc]
    """A widget that the front end draws. It is sent the script and the styles for its own kind of state only."""

    _state: Any = traitlets.Dict().tag(sync=True)
    _status: Any = traitlets.Dict().tag(sync=True)
    _memory: Any = traitlets.Dict().tag(sync=True)  # what was chosen in the view, so that it outlasts a reload
    _id = traitlets.Unicode().tag(sync=True)

    def _draw(self, state: State, **traits: Any) -> None:
        # As text: a path would keep every closed widget alive.
        self._esm, self._css = bundle(state)
        super().__init__(_state=state, _status=_IDLE, **traits)
        self._id = self.model_id

    def _view(self, **kwargs: Any) -> Any:
        """Give the data and the metadata that a host needs to draw the live widget."""
        return super()._repr_mimebundle_(**kwargs)


class Widget(DrawnWidget):
    example = traitlets.Int(0, allow_none=True).tag(sync=True)

    _title: ClassVar[str]
    _requests: ClassVar[Sequence[type[Request[Any]]]]

    def _open(self, first: Snapshot, example: int | None) -> None:
        title = self._title
        self._worker = Worker(first, lambda snapshot, job: _answer(snapshot, job, title))
        self._lock = threading.RLock()
        self._shown = first
        self._syncing: str | None = _EVERY_TRAIT  # the trait that is being made to match the snapshot
        self._deferred: list[ChangeRequest] = []  # what the user's observers asked for meanwhile
        self._error: str | None = None
        self._notices: list[str] = []
        self._outdated: str | None = None
        self._check_due = False
        self._draw(first.state, **first.traits(example))
        self._syncing = None
        self.on_msg(type(self)._receive)  # noqa: SLF001  unbound, so that the widget is in no cycle
        _watch(self)

    @traitlets.validate("example")
    def _check_example(self, proposal: Any) -> int | None:
        value = proposal["value"]
        return None if value is None else integer("example", value, 0, self._shown.state["count"] - 1)

    def _receive(self, message: Any, _buffers: Any = None) -> None:
        if not isinstance(message, dict) or "id" not in message:
            return
        try:
            kinds = protocol.by_wire_name([*protocol.REQUESTS, *self._requests])
            request = msgspec.convert(message.get("args") or {}, kinds[message["op"]])
            about = None
            if message.get("key") and not isinstance(request, ChangeRequest | ExportRequest):
                about = protocol.snapshot_key(message["key"])
            self._handle(Job(message["id"], request, self.example, about, self._memory))
        except Exception as error:
            self.send({"id": message["id"], "error": error_words(error)})

    def _handle(self, job: Job) -> None:
        match job.request:
            case ReadRequest():
                return self._read(job)
            case protocol.Check():
                job.answer = self._check()
            case protocol.Cancel():
                if not self._worker.cancel(lambda request: not isinstance(request, ExportRequest)):
                    self._worker.cancel(lambda _: True)
            case protocol.Dismiss():
                self._error = None
                self._notices = []
            case protocol.Poll():
                pass
            case _:
                return self._submit(job)
        self._report()
        self.send({"id": job.id, "value": job.answer})

    def _read(self, job: Job) -> None:
        shown = self._shown
        if job.about in (None, shown.state["key"]):
            self.send({"id": job.id, "value": plain(shown.answer(job.request))})
        else:
            self.send({"id": job.id, "cancelled": True})

    def _submit(self, job: Job) -> None:
        if not job.request.quiet:
            self._error = None
        self._worker.submit(job)
        self._report()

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
            may_be_outdated = self._check_due or self._outdated or any(job.error for job in finished)
            for job in finished:
                self._conclude(job)
            self._show_progress([job for job in running if not job.request.quiet and not job.cancelled])
        if finished and may_be_outdated:
            _prompt(self)
        if any(job.adopted for job in finished):
            _prompt_others(self)
        while self._deferred:
            self._change_here(self._deferred.pop(0))

    def _conclude(self, job: Job) -> None:
        if job.adopted:
            self._show(job.adopted, job.adopted.traits(self.example))
            self._outdated = None
            warnings = dict.fromkeys(job.watcher.warnings)
            self._notices = [warning for warning in warnings if warning not in self._state["notes"]]
        if job.cancelled:
            self.send({"id": job.id, "cancelled": True})
        elif job.error:
            if not job.request.quiet:
                self._error = job.error
            self.send({"id": job.id, "error": job.error})
        else:
            self.send({"id": job.id, "value": plain(job.answer)})

    def _show_progress(self, jobs: Sequence[Job]) -> None:
        """The first of the jobs is running, and the others wait."""
        interim = jobs[0].interim if jobs else None
        self._state = interim or self._shown.state
        progress = jobs[0].progress(waiting=len(jobs) - 1) if jobs else None
        status: Status = {"job": progress, "error": self._error, "notices": self._notices, "outdated": self._outdated}
        self._status = plain(status)

    def _show(self, snapshot: Snapshot, traits: Mapping[str, Any]) -> None:
        with self._lock:
            self._shown = snapshot
            self._state = snapshot.state
            try:
                for name, value in traits.items():
                    self._syncing = name
                    setattr(self, name, value)
            finally:
                self._syncing = None

    def _change_here(self, request: ChangeRequest, trait: Any = None) -> None:
        """Compute a change from Python in that cell. If it fails, the `trait` that was set goes back."""
        with self._lock:
            if self._syncing:
                is_echo = trait and self._syncing in (_EVERY_TRAIT, trait["name"])
                if not is_echo:
                    self._deferred.append(request)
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
        write_page(path, self._title, {**self._shown.page(self.example), "memory": self._memory})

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
        case protocol.Html():
            job.watcher.label = "Writing the page"
            return as_html(title, {**snapshot.page(job.example), "memory": job.memory})
        case protocol.Csv():
            return as_csv(snapshot.table())
    return snapshot.answer(job.request)


def _watch(widget: Widget) -> None:
    """Prompt the widget's views after every cell."""
    _watched.add(widget)
    shell = get_ipython()
    if shell and _prompt_others not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", _prompt_others)


def _prompt(widget: Widget) -> None:
    """Tell the views that what they show may be out of date. Only one that is on screen then pays for a check."""
    widget.send({"id": "check"})


def _prompt_others(cause: object) -> None:
    """The `cause` is a cell that has run, or a widget that has changed an explainer which others may share."""
    for widget in list(_watched):
        if widget is not cause:
            _prompt(widget)
