"""A quiz's accuracy by condition, as in figure 7 of the ICS paper."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from icswidget.quizzing.scoring import KINDS, ScoredQuiz
from icswidget.report.plots.figure import COLOURS, Figure, literal, new_figure
from icswidget.report.quiz import quiz_title


def quiz_figure(quiz: ScoredQuiz) -> Figure:
    """Draw a panel for all examples, and one for each kind."""
    counts = quiz.examples["kind"].value_counts()
    headings = {"accuracy": f"all examples ({len(quiz.examples)})"}
    headings |= {kind: f"{kind} ({counts.get(kind, 0)})" for kind in KINDS}
    figure = new_figure(2.6 * len(headings), 3.4)
    panels = figure.subplots(1, len(headings), sharey=True)
    for axes, (column, heading) in zip(panels, headings.items(), strict=True):
        _draw_accuracy(axes, quiz.participants[column], quiz.conditions)
        axes.set_title(heading, fontsize="medium", pad=10)
    panels[0].set_ylabel("share guessed right")
    figure.suptitle(literal(quiz_title(quiz), 100))
    return figure


def _draw_accuracy(axes: Any, accuracy: pd.Series, conditions: Sequence[str]) -> None:
    """Draw a bar for each condition, and a dot for each participant."""
    for position, condition in enumerate(conditions):
        values = accuracy.xs(condition, level="condition").dropna()
        if values.empty:  # a gap would be read as an accuracy of zero
            axes.text(position, 0.03, "no answers", rotation=90, ha="center", va="bottom", color="grey")
            continue
        axes.bar(position, values.mean(), 0.7, color=COLOURS[0], alpha=0.45)
        beside = np.linspace(-0.3, 0.3, len(values) + 2)[1:-1]
        axes.plot(position + beside, values.to_numpy(), "o", color="black", markersize=3, clip_on=False)
    axes.set_xticks(range(len(conditions)), conditions)
    axes.set(xlim=(-0.6, len(conditions) - 0.4), ylim=(0, 1), xlabel="explanation")
    axes.spines[["top", "right"]].set_visible(False)
