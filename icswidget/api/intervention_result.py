"""The result of `intervene`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from icswidget.effects.effect import Effect, dump_effect, restore_effect
from icswidget.effects.sentences import Telling
from icswidget.report.plots.rows import EffectRows, chosen_rows
from icswidget.report.printing import Printed, Printout
from icswidget.storage.effects import INTERVENTION, SavedIntervention, SavedInterventionSettings
from icswidget.storage.files import PathLike
from icswidget.support.checks import integer
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.wording import plural

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class InterventionResult(Printed):
    """The measured effects of some edits on one class. `ics.intervene` returns it.

    An effect is the class's probability as it is, less that after the edit. It is positive if the class relies on what
    the edit took out.

    Attributes:
        summary: A DataFrame with a row for each concept. Its columns are these:

            - `effect` is the mean over the examples, and `effect_low` and `effect_high` are the ends of its 95%
              interval.
            - `p_adjusted` tests whether the effect is zero, corrected across the concepts.
            - `changed` is the share of predictions that change. For a multi-label model it is the share in which the
              target crosses 0.5, and for a regression it is missing.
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
    _effects: Sequence[Effect]

    def plot(
        self, example: int | None = None, *, ax: "Axes | None" = None, top: int | None = None, sort: bool | str = False
    ) -> "Figure":
        """Draw each edit's effect, on the class or on one example.

        Args:
            example: The position of one example to draw. By default the effects are those over all the examples.
            ax: A matplotlib axes to draw in. By default a figure is made.
            top: How many of the largest effects to keep. By default all are drawn.
            sort: True or "effect" puts the largest first, and "name" sorts by name. By default the edits keep their
                order.

        Returns:
            The matplotlib figure.

        Example:
            >>> figure = result.plot(sort=True)
        """
        from icswidget.report.plots.concepts import scores_figure

        position = None if example is None else integer("example", example, 0, len(self.examples) - 1)
        names, effects = list(self.settings["edits"]), effect_rows(self._effects, self.settings, position)
        rows = chosen_rows(names, {"effect": effects.value}, "effect", top, sort)
        title = self._title(None if position is None else self.examples.at[position, "name"])
        return scores_figure(names, rows, None, effects, title, self.settings["quantity"], ax)

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write the result to one file, which `ics.load` opens. It holds the numbers and the examples' names.

        Args:
            {path}

        Example:
            >>> result.save("edits.ics")
        """
        concepts, examples = pd.Index(list(self.settings["edits"]), name="concept"), self.examples.sort_index()
        content: SavedIntervention = {
            # In the order of the effects, even if the user has sorted the tables in place.
            "summary": self.summary.loc[concepts],
            "local": self.local.reindex(pd.MultiIndex.from_product([examples.index, concepts])),
            "examples": examples,
            "settings": cast(SavedInterventionSettings, self.settings),
            "notes": self.notes,
            "effects": [dump_effect(replace(effect, previews=())) for effect in self._effects],
        }
        INTERVENTION.save(path, content)

    def _title(self, subject: str | None = None) -> str:
        return f"Class {self.settings['target_name']}, {subject or plural(len(self.examples), 'example')}"

    def _printed(self) -> Printout:
        return self._title(), self.summary.drop(columns="reading"), self.notes, self.summary["reading"]


def effect_rows(effects: Sequence[Effect], settings: Mapping[str, Any], example: int | None) -> EffectRows:
    """What a figure shows of these effects: those on the class, or on one example."""
    telling, whole = Telling.of(settings), example is None
    return EffectRows(
        [effect.value if whole else float(effect.local[example]) for effect in effects],
        [(effect.low, effect.high) if whole else None for effect in effects],
        [effect.evidence for effect in effects],
        [telling.is_clear(effect, example) for effect in effects],
        [effect.local for effect in effects],
    )


def restore_intervention(saved: SavedIntervention) -> InterventionResult:
    effects = [restore_effect(effect) for effect in saved["effects"]]
    tables = saved["summary"], saved["local"], saved["examples"]
    return InterventionResult(*tables, saved["settings"], tuple(saved["notes"]), effects)
