"""An audit's findings, beside the accuracy on its worst classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from icswidget.report.plots.figure import COLOURS, GREY, MARKERS, Figure, literal, new_figure, relabel
from icswidget.support.wording import class_words

_CLASSES = 12  # the worst, whose accuracy is drawn
_MODEL_GAP = 0.25  # between two models' marks, in rows


def audit_figure(findings: pd.DataFrame, accuracy: pd.DataFrame, names: Sequence[str], title: str) -> Figure:
    models = accuracy.index.unique("model")
    worst = accuracy["accuracy"].groupby("target").min().nsmallest(_CLASSES).index
    figure = new_figure(11, 1.6 + 0.32 * max(4, len(findings), len(worst)))
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    _draw_findings(left, findings, names, name_models=len(models) > 1)
    _draw_accuracy(right, {model: accuracy.loc[model].loc[worst] for model in models})
    right.set_yticks(range(len(worst)), [literal(class_words(names[target], names)) for target in worst])
    for axes in (left, right):
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(literal(title, 120), fontsize=10)
    return figure


def _draw_findings(axes: Any, findings: pd.DataFrame, names: Sequence[str], name_models: bool) -> None:
    places = range(len(findings))
    is_rough = findings["evidence"] == "unadjusted"
    colours = np.select([findings["shortcut"], is_rough], [COLOURS[1], GREY], COLOURS[0])
    axes.barh(places, findings["effect"], 0.6, color=list(colours))
    axes.hlines(places, findings["effect_low"], findings["effect_high"], color="black")
    axes.axvline(0, color="black", linewidth=0.8)
    caption = "How far the class's probability falls without the concept" if places else "No effect is clear"
    if findings["shortcut"].any():
        caption += "\nOrange is typical of a shortcut."
    if is_rough.any():
        caption += "\nGrey is known only within its bounds."
    axes.set_xlabel(caption)
    labels = []
    for row in findings.itertuples():
        model = f"{row.model}: " if name_models else ""
        labels.append(literal(f"{model}{class_words(names[row.target], names)}, {row.concept}", 60))
    axes.set_yticks(places, labels)


def _draw_accuracy(axes: Any, by_model: dict[str, pd.DataFrame]) -> None:
    for place, rows in enumerate(by_model.values()):
        heights = np.arange(len(rows)) + _MODEL_GAP * (place - (len(by_model) - 1) / 2)
        colour = COLOURS[2 * place]
        axes.hlines(heights, rows["accuracy_low"], rows["accuracy_high"], color=colour)
        axes.plot(rows["accuracy"], heights, MARKERS[place], color=colour)
    if len(by_model) > 1:
        relabel(axes.legend(axes.lines, ["."] * len(by_model), loc="lower left"), by_model)
    axes.set(xlim=(0, 1.02), xlabel="Accuracy, with the worst class first")
