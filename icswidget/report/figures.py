"""What the figures of concept results show. matplotlib is imported only when one is drawn."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icswidget.effects.edits import InterventionRecord
from icswidget.effects.effect import SIGNIFICANT, EffectRow, EffectRules
from icswidget.explaining.record import ConceptRecord
from icswidget.report.concepts import concept_title, is_withheld
from icswidget.report.effects import class_title, flip_words, when_it_falls
from icswidget.report.found import description
from icswidget.report.plots.layout import EffectRows, IcsRows, chosen_rows
from icswidget.report.titles import title_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BEST_EXAMPLES = 5  # of a found concept


def _effect_rows(rows: Sequence[EffectRow], rules: EffectRules, example: int | None) -> EffectRows:
    """Pick the effects on the class, or on one example."""
    effects = [row.effect for row in rows]
    values = [effect.value if example is None else float(effect.local[example]) for effect in effects]
    return EffectRows(
        value=values,
        interval=[(effect.low, effect.high) if example is None else None for effect in effects],
        evidence=[effect.evidence.value for effect in effects],
        clear=[rules.is_clear(effect, example) for effect in effects],
        spread=[effect.local for effect in effects],
        size=[effect.size for effect in effects] if example is None else values,
        flips=[flip_words(effect) if example is None and effect.cancels else None for effect in effects],
        when=when_it_falls(rows),
    )


def intervention_figure(
    record: InterventionRecord, example: int | None, ax: Any, top: int | None, sort: bool | str
) -> "Figure":
    from icswidget.report.plots.concepts import scores_figure

    names = [row.name for row in record.rows]
    effects = _effect_rows(record.rows, record.rules, example)
    rows = chosen_rows(names, {"effect": effects.size}, "effect", top, sort)
    title = class_title(record.settings, record.examples, example)
    return scores_figure(names, rows, None, effects, title, record.settings["quantity"], ax)


def concept_figure(
    record: ConceptRecord, example: int | None, score: str | None, ax: Any, top: int | None, sort: bool | str
) -> "Figure":
    from icswidget.report.plots.concepts import scores_figure

    names = record.names
    scores = (record.summary if example is None else record.local.loc[example]).loc[names]
    spread = record.local["ics"].unstack()[names].to_numpy().T
    withheld = [is_withheld(row, record.rules.alpha) for row in scores.itertuples()]
    ics = IcsRows(scores, spread, record.scores.null_ics if example is None else None, withheld)
    effects = _effect_rows(record.rows, record.rules, example)
    leading = record.leading_score if score is None else score
    if score is not None:
        shown = [score]
    elif ax is not None:
        shown = ["effect", "ics"] if np.size(ax) > 1 else [leading]
    else:
        shown = [name for name in ("effect", "ics") if name == leading or record.summary[name].notna().any()]
    return scores_figure(
        names,
        chosen_rows(names, {"effect": effects.size, "ics": scores["ics"]}, leading, top, sort),
        ics if "ics" in shown else None,
        effects if "effect" in shown else None,
        concept_title(record, example, "ics" in shown),
        record.settings["quantity"],
        ax,
    )


def layer_figure(
    records: Mapping[str, ConceptRecord], verdicts: pd.Series, score: str, ax: Any, top: int | None, sort: bool | str
) -> "Figure":
    """`verdicts` is by layer and concept, and corrected over all the layers."""
    from icswidget.report.plots.concepts import layers_figure

    first = next(iter(records.values()))
    sizes = np.fmax.reduce([np.abs(record.scores.ics.mean(1)) for record in records.values()])
    rows = chosen_rows(first.names, {"ics": sizes}, "ics", top, sort)
    real = {}
    null = []
    for layer, record in records.items():
        scores = record.scores
        real[layer] = pd.DataFrame(scores.tcav if score == "tcav" else scores.ics, index=record.names).iloc[rows]
        null.append((scores.null_tcav if score == "tcav" else scores.null_ics)[rows])
    marked = None if score == "tcav" else verdicts.isin(SIGNIFICANT)
    label = f"{'TCAV score' if score == 'tcav' else 'ICS'}, of the {first.settings['quantity']}"
    return layers_figure(real, null, marked, label, ax)


def found_figure(record: ConceptRecord, top: int | None) -> "Figure":
    from icswidget.report.plots.concepts import FoundRow, discovery_figure

    found = [(row, regions) for row, regions in zip(record.rows, record.regions, strict=True) if regions]
    rows = []
    for row, regions in found[:top]:
        best = regions.best(_BEST_EXAMPLES) if regions.unit == "cell" else []
        examples = [(regions.shown(record.previews[index]), regions.units(index)) for index in best]
        rows.append(
            FoundRow(row.name, title_of(row.name, regions), description(regions), examples, row.effect.mean_control)
        )
    effects = _effect_rows([row for row, _ in found], record.rules, None)
    return discovery_figure(rows, effects, class_title(record.settings, record.examples), record.settings["quantity"])
