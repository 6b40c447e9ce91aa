"""Drawing part of a result while its cell is still running."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from IPython.core.getipython import get_ipython
from IPython.display import display

from icswidget.support.progress import Pace
from icswidget.widgets.base import Widget
from icswidget.widgets.snapshot import Snapshot

_QUICK = 1.0  # seconds; work that is over by then would only flicker if it were drawn early


class _EarlyWidget(Widget):
    _title = ""
    _requests = ()

    def __init__(self, first: Snapshot) -> None:
        self._open(first, 0)
        data, _ = self._view()
        self._output = display(data, raw=True, display_id=True)

    def update(self, snapshot: Snapshot) -> None:
        self._show(snapshot, {})

    def remove(self) -> None:
        self._output.update({}, raw=True)
        self.close()


@contextmanager
def drawing_early() -> Iterator[Callable[[Callable[[], Snapshot]], None]]:
    """Yield a function to call whenever there is more of a result to show. Outside a Jupyter kernel, it does nothing.

    The work stays in the cell, so the next line finds the whole result, and may change the model or the data. What is
    drawn meanwhile is a widget of its own with no model, which goes away as a progress bar does.
    """
    pace = Pace(_QUICK)
    widget: _EarlyWidget | None = None

    def draw(snapshot: Snapshot) -> None:
        nonlocal widget
        if widget is None:
            widget = _EarlyWidget(snapshot)
        else:
            widget.update(snapshot)

    def offer(so_far: Callable[[], Snapshot]) -> None:
        if hasattr(get_ipython(), "kernel"):
            pace.when_due(lambda: draw(so_far()))

    try:
        yield offer
    finally:
        if widget is not None:
            widget.remove()
