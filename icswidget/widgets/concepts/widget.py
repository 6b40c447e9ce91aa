"""The concept widget."""

from typing import Any, Unpack

import traitlets
from torch import nn

from icswidget.api.concept_result import ConceptResult, record_of
from icswidget.api.discover import Discovery, discovery_record
from icswidget.api.explainer import ConceptExplainer, ExplainOptions, FitOptions, explainer_of, holder_of
from icswidget.cav.baselines import named_baseline
from icswidget.cav.options import ScoreOptions
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.fitting import require_enough
from icswidget.discovery.masks import DEFAULT_COUNT, check_count
from icswidget.explaining.arguments import model_setup, new_state, read_negatives
from icswidget.explaining.ready_made import add_ready_made
from icswidget.models.classes import declared_names, find_class
from icswidget.models.layers import has_layers, require_module
from icswidget.models.reading import read_examples
from icswidget.support.checks import share_options
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.progress import noting
from icswidget.widgets.base import Widget
from icswidget.widgets.concepts import protocol
from icswidget.widgets.concepts.snapshot import ConceptSnapshot
from icswidget.widgets.wire import plain


class ExploreOptions(FitOptions, ExplainOptions, total=False):
    """The keyword arguments of `ConceptExplainer` and of `explain`."""


def _target_to_json(target: Any, _widget: Any) -> Any:
    return plain(target.item() if hasattr(target, "item") else target)


def _name_to_json(value: Any, _widget: Any) -> str | None:
    """A layer may be set as a module and a baseline as data, which the view is not sent."""
    return value if isinstance(value, str) else None


@with_shared_docs
class ConceptWidget(Widget):
    """A widget that shows which concepts a model relied on. `ics.explore` makes one from a model.

    Build one yourself to reuse the concepts of a fitted `ConceptExplainer`, or to show a result with no model at hand.
    It is displayed when it is the last line of a cell.

    {about_effects}
    {about_ics}

    Args:
        explainer: A `ConceptExplainer` that holds the model and the concepts. It can also be a `ConceptResult` or a
            `Discovery`, such as one from `ics.load`. That is shown as it is, and takes no other argument.
        {examples}

    Keyword Args:
        {layer, score_options}

    Attributes:
        example: The position of the selected example, or None for the whole class, as at first. Like the next three,
            it follows the view, and the view follows it.
        target: The class on show. Setting it computes anew in that cell. A class that is chosen in the view arrives as
            its index.
        layer: The layer on show, or "" for a model that has none to read. Setting it computes anew in that cell.
        baseline: The baseline on show. Setting it computes anew in that cell.
        result: The numbers on show, as a `ConceptResult`.
        found: The concepts on show that were found automatically, as a `Discovery`, or None if there are none.
        kept: The found concepts that were kept, by name.
        explainer: The `ConceptExplainer` behind the widget, or None if the widget has no model.

    Example:
        >>> concepts = {"stripes": "concepts/striped"}
        >>> explainer = ics.ConceptExplainer(model, concepts, negatives="random/", preprocess=processor)
        >>> widget = ics.ConceptWidget(explainer, "photos/zebra", target="zebra")
        >>> widget.baseline = "white"  # computes in this cell
        >>> widget.result.summary
    """

    target = traitlets.Any().tag(sync=True, to_json=_target_to_json)
    layer = traitlets.Any().tag(sync=True, to_json=_name_to_json)
    baseline = traitlets.Any().tag(sync=True, to_json=_name_to_json)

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
            result = ConceptResult(discovery_record(explainer)) if isinstance(explainer, Discovery) else explainer
            first = ConceptSnapshot.of_result(result)
        elif isinstance(explainer, ConceptExplainer):
            arguments = share_options(options, ConceptExplainer.explain)[0]
            first = _first or ConceptSnapshot.first(holder_of(explainer), examples, arguments)
        else:
            raise TypeError("ConceptWidget takes a ConceptExplainer or a ConceptResult. For a model, call ics.explore.")
        self._open(first, 0 if first.state["count"] == 1 else None)

    @property
    def result(self) -> ConceptResult:
        """The `ConceptResult` that the widget shows, with its numbers as tables."""
        return self._shown.result

    @property
    def found(self) -> Discovery | None:
        """The found concepts on show, under their present names, as a `Discovery`. It is None if there are none."""
        record = record_of(self.result)
        return Discovery(record) if any(record.regions) else None

    @property
    def kept(self) -> dict[str, FoundConcept]:
        """The found concepts that were kept, by name. Pass them to `ics.explore` to check them on other examples."""
        return {name: concept for name, concept in (self.found or {}).items() if concept.kept}

    @property
    def explainer(self) -> ConceptExplainer | None:
        """The `ConceptExplainer` behind the widget, which also holds the concepts that were made in the view.

        It is None if the widget was given a result, and after `close`.
        """
        return self._explainer

    def close(self) -> None:
        super().close()
        self._explainer = None

    @traitlets.observe("target", "layer", "baseline")
    def _recompute(self, change: Any) -> None:
        self._change_here(protocol.Explain(**{change["name"]: change["new"]}), change)


