"""Progress, cancellation and warnings: shown in the cell, or handed to a widget's job."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic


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


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def muted() -> AbstractContextManager[None]:
    """For work whose warnings are no news, and that is too short to cancel."""
    return watched_by(Watcher())


def checkpoint() -> None:
    """A place where it is safe to stop."""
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
            watcher.label, watcher.done, watcher.total = label, done, total
            checkpoint()

        advance(0)
        yield advance
        return
    from icswidget.support.bar import Bar

    with Bar(total=total, desc=label, disable=not show, leave=False, delay=0.7) as bar:
        yield bar.update


class Pace:
    """For redrawing during some work: a few times a second at most, and never for much of the time."""

    def __init__(self, delay: float = 0.0) -> None:
        self._due = monotonic() + delay

    def when_due(self, draw: Callable[[], object]) -> None:
        if (began := monotonic()) >= self._due:
            draw()
            self._due = monotonic() + max(0.3, 10 * (monotonic() - began))


def warn(message: str) -> str:
    """Warn at the caller's own line, and return the message so that it can be kept as a note."""
    if watcher := _watcher.get():
        watcher.warnings.append(message)
        return message
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in ("icswidget", "contextlib"):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, UserWarning, stacklevel=level)
    return message


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
