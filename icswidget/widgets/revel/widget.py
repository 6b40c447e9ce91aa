"""The widget that compares LIME and SHAP."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Unpack

import traitlets

from icswidget.api.evaluate import evaluate
from icswidget.api.revel_result import RevelResult
from icswidget.comparing.evaluation import EvaluateOptions
from icswidget.comparing.result import MethodComparison
from icswidget.support.checks import share_options
from icswidget.support.docstrings import with_shared_docs
from icswidget.widgets.base import Widget
from icswidget.widgets.early import drawing_early
from icswidget.widgets.revel import protocol
from icswidget.widgets.revel.session import RevelSession
from icswidget.widgets.revel.snapshot import RevelSnapshot


@with_shared_docs
class RevelWidget(Widget):
    """A widget that shows explanation methods' heat maps beside a radar of their scores. `ics.compare` makes one too.

    Build one yourself to show a result that you already have. It is displayed when it is the last line of a cell.

    {about_revel}

    Args:
        model: A `RevelResult` from `revel.evaluate`, `revel.sweep` or `ics.load`, which is shown as it is and takes no
            other argument. It can also be any classifier that `ics.compare` takes, which is then explained.
        {examples, methods}

    Keyword Args:
        {features, evaluations, study_options}

    Attributes:
        example: The position of the selected example, or None for all of them. It follows the view, and the view
            follows it. Setting it to an example that has not been explained yet computes in that cell.
        result: The numbers on show, as a `RevelResult`.

    Example:
        >>> result = ics.revel.evaluate(model, "photos/zebra/01.jpg", features=ics.revel.Grid(2), preprocess=processor)
        >>> widget = ics.RevelWidget(result)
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
            return
        if isinstance(model, str | os.PathLike) and examples is None:
            raise TypeError(f"To show a saved result, open it first: RevelWidget(ics.load({os.fspath(model)!r})).")
        for name in ("features", "evaluations"):
            if isinstance(options.get(name), list | tuple):
                raise TypeError(
                    f"For several values of {name}, run revel.sweep and pass its result to ics.RevelWidget."
                )
        session = _first_run(model, examples, methods, options)
        first = min(session.shown.done)
        self._open(RevelSnapshot.of(session.shown.result, session, first), first)

    @property
    def result(self) -> RevelResult:
        """The `RevelResult` that the widget shows, with the scores, the advice and the attributions."""
        return self._shown.result

    @traitlets.observe("example")
    def _follow(self, change: Any) -> None:
        # A choice made in the view waits for its Run button, which shows the cost first.
        index = change["new"]
        from_view = "example" in self._property_lock
        if index is not None and index not in self.result.examples.index and not from_view:
            self._change_here(protocol.Run(None, index), change)


def _first_run(model: Any, examples: Any, methods: Any, options: Mapping[str, Any]) -> RevelSession:
    """Explain the examples, and draw the result so far in the cell meanwhile."""
    with drawing_early() as draw:

        def draw_so_far(so_far: Callable[[], MethodComparison], planned: int) -> None:
            draw(lambda: RevelSnapshot.unfinished(so_far(), planned))

        return RevelSession.start(model, examples, methods, share_options(options, evaluate)[0], draw_so_far)


@with_shared_docs
def compare(model: Any, examples: Any, methods: Any = None, **options: Unpack[EvaluateOptions]) -> RevelWidget:
    """Show whether to believe LIME or SHAP, or other explanation methods, for these examples.

    {about_revel}

    Every method gets the same features, fill and budget. For the numbers with no widget, call `revel.evaluate`.

    Args:
        {model.any, examples, methods}

    Keyword Args:
        {features, evaluations, study_options}

    Returns:
        A `RevelWidget`, which is displayed when it is the last line of a cell. Its `result` has the scores, the advice
        and the attributions, and its `save_html(path)` writes a page to share.

    Example:
        >>> widget = ics.compare(model, "photos/zebra/01.jpg", preprocess=processor)
        >>> widget.result.advice
    """
    return RevelWidget(model, examples, methods, **options)
