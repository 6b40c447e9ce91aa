"""The concept widget."""

from typing import Any, Unpack

import traitlets
from torch import nn

from icswidget.concepts.discovery.dictionary import FoundConcept
from icswidget.concepts.discovery.discovering import DEFAULT_COUNT, check_count
from icswidget.concepts.discovery.fitting import require_enough
from icswidget.concepts.discovery.result import Discovery, discovery_in, result_of
from icswidget.concepts.explainer import TO_BE_FOUND, ConceptExplainer, ExplainOptions, FitOptions, cell_of, setup_of
from icswidget.concepts.explaining import Options
from icswidget.concepts.result import ConceptResult
from icswidget.concepts.sources.probed import read_items
from icswidget.inputs.reading import read_examples
from icswidget.models.classes import declared_names, find_class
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
        self,
        explainer: ConceptExplainer | ConceptResult | Discovery,
        examples: Any = None,
        *,
        _first: ConceptSnapshot | None = None,
        **options: Unpack[ExplainOptions],
    ) -> None:
        self._explainer = explainer if isinstance(explainer, ConceptExplainer) else None
        if isinstance(explainer, ConceptResult | Discovery):
            if examples is not None or options:
                raise TypeError("A result is shown as it is. To change its examples or options, pass an explainer.")
            first = ConceptSnapshot.of_result(result_of(explainer) if isinstance(explainer, Discovery) else explainer)
        elif isinstance(explainer, ConceptExplainer):
            arguments = share_options(options, ConceptExplainer.explain)[0]
            first = _first or ConceptSnapshot.first(cell_of(explainer), examples, arguments)
        else:
            raise TypeError("ConceptWidget takes a ConceptExplainer or a ConceptResult. For a model, call ics.explore.")
        self._open(first, None if any(row["found"] for row in first.state["rows"]) else 0)

    @property
    def result(self) -> ConceptResult:
        """What the widget shows."""
        return self._shown.result

    @property
    def found(self) -> Discovery | None:
        """The discovered concepts on show, under their present names, as `ics.discover` returns them."""
        return discovery_in(self.result)

    @property
    def kept(self) -> dict[str, FoundConcept]:
        """The discovered concepts that were kept. Pass them to `ics.explore` with other examples."""
        return {name: concept for name, concept in (self.found or {}).items() if concept.kept}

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


def explore(
    model: nn.Module, examples: Any, concepts: Any = None, *, n: int | None = None, **options: Unpack[ExploreOptions]
) -> ConceptWidget:
    """Show which concepts `model` relied on, and how much. Takes the options of `ConceptExplainer` and `explain`.

    With no `concepts`, `n` of them (six by default) are found in the examples, as by `ics.discover`, and the ready-made
    edits are measured beside them. Otherwise `concepts` maps names to edits, to items that show the concept, to
    `Phrase`s, to `Concept`s or to discovered concepts. It can also be `Annotations`.

    For example, `ics.explore(model, "photos/wolf", preprocess=processor)`.
    """
    if concepts is not None and n is not None:
        raise TypeError("n is the number of concepts to find. Leave out either n or the concepts.")
    if "paste_onto" in options:
        raise TypeError("paste_onto is for ics.discover. Here, pass those as negatives=, and paste in the widget.")
    count = check_count(DEFAULT_COUNT if n is None else n)
    fitting, explaining = share_options(options, ConceptExplainer, ConceptExplainer.explain)
    # What can be checked without the model is checked before the long work.
    Options.among(explaining)
    setup = setup_of(model, fitting)
    source = read_examples(examples, setup.feeder)
    if isinstance(explaining["target"], str) and (names := declared_names(setup.module, fitting["class_names"])):
        find_class(explaining["target"], names)
    if fitting["layers"] is None:
        fitting["layers"] = explaining["layer"]
    if concepts is not None:
        return ConceptWidget(ConceptExplainer(model, concepts, **fitting), source, **explaining)
    require_enough(source)
    given = fitting.pop("negatives")
    explainer = ConceptExplainer(model, TO_BE_FOUND, **fitting)
    cell = cell_of(explainer)
    negatives = None if given is None else read_items(given, "negatives", cell.state.setup.feeder, 3)
    layer = fitting["layers"] if isinstance(fitting["layers"], str | nn.Module) else explaining["layer"]
    return ConceptWidget(
        explainer, _first=ConceptSnapshot.discovered(cell, source, explaining, count, layer, negatives)
    )
