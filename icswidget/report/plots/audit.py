"""An audit's findings, beside the accuracy on its worst classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from icswidget.report.plots.figure import COLOURS, GREY, MARKERS, Figure, literal, new_figure
from icswidget.support.wording import class_words

_CLASSES = 12


def audit_figure(findings: pd.DataFrame, accuracy: pd.DataFrame, names: Sequence[str], title: str) -> Figure:
    models, worst = (
        accuracy.index.unique("model"),
        accuracy["accuracy"].groupby("target").min().nsmallest(_CLASSES).index,
    )
    figure = new_figure(11, 1.6 + 0.32 * max(4, len(findings), len(worst)))
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    labels = [
        literal(f"{row.model}: " * (len(models) > 1) + f"{class_words(names[row.target])}, {row.concept}", 48)
        for row in findings.itertuples()
    ]
    rough = findings["evidence"] == "unadjusted"
    colours = np.where(findings["shortcut"], COLOURS[1], np.where(rough, GREY, COLOURS[0]))
    left.barh(range(len(findings)), findings["effect"], 0.6, color=list(colours))
    left.hlines(range(len(findings)), findings["effect_low"], findings["effect_high"], color="black")
    left.axvline(0, color="black", linewidth=0.8)
    key = "\nOrange is typical of a shortcut." * bool(
        findings["shortcut"].any()
    ) + "\nGrey is a rough estimate." * bool(rough.any())
    left.set_xlabel(
        f"How far the class's probability falls without the concept{key}" if labels else "No effect is clear"
    )
    left.set_yticks(range(len(labels)), labels)
    for place, model in enumerate(models):
        rows, heights = accuracy.loc[model].loc[worst], np.arange(len(worst)) + 0.25 * place - 0.125 * (len(models) - 1)
        right.hlines(heights, rows["accuracy_low"], rows["accuracy_high"], color=COLOURS[2 * place])
        right.plot(rows["accuracy"], heights, MARKERS[place], color=COLOURS[2 * place])
    if len(models) > 1:
        for text, model in zip(right.legend(right.lines, "..", loc="lower left").get_texts(), models, strict=True):
            text.set_text(literal(model))
    right.set(xlim=(0, 1.02), xlabel="Accuracy, with the worst class first")
    right.set_yticks(range(len(worst)), [literal(class_words(names[target])) for target in worst])
    for axes in (left, right):
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(literal(title, 120), fontsize=10)
    return figure
