"""The concept widget."""

from typing import Any, Unpack

import traitlets
from torch import nn

from icswidget.concepts.explainer import ConceptExplainer, ExplainOptions, FitOptions, cell_of
from icswidget.concepts.explaining import Options
from icswidget.concepts.result import ConceptResult
from icswidget.inputs.reading import read_examples
from icswidget.models.classes import declared_names, find_class
from icswidget.models.setup import set_up
from icswidget.support.checks import share_options
from icswidget.widgets.base import Widget
from icswidget.widgets.concepts import protocol
from icswidget.widgets.concepts.snapshot import ConceptSnapshot
from icswidget.widgets.wire import plain


class ExploreOptions(FitOptions, ExplainOptions, total=False):
    """The keyword arguments of `ConceptExplainer` and of `explain`."""


class ConceptWidget(Widget):
    """Which concepts a model relied on. Takes a fitted explainer, examples and the options of `explain`; or a result.

    `example` (None for the whole class), `target`, `layer` and `baseline` follow the view. Setting one computes anew.
    """

    target = traitlets.Any().tag(
        sync=True, to_json=lambda value, _: plain(value.item() if hasattr(value, "item") else value)
    )
    layer = traitlets.Any().tag(sync=True, to_json=lambda value, _: value if isinstance(value, str) else None)
    baseline = traitlets.Any().tag(sync=True, to_json=lambda value, _: value if isinstance(value, str) else None)

    _title = "Which concepts the model relied on"
    _requests = protocol.REQUESTS

    def __init__(
        self, explainer: ConceptExplainer | ConceptResult, examples: Any = None, **options: Unpack[ExplainOptions]
    ) -> None:
        self._explainer = explainer if isinstance(explainer, ConceptExplainer) else None
        if isinstance(explainer, ConceptResult):
            if examples is not None or options:
                raise TypeError("A result is shown as it is. To change its examples or options, pass an explainer.")
            self._open(ConceptSnapshot.of_result(explainer), 0)
        elif isinstance(explainer, ConceptExplainer):
            arguments = share_options(options, ConceptExplainer.explain)[0]
            self._open(ConceptSnapshot.first(cell_of(explainer), examples, arguments), 0)
        else:
            raise TypeError("ConceptWidget takes a ConceptExplainer or a ConceptResult. For a model, call ics.explore.")

    @property
    def result(self) -> ConceptResult:
        """What the widget shows."""
        return self._shown.result

    @property
    def explainer(self) -> ConceptExplainer | None:
        """Holds the concepts made in the widget too. None for a loaded result, and after `close`."""
        return self._explainer

    def close(self) -> None:
        super().close()
        self._explainer = None

    @traitlets.observe("target", "layer", "baseline")
    def _recompute(self, change: Any) -> None:
        self._change_here(protocol.Explain(**{change["name"]: change["new"]}), change)


def explore(model: nn.Module, examples: Any, concepts: Any, **options: Unpack[ExploreOptions]) -> ConceptWidget:
    """Show which concepts `model` relied on, and how much. Takes the options of `ConceptExplainer` and `explain`.

    `concepts` maps names to edits, to items that show the concept, or to `Concept`s. It can also be `Annotations`.
    """
    fitting, explaining = share_options(options, ConceptExplainer, ConceptExplainer.explain)
    # What can be checked without the model is checked before the long work.
    Options.among(explaining)
    setup = set_up(
        model, *(fitting[name] for name in ("preprocess", "class_names", "output", "batch_size", "modality"))
    )
    source = read_examples(examples, setup.feeder)
    if isinstance(explaining["target"], str) and (names := declared_names(setup.module, fitting["class_names"])):
        find_class(explaining["target"], names)
    if fitting["layers"] is None:
        fitting["layers"] = explaining["layer"]
    return ConceptWidget(ConceptExplainer(model, concepts, **fitting), source, **explaining)
