"""The results of explaining with concepts."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from icswidget.explaining.record import ConceptRecord, corrected_over_layers
from icswidget.report.caveats import CONCEPT_CAVEATS
from icswidget.report.concepts import concept_printout, with_readings
from icswidget.report.figures import concept_figure, layer_figure
from icswidget.report.notes import note_sentences
from icswidget.report.printing import Printed, Printout
from icswidget.storage.concepts import CONCEPT_RESULT, for_saving
from icswidget.storage.files import PathLike
from icswidget.support.checks import choice, integer
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.statistics import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@with_shared_docs
class ConceptResult(Printed):
    """How much each concept matters for one class, at one layer. `explain` returns it, and a widget has it as `result`.

    {about_effects}
    {about_ics}

    A number that does not apply is NaN, such as the ICS of a concept that is only an edit.

    The `verdict` of a found concept is "not_tested" here, so read it in the `Discovery`.

    Attributes:
        summary: A DataFrame with a row for each concept, over all the examples. Its columns are these:

            - `effect` is the mean effect, and `effect_low` and `effect_high` are the ends of its 95% interval.
            - `evidence` says where the effect comes from. It is "measured" by running the model again, "adjusted" if it
              is estimated from annotations, or "unadjusted" if items and negatives only bound it. The interval then
              holds the bounds. It is "none" if the effect cannot be told.
            - `reading` tells the row in a sentence, and says why a number is missing.
            - `ics` is the mean ICS, and `ics_low` and `ics_high` hold the middle 95% of the CAVs' scores.
            - `null_low` and `null_high` hold the middle 95% of the null's scores.
            - `p_value` tests the size of the ICS against the null, and `p_adjusted` is corrected across the concepts.
            - `presence` is how much more of the concept the examples have than the baseline, and `sensitivity` is how
              fast the output changes along its direction. One example's ICS for one CAV is their product.
            - `tcav` is the TCAV score, the share of examples that a little more of the concept would raise. `tcav_p`
              tests the mean gradient along the concept against the null.
            - `auc` says how well the CAVs tell held-out items from negatives, where 0.5 is chance and 1 is perfect.
              `encoded_p` tests it against the null, and `encoded_p_adjusted` is corrected across the concepts.
            - `verdict` is that of the ICS. It is "raises" or "lowers" if the ICS is beyond chance, and "within_null" if
              it is not. It is "not_encoded" if the layer cannot tell the items from the negatives, and "not_tested" if
              the concept has no CAVs.
        local: A DataFrame by (example, concept). It has each example's own `effect`, `ics`, `ics_low`, `ics_high`,
            `null_low`, `null_high`, `p_value`, `p_adjusted`, `presence`, `sensitivity` and `verdict`. `cs` is the
            conceptual sensitivity: the output's gradient along the concept, at the example itself. A found concept has
            an effect only in the examples that were held out.
        examples: A DataFrame by each example's position. Its columns are these:

            - `name` is the example's name, and `predicted` is the index of its likeliest class.
            - `probability` is the target's probability, and `baseline_probability` is the same at the baseline.
            - `integration_error` is how far the integrated gradient misses the difference between those two.
            - `coverage` is the part of that difference that runs along the encoded concepts' directions. It is missing
              with a baseline that occludes or forgets a concept, where `baseline_probability` is a mean over the
              concepts.
            - `label` is the index of the true class, or -1 for none. It is there only if labels are known.
        draws: A DataFrame of the class's ICS, with a row for each concept and a column for each CAV.
        null_draws: The same for the null's CAVs.
        tcav_draws: The same as `draws` for the TCAV score.
        similarity: A DataFrame of the cosine between each two concepts' mean CAVs. Near 1, they cannot be told apart.
        coverage: The mean of the examples' coverage.
        settings: A mapping of what the result was computed with, such as "target", "layer" and "baseline". "quantity"
            names what was scored, "output_note" says how the output was read, and "runtime" names what ran the model:
            "onnxruntime", "torch", or "function" for a plain function or an estimator. "runtime_note" says why.
            "precision" is "bfloat16" or "float16" if any number came from that type, and otherwise the model's own
            type, or "its own" for a function. The other results of running a model have these settings too.
        notes: Sentences on anything to keep in mind when reading the numbers.

    Example:
        >>> concepts = {"stripes": "concepts/striped", "colour": ics.edits.Greyscale()}
        >>> explainer = ics.ConceptExplainer(model, concepts, negatives="random/", preprocess=processor)
        >>> result = explainer.explain("photos/zebra", target="zebra")
        >>> result.summary.loc["colour", "reading"]
        >>> result.local.loc[0]  # the first example's row for each concept
    """

    summary: pd.DataFrame
    local: pd.DataFrame
    examples: pd.DataFrame
    settings: Mapping[str, Any]
    notes: Sequence[str]

    def __init__(self, _record: ConceptRecord) -> None:
        self._record = record = with_readings(_record)
        self.summary = record.summary
        self.local = record.local
        self.examples = record.examples
        self.settings = record.settings
        self.notes = note_sentences(record.notes, CONCEPT_CAVEATS)

    def _by_concept(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, index=pd.Index(self._record.names, name="concept"))

    @cached_property
    def draws(self) -> pd.DataFrame:
        """A DataFrame of the class's Integrated Conceptual Sensitivity, by concept and by each of its vectors."""
        return self._by_concept(self._record.scores.ics)

    @cached_property
    def null_draws(self) -> pd.DataFrame:
        """A DataFrame like `draws`, of the vectors that were fitted to shuffled labels."""
        return self._by_concept(self._record.scores.null_ics)

    @cached_property
    def tcav_draws(self) -> pd.DataFrame:
        """A DataFrame like `draws`, of the share of examples that a little more of the concept would raise."""
        return self._by_concept(self._record.scores.tcav)

    @cached_property
    def similarity(self) -> pd.DataFrame:
        """A DataFrame of the cosine between each two concepts' mean vectors."""
        table = self._by_concept(self._record.scores.similarity)
        return table.set_axis(table.index, axis="columns")

    @property
    def coverage(self) -> float:
        """The part of the mean change from the baseline that runs along the encoded concepts' directions.

        It is in the units of that change, and is not a share. A concept is encoded if the layer can tell its items from
        its negatives.
        """
        return float(self.examples["coverage"].mean())

    def plot(
        self,
        example: int | None = None,
        *,
        score: str | None = None,
        ax: Any = None,
        top: int | None = None,
        sort: bool | str = False,
    ) -> "Figure":
        """Draw each concept's effect beside its Integrated Conceptual Sensitivity (ICS).

        Some arguments go by the leading score. That is the effect if any is measured or adjusted, or if no concept has
        an ICS, and otherwise it is the ICS.

        Args:
            example: The position of one example to draw. By default the scores are those of all the examples together.
            score: "effect" or "ics", to draw that alone and make it the leading score. By default both are drawn, where
                there are any.
            ax: A matplotlib axes to draw the leading score in, or a pair of them for both. By default a figure is made.
            top: How many concepts to keep, the largest first. By default all are drawn.
            sort: True puts the largest leading score first, and "effect", "ics" or "name" says what to sort by. By
                default the concepts keep their order. An effect whose rises and falls cancel is as large as the share
                of answers that change.

        Returns:
            The matplotlib figure.

        Example:
            >>> figure = result.plot(score="effect", sort=True)
            >>> figure.savefig("effects.png")
        """

        position = None if example is None else integer("example", example, 0, len(self.examples) - 1)
        score = None if score is None else choice("score", score, ("effect", "ics"))
        return concept_figure(self._record, position, score, ax, top, sort)

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write the result to one file, which `ics.load` opens. It holds a small copy of each example.

        Args:
            {path}

        Example:
            >>> result.save("zebra.ics")
        """
        CONCEPT_RESULT.save(path, for_saving(self._record))

    def _printed(self) -> Printout:
        return concept_printout(self._record, self.notes)


def record_of(result: ConceptResult) -> ConceptRecord:
    """For the widgets. It is no attribute, so that it is no part of the public interface."""
    return result._record


class LayerSummary(pd.DataFrame):  # type: ignore[misc]
    """The table that `explain_layers` returns: a DataFrame with a row for each (layer, concept).

    It has the columns of a `ConceptResult`'s `summary`. Its p-values are corrected over all the rows together, and its
    verdicts follow from those.

    Attributes:
        results: A mapping from each layer's name to its own `ConceptResult`, which is corrected within that layer
            alone.

    Example:
        >>> explainer = ics.ConceptExplainer(
        ...     model, "concepts/", negatives="random/", layers=["block1", "block2"], preprocess=processor
        ... )
        >>> table = explainer.explain_layers("photos/zebra", target="zebra")
        >>> table["ics"].unstack()
        >>> table.results["block1"].local
    """

    _metadata: ClassVar[list[str]] = ["results"]
    results: Mapping[str, ConceptResult]

    def plot(self, score: str = "ics", *, ax: Any = None, top: int | None = None, sort: bool | str = False) -> "Figure":
        """Draw each concept's scores by layer, as violins beside those of the null.

        A violin is the spread over the concept activation vectors (CAVs). The null is what CAVs score when they are
        fitted to shuffled labels.

        Args:
            score: "ics" for the Integrated Conceptual Sensitivity, or "tcav" for the share of examples that a little
                more of the concept would raise.
            ax: A matplotlib axes for each concept that is drawn. By default a figure is made.
            top: How many concepts to keep, by their largest ICS at any layer. By default all are drawn.
            sort: True or "ics" puts the concept with the largest ICS first, and "name" sorts by name. By default the
                concepts keep their order.

        Returns:
            The matplotlib figure.

        Example:
            >>> figure = table.plot(top=1)
        """

        records = {layer: result._record for layer, result in self.results.items()}
        return layer_figure(records, self["verdict"], choice("score", score, ("ics", "tcav")), ax, top, sort)


def summarise_layers(records: Mapping[str, ConceptRecord]) -> LayerSummary:
    tables = {layer: with_readings(record).summary for layer, record in corrected_over_layers(records).items()}
    summary = LayerSummary(pd.concat(tables, names=["layer"]))
    summary.results = {layer: ConceptResult(record) for layer, record in records.items()}
    return summary
