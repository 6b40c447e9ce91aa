"""Progress, cancellation and warnings: shown in the cell, or handed to a widget's job."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from html import escape
from time import monotonic
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display
from tqdm import tqdm


class Bar(tqdm):  # type: ignore[misc]
    """In a notebook it is plain output, which goes away when the work is done.

    tqdm's own notebook bar is a widget. Once that is closed, a reload of the page shows an error in its place.
    """

    monitor_interval = 0  # its thread would draw into whichever cell ran last
    _output: Any = None

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if not hasattr(get_ipython(), "kernel"):
            return super().display(msg, pos)
        if msg is None:
            text = self.format_meter(
                **{**self.format_dict, "bar_format": "{desc}: {percentage:.0f}%, {remaining} left"}
            )
            bar = f'<progress value="{self.n}" max="{self.total}" aria-label="Progress"></progress>'
            data = {"text/html": f"{bar} {escape(text)}", "text/plain": text}
            if self._output:
                self._output.update(data, raw=True)
            else:
                self._output = display(data, raw=True, display_id=True)
        return False

    def close(self) -> None:
        super().close()
        if self._output:
            self._output.update({}, raw=True)
            self._output = None


_BAR_DELAY = 0.7  # seconds; shorter work shows no bar
_LEAST_PAUSE = 0.3  # seconds between two drawings
_PAUSE_PER_DRAWING = 10  # so that drawing takes a tenth of the time at most


class Cancelled(BaseException):
    """Unwinds a job that is no longer wanted. Not an Exception, so that no fallback swallows it."""


@dataclass
class Watcher:
    """Stands in for the cell when work runs in the background."""

    label: str = "Working"
    done: int = 0
    total: int = 0
    warnings: list[str] = field(default_factory=list)
    cancelled: threading.Event = field(default_factory=threading.Event)


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
Notes = dict[str, None]  # in order, and each once
_notes: ContextVar[tuple[Notes, ...]] = ContextVar("notes", default=())


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def noting(notes: Notes | None = None) -> Iterator[Notes]:
    """Collects the warnings given inside it. Within the outermost, each is given once."""
    notes = {} if notes is None else notes
    token = _notes.set((*_notes.get(), notes))
    try:
        yield notes
    finally:
        _notes.reset(token)


def noted() -> list[str]:
    """The warnings of the user's present call, which its result keeps as notes."""
    return list(next(iter(_notes.get()), ()))


@contextmanager
def muted() -> Iterator[None]:
    """Wrap work whose warnings are no news, and that is too short to cancel."""
    token = _notes.set(())
    try:
        with watched_by(Watcher()):
            yield
    finally:
        _notes.reset(token)


def checkpoint() -> None:
    """Stop here if the job has been cancelled."""
    watcher = _watcher.get()
    if watcher and watcher.cancelled.is_set():
        raise Cancelled


@contextmanager
def track(label: str, total: int, show: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount of work done."""
    if watcher := _watcher.get():
        done = 0

        def advance(amount: int) -> None:
            nonlocal done
            done += amount
            watcher.label = label
            watcher.done = done
            watcher.total = total
            checkpoint()

        advance(0)
        yield advance
        return

    with Bar(total=total, desc=label, disable=not show, leave=False, delay=_BAR_DELAY) as bar:
        yield bar.update


class Pace:
    """For redrawing during some work: a few times a second at most, and never for much of the time."""

    def __init__(self, delay: float = 0.0) -> None:
        self._due = monotonic() + delay

    def when_due(self, draw: Callable[[], object]) -> None:
        began = monotonic()
        if began >= self._due:
            draw()
            self._due = monotonic() + max(_LEAST_PAUSE, _PAUSE_PER_DRAWING * (monotonic() - began))


def warn(message: str) -> str:
    """Warn at the caller's own line, and return the message so that it can be kept as a note."""
    collectors = _notes.get()
    is_repeat = bool(collectors) and message in collectors[0]
    for notes in collectors:
        notes[message] = None
    if is_repeat:
        return message
    if watcher := _watcher.get():
        watcher.warnings.append(message)
        return message
    level = 2
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in ("icswidget", "contextlib"):
        level += 1
        frame = frame.f_back
    warnings.warn(message, UserWarning, stacklevel=level)
    return message


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
