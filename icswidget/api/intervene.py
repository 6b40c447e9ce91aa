"""`intervene`, which edits the examples, runs the model again and reports what changed, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from icswidget.effects.edits import InterventionRecord, measure_edits
from icswidget.interventions.edits.base import Edit, as_edit
from icswidget.models.labels import are_multi_hot
from icswidget.models.reading import as_dataset
from icswidget.models.setup import set_up
from icswidget.report.effects import EffectWording, class_title
from icswidget.report.figures import intervention_figure
from icswidget.report.notes import note_sentences
from icswidget.report.printing import Printed, Printout, flips_first
from icswidget.storage.concepts import INTERVENTION, in_saved_order, saved_rows
from icswidget.storage.files import PathLike
from icswidget.support.checks import between, check_name, integer
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.progress import noting
from icswidget.support.statistics import check_correction
from icswidget.support.workers import check_executor

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class InterventionResult(Printed):
    """The measured effects of some edits on one class. `ics.intervene` returns it.

    An effect is the class's probability as it is, less that after the edit. It is positive if the class relies on what
    the edit took out or changed. Where rises and falls cancel, the effect is near 0 though many answers change. The
    reading then leads with those, and plots rank the edit by `changed`.

    Attributes:
        summary: A DataFrame with a row for each concept. Its columns are these:

            - `effect` is the mean over the examples, and `effect_low` and `effect_high` are the ends of its 95%
              interval.
            - `p_adjusted` tests whether the effect is zero, corrected across the concepts.
            - `changed` is the share of predictions that change. For a multi-label model it is the share in which the
              target crosses 0.5, and for a regression it is missing. For `ics.edits.SwapWords` it is the share whose
              answer depends on the term.
            - `reading` tells the row in a sentence.
            - `accuracy` and `accuracy_edited` are the accuracy before and after the edit. They need labels, and classes
              that exclude one another.
        local: A DataFrame by (example, concept). It has the example's own `effect`, the target's probability after the
            edit as `probability_edited`, and the index of the likeliest class then as `predicted_edited`.
        examples: A DataFrame by each example's position. It has the example's `name`, the index of its `predicted`
            class and the target's `probability`. If labels are known, `label` is the index of the true class, or -1 for
            none.
        settings: A mapping of what the result was computed with, such as "target", "edits" and "alpha". "output_note"
            says how the model's output was read.
        notes: Sentences on anything to keep in mind when reading the numbers.

    Example:
        >>> edits = {"colour": ics.edits.Greyscale(), "fine texture": ics.edits.Blur()}
        >>> result = ics.intervene(model, "photos/zebra", edits, labels="zebra", preprocess=processor)
        >>> result.summary[["effect", "changed", "accuracy", "accuracy_edited"]]
    """

    summary: pd.DataFrame
    local: pd.DataFrame
    examples: pd.DataFrame
    settings: Mapping[str, Any]
    notes: Sequence[str]

    def __init__(self, _record: InterventionRecord) -> None:
        self._record = _record
        self.summary = _record.summary
        if "reading" not in self.summary:
            wording = EffectWording.of(_record.settings, _record.rules, _record.class_names)
            self.summary = self.summary.copy()
            place = self.summary.columns.get_loc("changed") + 1
            self.summary.insert(place, "reading", [wording.overall(row) for row in _record.rows])
        self.local = _record.local
        self.examples = _record.examples
        self.settings = _record.settings
        self.notes = note_sentences(_record.notes, {})

    def plot(
        self, example: int | None = None, *, ax: "Axes | None" = None, top: int | None = None, sort: bool | str = False
    ) -> "Figure":
        """Draw each edit's effect, on the class or on one example.

        Args:
            example: The position of one example to draw. By default the effects are those over all the examples.
            ax: A matplotlib axes to draw in. By default a figure is made.
            top: How many of the largest effects to keep. By default all are drawn.
            sort: True or "effect" puts the largest first, and "name" sorts by name. By default the edits keep their
                order. An effect whose rises and falls cancel is as large as the share of answers that change.

        Returns:
            The matplotlib figure.

        Example:
            >>> figure = result.plot(sort=True)
        """

        position = None if example is None else integer("example", example, 0, len(self.examples) - 1)
        return intervention_figure(self._record, position, ax, top, sort)

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write the result to one file, which `ics.load` opens. It holds the numbers and the examples' names.

        Args:
            {path}

        Example:
            >>> result.save("edits.ics")
        """
        names = [row.name for row in self._record.rows]
        summary, local, examples = in_saved_order(names, self.summary, self.local, self.examples)
        INTERVENTION.save(
            path,
            self._record.replace(
                rows=saved_rows(self._record.rows, 0), summary=summary, local=local, examples=examples
            ),
        )

    def _printed(self) -> Printout:
        title = class_title(self.settings, self.examples)
        table = flips_first(self.summary.drop(columns="reading"), self._record.rows)
        return title, table, self.notes, self.summary["reading"]