@noting()
@with_shared_docs
def explore(
    model: Any, examples: Any, concepts: Any = None, *, n: int | None = None, **options: Unpack[ExploreOptions]
) -> ConceptWidget:
    """Show which concepts a model relied on for some examples, how much, and whether that is more than chance.

    With no `concepts`, they are found in the examples, as by `ics.discover`, and the ready-made edits are measured
    beside them. Give 40 or more examples of one class for that.

    Edits and `ics.Annotations` work on any model. Finding concepts, the ICS, and concepts given as items or phrases
    need a `torch.nn.Module` that is not TorchScript. In any other model they are listed as not tested, and with no
    `concepts` only the ready-made edits are measured. For a table, those give each column the values of other rows,
    which are the `negatives` if there are any.

    {about_effects}
    {about_ics}

    Args:
        {model.any, examples, concepts}
        n: How many concepts to find, from 2 to 30; the default is six. Leave it out if you give `concepts`.

    Keyword Args:
        {negatives, layers}
        layer: The layer to show, as a name or a module. By default it is the last of `layers`. With no `concepts`, it
            is also the layer in which they are found, which is otherwise chosen for you.
        {score_options, fit_options}

    Returns:
        A `ConceptWidget`, which is displayed when it is the last line of a cell. Its `result` has the numbers, its
        `found` has the concepts that were found, and its `save_html(path)` writes a page to share.

    Example:
        >>> widget = ics.explore(model, "photos/wolf", preprocess=processor)
        >>> widget.found.summary

        To test concepts of your own, edit them out or give items that show them:

        >>> concepts = {"colour": ics.edits.Greyscale(), "stripes": "concepts/striped"}
        >>> ics.explore(model, "photos/zebra", concepts, negatives="random/", target="zebra", preprocess=processor)
    """
    if concepts is not None and n is not None:
        raise TypeError("n is the number of concepts to find. Leave out either n or the concepts.")
    if "paste_onto" in options:
        raise TypeError("paste_onto is for ics.discover. Here, pass those as negatives=, and paste in the widget.")
    count = check_count(DEFAULT_COUNT if n is None else n)
    fitting, explaining = share_options(options, ConceptExplainer, ConceptExplainer.explain)
    # What can be checked without the model is checked before the long work.
    named_baseline(explaining["baseline"])
    ScoreOptions.among(explaining)
    setup = model_setup(model, fitting)
    if n is not None:
        require_module(setup.module, "Finding concepts", "Leave out n to measure the ready-made edits.")
    dataset = read_examples(examples, setup.preprocessor)
    if isinstance(explaining["target"], str) and (names := declared_names(setup.module, fitting["class_names"])):
        find_class(explaining["target"], names)
    if fitting["layers"] is None:
        fitting["layers"] = explaining["layer"]
    if concepts is not None:
        return ConceptWidget(ConceptExplainer(model, concepts, **fitting), dataset, **explaining)
    layered = has_layers(setup.module)
    if layered:
        require_enough(dataset)
    holder = new_state(model, None, {**fitting, "negatives": None})
    negatives = read_negatives(fitting["negatives"], holder.state.setup.preprocessor)
    if not layered:
        add_ready_made(holder, dataset, explaining["labels"], negatives)
        return ConceptWidget(explainer_of(holder), dataset, **explaining)
    layer = fitting["layers"] if isinstance(fitting["layers"], str | nn.Module) else explaining["layer"]
    first = ConceptSnapshot.discovered(holder, dataset, explaining, count, layer, negatives)
    return ConceptWidget(explainer_of(holder), _first=first)
