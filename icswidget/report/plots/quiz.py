"""A quiz's accuracy by condition, as in figure 7 of the ICS paper."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from icswidget.report.plots.figure import COLOURS, Figure, literal, new_figure


def quiz_figure(participants: pd.DataFrame, conditions: Sequence[str], titles: Mapping[str, str], title: str) -> Figure:
    """A panel for each column in `titles`, with a bar for each condition and a dot for each participant."""
    figure = new_figure(2.6 * len(titles), 3.4)
    panels = figure.subplots(1, len(titles), sharey=True)
    for axes, (column, heading) in zip(panels, titles.items(), strict=True):
        for position, condition in enumerate(conditions):
            values = participants[column].xs(condition, level="condition").dropna()
            if values.empty:  # a gap would be read as an accuracy of zero
                axes.text(position, 0.03, "no answers", rotation=90, ha="center", va="bottom", color="grey")
                continue
            axes.bar(position, values.mean(), 0.7, color=COLOURS[0], alpha=0.45)
            beside = np.linspace(-0.3, 0.3, len(values) + 2)[1:-1]
            axes.plot(position + beside, values.to_numpy(), "o", color="black", markersize=3, clip_on=False)
        axes.set_xticks(range(len(conditions)), conditions)
        axes.set(xlim=(-0.6, len(conditions) - 0.4), ylim=(0, 1), xlabel="explanation")
        axes.set_title(heading, fontsize="medium", pad=10)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("share guessed right")
    figure.suptitle(literal(title, 100))
    return figure
