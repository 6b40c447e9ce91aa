"""The figures of a comparison: the radar, the heat maps, a sweep's violins, and importance by feature."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgb
from matplotlib.patches import Patch

from icswidget.comparing.explanations import ExampleDetail
from icswidget.comparing.metrics import on_radar
from icswidget.comparing.result import MethodComparison, RadarLine, rows_of
from icswidget.data.display import decode_picture
from icswidget.interventions.features import Drawing, InputDrawing, drawings_of
from icswidget.report.comparison_example import ExampleWords
from icswidget.report.plots.figure import COLOURS, GREY, MARKERS, Figure, legend, literal, new_figure, violin
from icswidget.report.plots.layout import offsets, shades
from icswidget.support.statistics import Array
from icswidget.support.wording import listed

_HEAT_BARS = 12  # of words or columns, beside the radar
_IMPORTANCE_BARS = 15
_TILE_GAP = 0.04  # between the slices of a volume, as a share of their size
_METHOD_COLOURS = ["#0A8A4A", "#9334B8", "#A67C00", "#D6336C", "#008B99", "#7A4E2D"]  # the widget's
_STRONGEST_TINT = 0.7


def _colour(index: int) -> str:
    return _METHOD_COLOURS[index % len(_METHOD_COLOURS)]


def _metric_keys(comparison: MethodComparison) -> list[str]:
    return [metric.key for metric in on_radar(comparison.scores)]


def radar_figure(comparison: MethodComparison, example: int | None) -> Figure:
    """Draw the radar of all examples, or that of one with each method's heat map."""
    if example is None:
        figure, places = _radar_layout(None)
        title = f"{len(comparison.details)} examples"
        _draw_radar(figure, places[:, -1], _metric_keys(comparison), comparison.radar(None))
    else:
        detail = comparison.details[example]
        words = ExampleWords(comparison, detail)
        figure, places = _radar_layout(detail)
        row = comparison.examples.loc[example]
        title = f"{literal(row['name'], 40)}: {literal(words.prediction(row['predicted']), 100)}"
        _draw_radar(figure, places[:, -1], _metric_keys(comparison), comparison.radar(example))
        maps = detail.effects[..., detail.explained_class]
        for index, run in enumerate(detail.runs):
            _draw_heat(figure, places[0, index], run.method, detail.drawing, maps, index)
        _draw_colour_bar(figure, places[1, :-1], np.abs(maps).max() or 1, words.sides(detail.explained_class))
    figure.suptitle(title, fontsize=10)
    return figure


def _radar_layout(detail: ExampleDetail | None) -> tuple[Figure, Any]:
    maps = len(detail.runs) if detail else 0
    map_width = 3.6 if detail and "columns" in detail.drawing else 2.6  # a column's label holds its value too
    figure = new_figure(5.6 + map_width * maps, 4.6)
    return figure, figure.add_gridspec(2, 1 + maps, width_ratios=[1] * maps + [1.7], height_ratios=[28, 1])


def _draw_radar(figure: Figure, place: Any, metrics: Sequence[str], lines: Sequence[RadarLine]) -> None:
    axes: Any = figure.add_subplot(place, projection="polar")
    angles = np.linspace(0, 2 * np.pi, len(metrics), endpoint=False)
    ring = [*range(len(metrics)), 0]
    for index, line in enumerate(lines):
        marker = MARKERS[index % len(MARKERS)]
        axes.plot(angles[ring], line.mean[ring], marker=marker, color=_colour(index))
        axes.vlines(angles, line.low, line.high, color=_colour(index), linewidth=6, alpha=0.25)
        axes.plot(angles, line.chance, marker, color=GREY, zorder=1)
    lowest = np.nanmin([[*line.low, *line.chance] for line in lines])
    axes.set(theta_offset=np.pi / 2, theta_direction=-1, ylim=(-1 if lowest < 0 else 0, 1.02), rlabel_position=36)
    labels = [metric.replace("_", "\n").replace(" ", "\n") for metric in metrics]
    for axis in range(len(metrics)):
        lacking = [line.label for line in lines if np.isnan(line.mean[axis])]
        if len(lacking) == len(lines):
            labels[axis] += "\n(missing)"
        elif lacking:
            labels[axis] += f"\n(none for {literal(listed(lacking), 20)})"
    axes.set_xticks(angles, labels, fontsize=9)
    axes.tick_params(axis="x", pad=14)
    axes.tick_params(axis="y", labelsize=7)
    legend(figure, [*axes.lines[::2], axes.lines[1]], [*(line.label for line in lines), "shuffled"])


def _draw_heat(figure: Figure, place: Any, title: str, drawing: Drawing, maps: Array, row: int) -> None:
    """Draw one of the `maps` of changes in log-odds, on the scale of all, with a panel for each input."""
    inputs = drawings_of(drawing)
    several = len(inputs) > 1
    values = maps[row]
    largest = np.abs(maps).max() or 1
    first = 0
    for part, cell in zip(inputs, place.subgridspec(len(inputs), 1), strict=True):
        axes = figure.add_subplot(cell)
        axes.set_title(literal(f"{title}: {part['name']}" if several else title), fontsize=10)
        count = part.get("count", len(values))
        part_values = values[first : first + count]
        sizes = np.abs(maps[:, first : first + count]).max(0)
        first += count
        if "picture" in part:
            _draw_regions(axes, part, part_values / largest)
        elif "signal" in part:
            _draw_windows(axes, part, part_values / largest)
        else:
            _draw_bars(axes, part, part_values, sizes)
            axes.set_xlim(-1.05 * largest, 1.05 * largest)


def _draw_colour_bar(figure: Figure, place: Any, largest: float, sides: tuple[str, str]) -> None:
    colours = LinearSegmentedColormap.from_list("heat", [COLOURS[1], "white", COLOURS[0]])
    scale = ScalarMappable(Normalize(-largest, largest), colours)
    bar = figure.colorbar(scale, cax=figure.add_subplot(place), orientation="horizontal")
    bar.set_label(f"← {literal(sides[1])}      log-odds      {literal(sides[0])} →", fontsize=8)
    bar.ax.tick_params(labelsize=8)


def _tints(values: Array) -> Array:
    return np.where(values[..., None] > 0, to_rgb(COLOURS[0]), to_rgb(COLOURS[1]))


def _pixels(image: str) -> Array:
    return np.asarray(decode_picture({"image": image}))


def _tiles(drawing: InputDrawing, values: Array) -> list[tuple[str, Array, str]]:
    """List each picture with its pixels' values and its label. Of a volume, take the middle slice of each layer."""
    picture = drawing["picture"]
    segments = drawing["segments"]
    if "layers" not in drawing:
        return [(picture["image"], values[segments], "")]
    slices = picture["slices"]
    layers = np.array(drawing["layers"])
    by_layer = values.reshape(layers.max() + 1, -1)
    tiles = []
    for layer in np.unique(layers):
        middle = int(np.median(np.flatnonzero(layers == layer)))
        tiles.append((slices["images"][middle], by_layer[layer][segments], f"{slices['unit']} {slices['at'][middle]}"))
    return tiles


def _draw_regions(axes: Any, drawing: InputDrawing, values: Array) -> None:
    tiles = _tiles(drawing, values)
    height, width = drawing["segments"].shape
    across = math.ceil(len(tiles) ** 0.5)
    down = math.ceil(len(tiles) / across)
    step = 1 + _TILE_GAP
    for index, (image, pixels, label) in enumerate(tiles):
        left = step * width * (index % across)
        top = step * height * (index // across)
        extent = (left, left + width, top + height, top)
        axes.imshow(_pixels(image), extent=extent)
        axes.imshow(_tints(pixels), alpha=_STRONGEST_TINT * np.abs(pixels), extent=extent)
        if label:
            axes.text(left, top, label, fontsize=7, va="top", bbox={"facecolor": "white", "pad": 1, "linewidth": 0})
    right = width * (step * across - _TILE_GAP)
    bottom = height * (step * down - _TILE_GAP)
    axes.set(xticks=[], yticks=[], xlim=(0, right), ylim=(bottom, 0))
    axes.set_frame_on(len(tiles) == 1)


def _draw_windows(axes: Any, drawing: InputDrawing, values: Array) -> None:
    trace = drawing["signal"]["trace"]
    edges = drawing["windows"]
    if "image" in trace:
        axes.imshow(_pixels(trace["image"]), aspect="auto", extent=(0, trace["length"], 0, 1))
    for lane, line in enumerate(map(np.array, trace["lines"])):
        time = (np.arange(len(line)) + 0.5) * trace["length"] / len(line)
        axes.plot(time, 0.9 * (line - line.min()) / (np.ptp(line) or 1) - lane, color="black", linewidth=0.8)
    for start, stop, value, colour in zip(edges, edges[1:], values, _tints(values), strict=False):
        axes.axvspan(start, stop, color=colour, alpha=_STRONGEST_TINT * abs(value), linewidth=0)
    axes.set(xlim=(0, trace["length"]), yticks=[])
    axes.set_box_aspect(min(1, 0.3 + 0.2 * (len(trace["lines"]) or 4)))
    axes.tick_params(labelsize=8)
    axes.set_xlabel("time, in points", fontsize=8)


def _draw_bars(axes: Any, drawing: InputDrawing, values: Array, sizes: Array) -> None:
    """Draw the features in the order of `sizes`, which all methods share."""
    if "words" in drawing:
        names = [literal(word, 20) for word in drawing["words"]]
    else:
        names = [f"{literal(name, 16)} = {literal(value, 12)}" for name, value, _ in drawing["columns"]]
    top = np.argsort(-sizes[: len(names)], kind="stable")[:_HEAT_BARS][::-1]
    axes.barh(range(len(top)), values[top], color=_tints(values[top]))
    axes.set_yticks(range(len(top)), [names[place] for place in top], fontsize=8)
    axes.axvline(0, color="black", linewidth=0.6)
    shown = f"\n{len(top)} largest of {len(names):,}" if len(top) < len(names) else ""
    axes.set_xlabel(f"log-odds that it adds{shown}", fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def violins_figure(sweep: MethodComparison, example: int | None) -> Figure:
    """Draw a row for each setting that was varied and a column for each metric, pooling over the other settings."""
    scores = sweep.by_setting(lambda part: part.scores)
    varied = [name for name in ("features", "evaluations", "sigma") if name in scores and scores[name].nunique() > 1]
    varied = varied or ["features"]
    scores = rows_of(scores, example)
    metrics = _metric_keys(sweep)
    methods = list(scores["method"].unique())
    figure = new_figure(2.7 * len(metrics), 2.7 * len(varied) + 0.5)
    panels = figure.subplots(len(varied), len(metrics), squeeze=False)
    for row, setting in zip(panels, varied, strict=True):
        for axes, metric in zip(row, metrics, strict=True):
            _draw_violins(axes, scores, setting, metric, methods)
    legend(figure, [Patch(color=_colour(index)) for index in range(len(methods))], methods)
    return figure


def _draw_violins(axes: Any, scores: pd.DataFrame, setting: str, metric: str, methods: list[str]) -> None:
    levels = list(scores[setting].dropna().unique())
    for position, level in enumerate(levels):
        groups = scores[scores[setting] == level].groupby("method", sort=False)[metric]
        width = 0.85 / len(groups)
        for place, (method, values) in enumerate(groups):
            centre = position + width * (place - (len(groups) - 1) / 2)
            violin(axes, values.to_numpy(), centre, width, _colour(methods.index(method)))
    labels = [literal(f"{level:g}" if isinstance(level, float) else level) for level in levels]
    axes.set_xticks(range(len(levels)), labels, fontsize=8)
    axes.set_xlabel(setting, fontsize=9)
    axes.set_title(metric.replace("_", " "), fontsize=10)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)


def importance_figure(sizes: pd.Series, cells: pd.DataFrame, units: str) -> Figure:
    """Draw bars of the largest features, and for a table a beeswarm. `cells` is `Attributions.long`."""
    top = sizes.sort_values(ascending=False, kind="stable")[:_IMPORTANCE_BARS]
    height = 1.4 + 0.3 * len(top)
    if cells["text"].any() and cells["example"].nunique() > 1:
        figure = new_figure(9.5, height)
        bars, swarm = figure.subplots(1, 2, sharey=True, width_ratios=[2, 3])
        _draw_swarm(figure, swarm, top.index, cells)
    else:
        figure = new_figure(6, height)
        bars = figure.subplots()
    bars.bar_label(bars.barh(range(len(top)), top, color=COLOURS[0]), fmt="%.3g", padding=3, fontsize=8)
    bars.set_yticks(range(len(top)), [literal(name) for name in top.index], fontsize=9)
    bars.set(ylim=(len(top) - 0.5, -0.5), xmargin=0.2)
    bars.set_xlabel("mean size", fontsize=9)
    bars.spines[["top", "right"]].set_visible(False)
    shown = f" (the {len(top)} largest of {len(sizes):,} features)" if len(top) < len(sizes) else ""
    figure.suptitle(literal(sizes.name or units, 80) + shown, fontsize=10)
    return figure


def _draw_swarm(figure: Figure, axes: Any, names: Sequence[str], cells: pd.DataFrame) -> None:
    colours = colormaps["viridis"].with_extremes(bad=GREY)
    style = {"cmap": colours, "vmin": 0, "vmax": 1, "plotnonfinite": True, "linewidths": 0}
    width = float(np.ptp(cells["value"]))
    for row, name in enumerate(names):
        values, numbers = cells.loc[cells["name"] == name, ["value", "number"]].to_numpy().T
        dots = axes.scatter(values, row + 0.4 * offsets(values, width), 14, shades(numbers), **style)
    axes.axvline(0, color="black", linewidth=0.6, zorder=0)
    axes.set_xlabel("attribution, with a dot for each example", fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    key = figure.colorbar(dots, ax=axes, aspect=40, label="the feature's value (grey: no number)")
    key.set_ticks([0, 1], labels=["low", "high"])
