"""Discovered concepts: what each looks like, beside its effect and its control."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.lines import Line2D

from icswidget.data.display import Shown, dimmed
from icswidget.report.plots.concepts import draw_effects
from icswidget.report.plots.figure import COLOURS, Figure, literal, new_figure
from icswidget.report.plots.rows import EffectRows
from icswidget.support.statistics import Array

_WIDTH = 5  # in examples


class FoundRow(NamedTuple):
    name: str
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
            _draw(left, preview, cells, (column + 0.03, column + 0.97, place + 0.47, place - 0.47))
    left.set(xlim=(0, _WIDTH), xticks=[])
    left.set_yticks(range(len(rows)), [literal(row.name) for row in rows])
    left.spines[:].set_visible(False)
    left.tick_params(length=0)
    right.axvline(0, color="black", linewidth=0.8)
    right.set(yticks=[], xlabel=f"Effect: how far the {quantity}\nfalls when the concept is covered")
    right.spines[["top", "left"]].set_visible(False)
    right.use_sticky_edges = False
    for axes in (left, right):
        axes.set_ylim(len(rows) - 0.5, -0.5)
    draw_effects(right, effects, range(len(rows)))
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


def _draw(axes: Any, preview: Shown, cells: Array, extent: tuple[float, float, float, float]) -> None:
    left, right, bottom, top = extent
    if "image" in preview and cells.ndim > 1:  # of a volume, the middle slice
        axes.imshow(dimmed(preview, cells if cells.ndim == 2 else cells[len(cells) // 2]), extent=extent, aspect="auto")
    elif "trace" in preview and cells.ndim == 1:
        axes.imshow(cells[None], extent=extent, aspect="auto", cmap="Blues", vmin=-0.2, vmax=2.5, interpolation="none")
        for line in map(np.array, preview["trace"]["lines"][:3]):
            heights = bottom + (top - bottom) * (line - line.min()) / (np.ptp(line) or 1)
            axes.plot(np.linspace(left, right, len(line)), heights, color="black", linewidth=0.6)
