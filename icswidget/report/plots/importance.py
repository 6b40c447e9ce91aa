"""Importance by feature, and the beeswarm of a table's columns."""

import numpy as np
import pandas as pd
from matplotlib import colormaps

from icswidget.report.plots.figure import COLOURS, GREY, Figure, literal, new_figure
from icswidget.report.plots.swarm import offsets, shades

_BARS = 15


def importance_figure(sizes: pd.Series, cells: pd.DataFrame, units: str) -> Figure:
    """`cells` has a row for each example and feature, with its `name`, `value`, `text` and `number`."""
    top = sizes.sort_values(ascending=False, kind="stable")[:_BARS]
    swarming = cells["text"].any() and cells["example"].nunique() > 1
    figure = new_figure(9.5 if swarming else 6, 1.4 + 0.3 * len(top))
    bars, *others = figure.subplots(1, 1 + swarming, sharey=True, squeeze=False, width_ratios=[2, 3][: 1 + swarming])[0]
    bars.bar_label(bars.barh(range(len(top)), top, color=COLOURS[0]), fmt="%.3g", padding=3, fontsize=8)
    bars.set_yticks(range(len(top)), list(map(literal, top.index)), fontsize=9)
    bars.set(ylim=(len(top) - 0.5, -0.5), xmargin=0.2)
    bars.set_xlabel("mean size", fontsize=9)
    for axes in others:
        colours = colormaps["viridis"].with_extremes(bad=GREY)
        style = {"cmap": colours, "vmin": 0, "vmax": 1, "plotnonfinite": True, "linewidths": 0}
        for row, name in enumerate(top.index):
            values, numbers = cells.loc[cells["name"] == name, ["value", "number"]].to_numpy().T
            heights = row + 0.4 * offsets(values, float(np.ptp(cells["value"])))
            drawn = axes.scatter(values, heights, 14, shades(numbers), **style)
        axes.axvline(0, color="black", linewidth=0.6, zorder=0)
        axes.set_xlabel("attribution, with a dot for each example", fontsize=9)
        key = figure.colorbar(drawn, ax=axes, aspect=40, label="the feature's value (grey: no number)")
        key.set_ticks([0, 1], labels=["low", "high"])
    for axes in (bars, *others):
        axes.spines[["top", "right"]].set_visible(False)
    shown = f" (the {len(top)} largest of {len(sizes):,} features)" if len(top) < len(sizes) else ""
    figure.suptitle(literal(f"{sizes.name or units}", 80) + shown, fontsize=10)
    return figure
