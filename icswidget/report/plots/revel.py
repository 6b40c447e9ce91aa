"""The radar, heat maps, and a sweep's violins."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from icswidget.data.masking import Drawing
from icswidget.report.plots.features import draw_heat
from icswidget.report.plots.figure import COLOURS, GREY, MARKERS, Figure, legend, literal, new_figure, violin
from icswidget.support.statistics import Array


def _name(metric: str) -> str:
    return metric.replace("_", " ")


def radar_figure(
    metrics: Sequence[str],
    methods: Sequence[Any],
    title: str,
    drawing: Drawing | None,
    heat: Mapping[str, Array],
) -> Figure:
    """Each of `methods` has a label, and a mean, low, high and chance for each metric. `heat` is by feature."""
    each = 3.6 if drawing and "columns" in drawing else 2.6  # a column's label holds its value too
    figure = new_figure(5.6 + each * len(heat), 4.6)
    grid = figure.add_gridspec(1, 1 + len(heat), width_ratios=[1.7] + [1] * len(heat))
    axes: Any = figure.add_subplot(grid[0], projection="polar")
    angles = np.linspace(0, 2 * np.pi, len(metrics), endpoint=False)
    ring = [*range(len(metrics)), 0]
    for index, method in enumerate(methods):
        colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
        axes.plot(angles[ring], method.mean[ring], marker=marker, color=colour)
        axes.vlines(angles, method.low, method.high, color=colour, linewidth=6, alpha=0.25)
        axes.plot(angles, method.chance, marker, color=GREY, zorder=1)
    lowest = np.nanmin([[*method.low, *method.chance] for method in methods])
    absent: Any = np.isnan([method.mean for method in methods]).any(0)
    axes.set(theta_offset=np.pi / 2, theta_direction=-1, ylim=(-1 if lowest < 0 else 0, 1.02), rlabel_position=36)
    labels = [
        _name(metric).replace(" ", "\n") + "\n(missing)" * int(gone)
        for metric, gone in zip(metrics, absent, strict=True)
    ]
    axes.set_xticks(angles, labels, fontsize=9)
    axes.tick_params(axis="x", pad=14)
    axes.tick_params(axis="y", labelsize=7)
    legend(figure, [*axes.lines[::2], axes.lines[1]], [*(method.label for method in methods), "shuffled"])
    for index, (label, values) in enumerate(heat.items()):
        draw_heat(figure, grid[index + 1], label, drawing or {}, values)
    figure.suptitle(literal(title, 90), fontsize=10)
    return figure


def violins_figure(scores: pd.DataFrame, metrics: Sequence[str], varied: Sequence[str]) -> Figure:
    """A row for each setting that was varied and a column for each metric, pooling over the other settings."""
    figure = new_figure(2.7 * len(metrics), 2.7 * len(varied) + 0.5)
    panels = figure.subplots(len(varied), len(metrics), squeeze=False)
    methods = list(scores["method"].unique())
    for line, setting in zip(panels, varied, strict=True):
        levels = list(scores[setting].dropna().unique())
        for axes, metric in zip(line, metrics, strict=True):
            for position, level in enumerate(levels):
                groups = scores[scores[setting] == level].groupby("method", sort=False)[metric]
                for place, (method, values) in enumerate(groups):
                    width, colour = 0.85 / len(groups), COLOURS[methods.index(method) % len(COLOURS)]
                    violin(axes, values.to_numpy(), position + width * (place - (len(groups) - 1) / 2), width, colour)
            axes.set_xticks(
                range(len(levels)), [literal(f"{x:g}" if isinstance(x, float) else x) for x in levels], fontsize=8
            )
            axes.set_xlabel(setting, fontsize=9)
            axes.set_title(_name(metric), fontsize=10)
            axes.ticklabel_format(axis="y", useOffset=False)
            axes.spines[["top", "right"]].set_visible(False)
    legend(figure, [Patch(color=COLOURS[i % len(COLOURS)]) for i in range(len(methods))], methods)
    return figure
