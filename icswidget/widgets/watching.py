"""Telling views when what they show may have gone out of date. Only a view that is on screen then pays for a check."""

from typing import Any
from weakref import WeakSet

from IPython.core.getipython import get_ipython

_open: WeakSet[Any] = WeakSet()


def watch(widget: Any) -> None:
    _open.add(widget)
    shell = get_ipython()
    if shell and prompt_views not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", prompt_views)


def prompt(widget: Any) -> None:
    widget.send({"id": "check"})


def prompt_views(cause: Any) -> None:
    """After a cell has run, or after the widget `cause` has changed an explainer that others may share."""
    for widget in list(_open):
        if widget is not cause:
            prompt(widget)
