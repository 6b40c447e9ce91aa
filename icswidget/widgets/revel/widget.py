"""The widget that compares LIME and SHAP."""

import os
from typing import Any, Unpack

import traitlets

from icswidget.revel.evaluation import EvaluateOptions, evaluate
from icswidget.revel.result import RevelResult
from icswidget.support.checks import share_options
from icswidget.widgets.base import Widget
from icswidget.widgets.early import drawing_early
from icswidget.widgets.revel import protocol
from icswidget.widgets.revel.session import RevelSession
from icswidget.widgets.revel.snapshot import RevelSnapshot


class RevelWidget(Widget):
    """The REVEL metrics on a radar. Takes the arguments of `revel.evaluate`, or a result, a sweep's too.

    `example` (None for all of them) follows the view.
    """

    _title = "Which explanation to believe"
    _requests = protocol.REQUESTS

    def __init__(
        self, model: Any, examples: Any = None, methods: Any = None, **options: Unpack[EvaluateOptions]
    ) -> None:
        if isinstance(model, RevelResult):
            if examples is not None or methods is not None or options:
                raise TypeError("A result is shown as it is. To change its examples or options, pass the model.")
            first = int(model.examples.index[0])
            self._open(RevelSnapshot.of(model, None, first), first)
        elif isinstance(model, str | os.PathLike) and examples is None:
            raise TypeError(f"To show a saved result, open it first: RevelWidget(ics.load({os.fspath(model)!r})).")
        elif swept := [name for name in ("features", "evaluations") if isinstance(options.get(name), list | tuple)]:
            raise TypeError(
                f"For several values of {swept[0]}, run revel.sweep and pass its result to ics.RevelWidget."
            )
        else:
            with drawing_early() as draw:
                session = RevelSession.start(
                    model,
                    examples,
                    methods,
                    share_options(options, evaluate)[0],
                    lambda so_far, count: draw(lambda: RevelSnapshot.unfinished(so_far(), count)),
                )
            self._open(RevelSnapshot.of(session.shown.result, session, 0), 0)

    @property
    def result(self) -> RevelResult:
        """What the widget shows."""
        return self._shown.result

    @traitlets.observe("example")
    def _follow(self, change: Any) -> None:
        # A choice made in the view waits for its Run button, which shows the cost first.
        index, from_view = change["new"], "example" in self._property_lock
        if index is not None and index not in self.result.examples.index and not from_view:
            self._change_here(protocol.Run(None, index), change)


def compare(model: Any, examples: Any, methods: Any = None, **options: Unpack[EvaluateOptions]) -> RevelWidget:
    """Show whether to believe LIME or SHAP, or other `methods`. Takes the options of `revel.evaluate`."""
    return RevelWidget(model, examples, methods, **options)
