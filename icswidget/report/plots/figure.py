"""What all figures share. None touches pyplot, so none changes its state or shows twice."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as _Figure

from icswidget.support.statistics import Array
from icswidget.support.wording import plural

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]  # Okabe and Ito's palette
MARKERS = "osD^vP"
GREY = "#B8BCC2"


class Figure(_Figure):
    """Shows in a notebook without pyplot's inline backend."""

    def _repr_png_(self) -> bytes:
        return as_png(self)


def as_png(figure: _Figure) -> bytes:
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # a name's glyphs may be missing from the font
        figure.savefig(stream, format="png", dpi=100, facecolor="white", metadata={"Software": None})
    return stream.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def given_axes(ax: Any, count: int) -> tuple[_Figure, list[Any]]:
    """The user's figure, and the `count` axes in `ax`."""
    panels = list(np.ravel(ax))
    if not all(isinstance(axes, Axes) for axes in panels):
        raise TypeError(f"ax must be a matplotlib axes, or several, not {ax!r}.")
    if len(panels) != count:
        raise ValueError(f"This plot has {plural(count, 'panel')}, and ax holds {len(panels)}. Give an axes for each.")
    return panels[0].figure.figure, panels


def literal(text: object, most: int = 32) -> str:
    """Cut to length, and never read as mathematics."""
    text = " ".join(str(text).split())
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """The labels are set afterwards, since matplotlib may drop one that starts with an underscore."""
    key = figure.legend(handles, ["."] * len(handles), loc="outside lower center", ncols=6, frameon=False)
    for text, label in zip(key.get_texts(), labels, strict=True):
        text.set_text(literal(label))


def violin(axes: Any, values: Array, position: float, width: float, colour: str) -> None:
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    if len(values) > 1 and np.ptp(values) > 1e-12:
        for body in axes.violinplot([values], [position], widths=width, showextrema=False)["bodies"]:
            body.set(facecolor=colour, edgecolor=colour, alpha=0.75)
    if len(values):
        axes.hlines(np.median(values), position - width / 4, position + width / 4, color="black", linewidth=1)
