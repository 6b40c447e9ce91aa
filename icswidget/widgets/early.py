"""Drawing a result while the cell is still computing it.

The work stays in the cell, so the next line finds the whole result, and may change the model or the data. What is
drawn meanwhile is a widget of its own with no model, which goes away as a progress bar does.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from IPython.core.getipython import get_ipython
from IPython.display import display

from icswidget.support.progress import Pace
from icswidget.widgets.base import Widget
from icswidget.widgets.snapshot import Snapshot

_QUICK = 1.0  # seconds; work that is over by then would only flicker


class _Early(Widget):
    _title, _requests = "", ()

    def __init__(self, first: Snapshot) -> None:
        self._open(first, 0)
        self._output = display(self._view()[0], raw=True, display_id=True)

    def update(self, snapshot: Snapshot) -> None:
        self._show(snapshot, {})

    def remove(self) -> None:
        self._output.update({}, raw=True)
        self.close()


@contextmanager
def drawing_early() -> Iterator[Callable[[Callable[[], Snapshot]], None]]:
    """Yields a function to call whenever there is more to show. Outside a Jupyter kernel, that does nothing."""
    pace, shown = Pace(_QUICK), list[_Early]()

    def draw(snapshot: Snapshot) -> None:
        if shown:
            shown[0].update(snapshot)
        else:
            shown.append(_Early(snapshot))

    def offer(so_far: Callable[[], Snapshot]) -> None:
        if hasattr(get_ipython(), "kernel"):
            pace.when_due(lambda: draw(so_far()))

    try:
        yield offer
    finally:
        for widget in shown:
            widget.remove()
