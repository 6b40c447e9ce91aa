"""The result of `intervene`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from icswidget.effects.effect import Effect, dump_effect, restore_effect
from icswidget.effects.sentences import Telling
from icswidget.plots.rows import EffectRows, chosen_rows
from icswidget.plots.tables import as_html, as_text
from icswidget.storage.effects import INTERVENTION, SavedIntervention, SavedInterventionSettings
from icswidget.storage.files import PathLike
from icswidget.support.checks import integer
from icswidget.support.wording import plural

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class InterventionResult:
    """Measured effects on one class: `summary` by concept, `local` by example and concept, and `examples`.

    An effect is the class's probability as it is, less that after the edit. docs/api.md describes each column.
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
        """Each edit's effect: on the class, or on the example at this position. Returns the figure.

        `ax` is a matplotlib axes to draw in. `top` keeps that many of the largest effects. `sort` is True or "effect"
        for the largest first, or "name".
        """
        from icswidget.plots.concepts import scores_figure

        position = None if example is None else integer("example", example, 0, len(self.examples) - 1)
        names, effects = list(self.settings["edits"]), effect_rows(self._effects, self.settings, position)
        rows = chosen_rows(names, {"effect": effects.value}, "effect", top, sort)
        title = self._title(None if position is None else self.examples.at[position, "name"])
        return scores_figure(names, rows, None, effects, title, self.settings["quantity"], ax)

    def save(self, path: PathLike) -> None:
        """Write one file that `ics.load` opens. It holds the numbers and the examples' names."""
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

    def __repr__(self) -> str:
        return as_text(self._title(), self.summary.drop(columns="reading"), self.notes, self.summary["reading"])

    def _repr_html_(self) -> str:
        return as_html(self._title(), self.summary.drop(columns="reading"), self.notes, self.summary["reading"])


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
