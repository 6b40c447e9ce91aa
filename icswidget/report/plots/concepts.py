"""Figures of concepts: their effects, their scores over their nulls, and the examples of those that were found."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from icswidget.data.display import Shown, decode_picture
from icswidget.report.plots.figure import COLOURS, GREY, given_axes, literal, new_figure, violin
from icswidget.report.plots.layout import EffectRows, IcsRows
from icswidget.support.statistics import Array
from icswidget.support.wording import signed, verdict_words

_DOTS = 150  # under a bar; of many more examples, only every so many is drawn
_UNCLEAR = "#6B7280"
_OUTLINE = "#FFE14D"
_HATCH = "////"
_EXAMPLES_ACROSS = 5  # in a found concept's row


def scores_figure(
    names: Sequence[str],
    rows: Sequence[int],
    ics: IcsRows | None,
    effects: EffectRows | None,
    title: str,
    quantity: str,
    ax: Any,
) -> Figure:
    """Draw the effects to the left of the ICS, for the concepts at `rows`. `ax` has an axes for each, or is None."""
    count = bool(ics) + bool(effects)
    if ax is None:
        figure: Figure = new_figure(5 + 3.5 * count, 1.8 + 0.45 * len(rows))
        grid = figure.add_gridspec(1, count)
        panels = [figure.add_subplot(grid[column]) for column in reversed(range(count))][::-1]  # the ICS is axes[0]
    else:
        figure, panels = given_axes(ax, count)
    dots = Line2D([], [], color="black", alpha=0.4, marker=".", linestyle="", label="each example")
    key: list[Any] = [Line2D([], [], color="black", marker="|", label="95% interval"), dots]
    for axes in panels:
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_yticks(range(len(rows)), [literal(names[row]) if axes is panels[0] else "" for row in rows])
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.use_sticky_edges = False
        axes.spines[["top", "left"]].set_visible(False)
    if effects:
        _draw_effects(panels[0], effects, rows)
        panels[0].set_xlabel(f"Effect: how far the {quantity}\nfalls {effects.when}")
        if any(effects.evidence[row] == "unadjusted" for row in rows):
            key.append(Patch(facecolor="none", edgecolor=_UNCLEAR, hatch=_HATCH, label="unadjusted: read its bounds"))
    if ics:
        _draw_ics(panels[-1], ics, rows)
        panels[-1].set_xlabel(f"ICS: sensitivity of the {quantity}\nto the concept's direction")
        key.append(Patch(color=GREY, label="ICS by chance"))
    if len(rows) < len(names):
        title += f"; {len(rows)} of {len(names)} concepts"
    if ax is None:
        figure.suptitle(literal(title, 50 + 45 * count), fontsize=10)
        figure.legend(handles=key, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    else:
        panels[0].set_title(literal(title, 70), fontsize=9, loc="left")
    return figure


def _draw_effects(axes: Any, effects: EffectRows, rows: Sequence[int]) -> None:
    words = []
    for place, row in enumerate(rows):
        value = effects.value[row]
        evidence = effects.evidence[row]
        if flips := effects.flips[row]:
            words.append(f"{flips}\nmean {signed(value)}")
        else:
            words.append("no number" if np.isnan(value) else f"{signed(value)}\n{evidence}")
        colour = _UNCLEAR
        if effects.clear[row]:
            colour = COLOURS[1] if value < 0 else COLOURS[0]
        hollow = {"facecolor": "none", "edgecolor": colour, "hatch": _HATCH}
        axes.barh(place - 0.08, value, 0.34, **(hollow if evidence == "unadjusted" else {"color": colour}))
        if interval := effects.interval[row]:
            axes.hlines(place - 0.08, *interval, color="black", linewidth=1.2, zorder=3)
    _draw_dots_and_words(axes, np.array([effects.spread[row] for row in rows]), words)


def _draw_ics(axes: Any, ics: IcsRows, rows: Sequence[int]) -> None:
    scores = ics.scores.iloc[list(rows)]
    places = np.arange(len(rows))
    axes.barh(places, scores["null_high"] - scores["null_low"], 0.84, scores["null_low"], color=GREY, alpha=0.5)
    for place, null in enumerate(() if ics.null is None else ics.null[list(rows)]):
        if np.isfinite(null).all():
            counts, edges = np.histogram(null, 24)
            tops = np.repeat(place + 0.42 - 0.84 * counts / counts.max(), 2)
            axes.fill_between(np.repeat(edges, 2)[1:-1], place + 0.42, tops, color=GREY, linewidth=0)
    colours = scores["verdict"].map({"raises": COLOURS[0], "lowers": COLOURS[1]}).fillna(_UNCLEAR)
    axes.barh(places - 0.08, scores["ics"], 0.34, color=list(colours), zorder=2)
    axes.hlines(places - 0.08, scores["ics_low"], scores["ics_high"], color="black", linewidth=1.2, zorder=3)
    words = [
        ("" if np.isnan(row.ics) else f"{signed(row.ics)}\n")
        + verdict_words(row.verdict, row.presence, ics.withheld[place])
        for place, row in zip(rows, scores.itertuples(), strict=True)
    ]
    _draw_dots_and_words(axes, ics.spread[list(rows)], words)


def _draw_dots_and_words(axes: Any, spread: Array, words: Sequence[str]) -> None:
    """Draw each example as a dot under its bar, and the words to the right."""
    places = np.arange(len(words))
    shown = spread[:, :: max(1, spread.shape[1] // _DOTS)]
    axes.scatter(shown.ravel(), np.repeat(places + 0.26, shown.shape[1]), 9, "black", alpha=0.35, linewidths=0)
    axes.locator_params(axis="x", nbins=5)
    right = axes.secondary_yaxis("right")
    right.set_ticks(places, words, fontsize=9)
    for side in (axes, right):
        side.tick_params(axis="y", length=0)
        side.spines["right"].set_visible(False)


def layers_figure(
    real: Mapping[str, pd.DataFrame], null: Sequence[Array], marked: pd.Series | None, score: str, ax: Any
) -> Figure:
    """Draw a panel for each concept, with violins by layer. `marked`, by (layer, concept), stars significant scores."""
    concepts = next(iter(real.values())).index
    columns = min(3, len(concepts))
    lines = math.ceil(len(concepts) / columns)
    if ax is None:
        figure: Figure = new_figure(columns * max(3.0, 0.8 * len(real)) + 0.6, 2.8 * lines + 0.5)
        panels = list(figure.subplots(lines, columns, sharey=True, squeeze=False).ravel())
    else:
        figure, panels = given_axes(ax, len(concepts))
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
    if ax is not None:
        panels[0].set_ylabel(score)
        return figure
    for axes in panels[len(concepts) :]:
        axes.set_visible(False)
    figure.supylabel(score, fontsize=10)
    stars = "" if marked is None else " (* beyond chance)"
    key = [Patch(color=COLOURS[0], label=f"the concept's CAVs{stars}"), Patch(color=GREY, label="chance")]
    figure.legend(handles=key, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure


class FoundRow(NamedTuple):
    name: str
    title: str
    description: str | None
    best: Sequence[tuple[Shown, Array]]  # each with its region
    control: float


def discovery_figure(rows: Sequence[FoundRow], effects: EffectRows, title: str, quantity: str) -> Figure:
    figure = new_figure(10, 1.5 + 0.85 * len(rows))
    left, right = figure.subplots(1, 2)
    for place, row in enumerate(rows):
        if row.description:
            lines = textwrap.wrap(row.description, 55, max_lines=3)
            left.text(0.1, place, "\n".join(literal(line, 60) for line in lines), va="center", fontsize=9)
        for column, (preview, cells) in enumerate(row.best):
            _draw_example(left, preview, cells, (column + 0.03, column + 0.97, place + 0.47, place - 0.47))
    left.set(xlim=(0, _EXAMPLES_ACROSS), xticks=[])
    labels = ["\n".join(map(literal, dict.fromkeys([row.title, row.name]))) for row in rows]
    left.set_yticks(range(len(rows)), labels)
    left.spines[:].set_visible(False)
    left.tick_params(length=0)
    right.axvline(0, color="black", linewidth=0.8)
    right.set(yticks=[], xlabel=f"Effect: how far the {quantity}\nfalls when the concept is covered")
    right.spines[["top", "left"]].set_visible(False)
    right.use_sticky_edges = False
    for axes in (left, right):
        axes.set_ylim(len(rows) - 0.5, -0.5)
    _draw_effects(right, effects, range(len(rows)))
    style: dict[str, Any] = {"marker": "D", "linestyle": "", "color": "black", "markerfacecolor": "white"}
    (control,) = right.plot([row.control for row in rows], np.arange(len(rows)) - 0.08, zorder=4, **style)
    key = {
        "relied on": Line2D([], [], color=COLOURS[0], linewidth=8),
        "95% interval": Line2D([], [], color="black"),
        "control: as much covered elsewhere": control,
        "each held-out example": Line2D([], [], color="black", alpha=0.4, marker=".", linestyle=""),
    }
    figure.suptitle(literal(title, 120), fontsize=10)
    figure.legend(key.values(), key.keys(), loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    return figure


def _outline(axes: Any, cells: Array, extent: tuple[float, float, float, float]) -> None:
    """Draw the edges of a region's cells. A dark line under a bright one shows on any picture."""
    left, right, bottom, top = extent
    x = np.linspace(left, right, cells.shape[1] + 1)
    y = np.linspace(top, bottom, cells.shape[0] + 1)
    across = np.nonzero(np.diff(cells, axis=0, prepend=False, append=False))
    down = np.nonzero(np.diff(cells, axis=1, prepend=False, append=False))
    for colour, width in (("black", 2.4), (_OUTLINE, 1.2)):
        axes.hlines(y[across[0]], x[across[1]], x[across[1] + 1], colour, linewidth=width)
        axes.vlines(x[down[1]], y[down[0]], y[down[0] + 1], colour, linewidth=width)


def _draw_example(axes: Any, preview: Shown, cells: Array, extent: tuple[float, float, float, float]) -> None:
    left, right, bottom, top = extent
    if "image" in preview and cells.ndim > 1:
        plane = cells if cells.ndim == 2 else cells[len(cells) // 2]  # of a volume, the middle slice
        axes.imshow(decode_picture(preview), extent=extent, aspect="auto")
        _outline(axes, plane, extent)
    elif "trace" in preview and cells.ndim == 1:
        axes.imshow(cells[None], extent=extent, aspect="auto", cmap="Blues", vmin=-0.2, vmax=2.5, interpolation="none")
        for line in map(np.array, preview["trace"]["lines"][:3]):
            heights = bottom + (top - bottom) * (line - line.min()) / (np.ptp(line) or 1)
            axes.plot(np.linspace(left, right, len(line)), heights, color="black", linewidth=0.6)