@noting()
@with_shared_docs
def intervene(
    model: Any,
    examples: Any,
    edits: Mapping[str, Any],
    target: int | str | None = None,
    labels: Any = None,
    *,
    preprocess: Any = None,
    class_names: Any = None,
    output: str = "auto",
    modality: Any = None,
    alpha: float = 0.05,
    correction: str | None = "holm",
    seed: int = 0,
    batch_size: int | None = None,
    precision: str = "auto",
    executor: Any = None,
    progress: bool = True,
) -> InterventionResult:
    """Measure how much each concept matters, by editing it out of the examples and running the model again.

    This needs no layers and no gradients, so it works on any classifier.

    The edits are made in your own process, even with an `executor`. A prediction is the likeliest class, or what an
    estimator's own `predict` gives.

    Args:
        {model.any, examples}
        edits: A mapping from each concept's name to an edit that removes or changes it: an `ics.Edit`, or one of
            `ics.edits`.
        {target}
        labels: The examples' true classes, which add the accuracy before and after each edit to the result. Give an
            index or a name for each, one for all, or for a folder a mapping from the subfolders' names to classes. By
            default they are a dataset's own labels, or come from subfolders that are named for classes.
        {model_options, alpha, correction, run_options}

    Returns:
        An `InterventionResult`. Its `summary` has each concept's effect, which is the mean fall in the target's
        probability after the edit.

    Example:
        >>> edits = {"colour": ics.edits.Greyscale(), "fine texture": ics.edits.Blur()}
        >>> result = ics.intervene(model, "photos/zebra", edits, target="zebra", preprocess=processor)
        >>> result.summary["reading"]
    """
    named = _read_edits(edits)
    alpha = between("alpha", alpha, 0, 1)
    correction = check_correction(correction)
    seed = integer("seed", seed, 0, 2**32 - 1)
    check_executor(executor)
    setup = set_up(model, preprocess, class_names, output, batch_size, modality, precision)
    dataset = as_dataset(examples, "examples", setup.preprocessor)
    dataset.require_no_repeats()
    record = measure_edits(
        replace(setup, multi_hot=are_multi_hot(labels, dataset)),
        dataset,
        named,
        target=target,
        labels=labels,
        alpha=alpha,
        correction=correction,
        seed=seed,
        executor=executor,
        progress=progress,
    )
    record.settings["model"] = type(model).__name__  # a pipeline or a session has been taken apart by now
    return InterventionResult(record)


def _read_edits(edits: Any) -> dict[str, Edit]:
    if not isinstance(edits, Mapping):
        raise TypeError('edits must map a name to each edit, as in {"colour": ics.edits.Greyscale()}.')
    if not edits:
        raise ValueError("edits is empty. Give at least one, as {name: edit}.")
    return {check_name(name): as_edit(getattr(edit, "edit", None) or edit) for name, edit in edits.items()}
