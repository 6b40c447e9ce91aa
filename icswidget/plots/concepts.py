"""Concept scores over their nulls."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from icswidget.plots.figure import COLOURS, GREY, Figure, literal, new_figure, violin
from icswidget.support.statistics import Array
from icswidget.support.wording import verdict_words

_DOTS = 150


def scores_figure(scores: pd.DataFrame, spread: Array, null: Array | None, title: str) -> Figure:
    """`scores` has a row for each concept; `spread` is (concepts, examples) and `null` (concepts, draws)."""
    figure = new_figure(8.5, 1.6 + 0.45 * len(scores))
    axes = figure.subplots()
    rows = np.arange(len(scores))
    axes.barh(rows, scores["null_high"] - scores["null_low"], 0.84, scores["null_low"], color=GREY, alpha=0.5)
    for row in rows if null is not None else ():
        counts, edges = np.histogram(null[row], 24)  # type: ignore[index]
        axes.fill_between(
            np.repeat(edges, 2)[1:-1],
            row + 0.42,
            np.repeat(row + 0.42 - 0.84 * counts / counts.max(), 2),
            color=GREY,
            linewidth=0,
        )
    colours = scores["verdict"].map({"raises": COLOURS[0], "lowers": COLOURS[1]}).fillna("#6B7280")
    axes.barh(rows - 0.08, scores["ics"], 0.34, color=list(colours), zorder=2)
    axes.hlines(rows - 0.08, scores["ics_low"], scores["ics_high"], color="black", linewidth=1.2, zorder=3)
    shown = spread[:, :: max(1, spread.shape[1] // _DOTS)]
    axes.scatter(shown.ravel(), np.repeat(rows + 0.26, shown.shape[1]), 9, "black", alpha=0.35, linewidths=0, zorder=3)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(rows, [literal(name) for name in scores.index])
    axes.set_ylim(len(scores) - 0.5, -0.5)
    axes.use_sticky_edges = False
    words = axes.secondary_yaxis("right")
    words.set_ticks(
        rows, [f"{row.ics:+.3f}  {verdict_words(row.verdict, row.presence)}" for row in scores.itertuples()]
    )
    for side in (axes, words):
        side.tick_params(axis="y", length=0)
        side.spines["right"].set_visible(False)
    axes.spines[["top", "left"]].set_visible(False)
    axes.set_xlabel("ICS: change in the output along the concept")
    figure.suptitle(literal(title, 105), fontsize=10)
    key = [
        Patch(color=COLOURS[0], label="score, with its 95% interval"),
        Line2D([], [], color="black", alpha=0.4, marker=".", linestyle="", label="each example"),
        Patch(color=GREY, label="chance"),
    ]
    figure.legend(handles=key, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def layers_figure(
    real: Mapping[str, pd.DataFrame], null: Sequence[Array], marked: pd.Series | None, score: str
) -> Figure:
    """For each layer, draws by concept. `marked`, by (layer, concept), puts a star on significant scores."""
    concepts = next(iter(real.values())).index
    columns = min(3, len(concepts))
    lines = -(-len(concepts) // columns)
    figure = new_figure(columns * max(3.0, 0.8 * len(real)) + 0.6, 2.8 * lines + 0.5)
    panels = figure.subplots(lines, columns, sharey=True, squeeze=False).ravel()
    for index, (axes, concept) in enumerate(zip(panels, concepts, strict=False)):
        for position, (layer, draws) in enumerate(real.items()):
            violin(axes, null[position][index], position + 0.2, 0.38, GREY)
            violin(axes, draws.iloc[index].to_numpy(), position - 0.2, 0.38, COLOURS[0])
            if marked is not None and marked[layer, concept]:
                axes.annotate("*", (position - 0.2, draws.iloc[index].max()), ha="center", fontsize=13)
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set_xticks(range(len(real)), [literal(layer, 24) for layer in real], rotation=25, ha="right", fontsize=8)
        axes.set_title(literal(concept), fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[len(concepts) :]:
        axes.set_visible(False)
    figure.supylabel(score, fontsize=10)
    stars = "" if marked is None else " (* beyond chance)"
    key = [Patch(color=COLOURS[0], label=f"the concept's CAVs{stars}"), Patch(color=GREY, label="chance")]
    figure.legend(handles=key, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure
