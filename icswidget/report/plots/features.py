"""An example's features, tinted by their importance."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from icswidget.data.masking import Drawing, InputDrawing, drawings_of
from icswidget.data.previews import decode_picture
from icswidget.report.plots.figure import COLOURS, Figure, literal
from icswidget.support.statistics import Array

_BARS = 12
_KEY = "blue raises the probability;\norange lowers it"


def draw_heat(figure: Figure, place: Any, title: str, drawing: Drawing, values: Array) -> None:
    """A panel for each input, one below the other. `values` are changes in log-odds, and all panels share one scale."""
    inputs, first, largest = drawings_of(drawing), 0, np.abs(values).max() or 1
    for one, cell in zip(inputs, place.subgridspec(len(inputs), 1), strict=True):
        axes, count = figure.add_subplot(cell), one.get("count", len(values))
        axes.set_title(literal(f"{title}: {one['name']}" if inputs[1:] else title), fontsize=10)
        own, first = values[first : first + count], first + count
        if "picture" in one or "signal" in one:
            (_regions if "picture" in one else _windows)(axes, one, own / largest)
        else:
            _bars(axes, one, own)
            if inputs[1:]:
                axes.set_xlim(-1.05 * largest, 1.05 * largest)


def _colours(values: Array) -> Array:
    return np.where(values[..., None] > 0, to_rgb(COLOURS[0]), to_rgb(COLOURS[1]))


def _regions(axes: Any, drawing: InputDrawing, values: Array) -> None:
    """Of a volume, the middle slice on show in each layer of blocks."""
    picture, segments = drawing["picture"], drawing["segments"]
    tiles = [(picture["image"], values[segments], "")]
    if "layers" in drawing:
        slices, layers = picture["slices"], np.array(drawing["layers"])
        by_layer = values.reshape(layers.max() + 1, -1)
        middles = [int(np.median(np.flatnonzero(layers == layer))) for layer in np.unique(layers)]
        tiles = [
            (slices["images"][i], by_layer[layers[i]][segments], f"{slices['unit']} {slices['at'][i]}") for i in middles
        ]
    (height, width), across = segments.shape, int(np.ceil(len(tiles) ** 0.5))
    for index, (image, field, label) in enumerate(tiles):
        left, top = 1.04 * width * (index % across), 1.04 * height * (index // across)
        box = {"extent": (left, left + width, top + height, top)}
        axes.imshow(np.asarray(decode_picture({"image": image})).mean(2), cmap="gray", vmin=-80, vmax=255, **box)
        axes.imshow(_colours(field), alpha=0.8 * np.abs(field), **box)
        if label:
            axes.text(left, top, label, fontsize=7, va="top", bbox={"facecolor": "white", "pad": 1, "linewidth": 0})
    down = -(-len(tiles) // across)
    axes.set(xticks=[], yticks=[], xlim=(0, width * (1.04 * across - 0.04)), ylim=(height * (1.04 * down - 0.04), 0))
    axes.set_frame_on(len(tiles) == 1)
    axes.set_xlabel(_KEY, fontsize=8)


def _windows(axes: Any, drawing: InputDrawing, values: Array) -> None:
    trace, edges = drawing["signal"]["trace"], drawing["windows"]
    if "image" in trace:
        shades = np.asarray(decode_picture({"image": trace["image"]})).mean(2)
        axes.imshow(shades, cmap="gray", vmin=-80, vmax=255, aspect="auto", extent=(0, trace["length"], 0, 1))
    for lane, line in enumerate(map(np.array, trace["lines"])):
        time = (np.arange(len(line)) + 0.5) * trace["length"] / len(line)
        axes.plot(time, 0.9 * (line - line.min()) / (np.ptp(line) or 1) - lane, color="black", linewidth=0.8)
    for start, stop, value, colour in zip(edges, edges[1:], values, _colours(values), strict=False):
        axes.axvspan(start, stop, color=colour, alpha=0.7 * abs(value), linewidth=0)
    axes.set(xlim=(0, trace["length"]), yticks=[])
    axes.set_box_aspect(min(1, 0.3 + 0.2 * (len(trace["lines"]) or 4)))
    axes.tick_params(labelsize=8)
    axes.set_xlabel(f"time, in points\n{_KEY}", fontsize=8)


def _bars(axes: Any, drawing: InputDrawing, values: Array) -> None:
    names = drawing.get("words") or [f"{literal(n, 16)} = {literal(v, 12)}" for n, v, _ in drawing["columns"]]
    top = np.argsort(-np.abs(values[: len(names)]), kind="stable")[:_BARS][::-1]
    axes.barh(range(len(top)), values[top], color=_colours(values[top]))
    axes.set_yticks(
        range(len(top)), [literal(names[i], 20) if "words" in drawing else names[i] for i in top], fontsize=8
    )
    axes.axvline(0, color="black", linewidth=0.6)
    shown = f"\n{len(top)} largest of {len(names):,}" if len(top) < len(names) else ""
    axes.set_xlabel(f"log-odds that it adds{shown}", fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)
