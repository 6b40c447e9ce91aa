"""What all figures share. None touches pyplot, so none changes its state or shows twice."""

import io
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as _Figure
from matplotlib.legend import Legend

from icswidget.support.statistics import Array
from icswidget.support.wording import plural

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]  # Okabe and Ito's palette
MARKERS = "osD^vP"
GREY = "#B8BCC2"
_FLAT = 1e-12  # values that spread no more than this have no density to draw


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
    """Check that `ax` holds `count` axes, and give them with their figure."""
    panels = list(np.ravel(ax))
    if not all(isinstance(axes, Axes) for axes in panels):
        raise TypeError(f"ax must be a matplotlib axes, or several, not {ax!r}.")
    if len(panels) != count:
        raise ValueError(f"This plot has {plural(count, 'panel')}, and ax holds {len(panels)}. Give an axes for each.")
    return panels[0].figure.figure, panels


def literal(text: object, most: int = 32) -> str:
    """Cut a text to length, and keep matplotlib from reading it as mathematics."""
    text = " ".join(str(text).split())
    if len(text) > most:
        text = text[: most - 1] + "…"
    return text.replace("$", r"\$")


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    relabel(figure.legend(handles, ["."] * len(handles), loc="outside lower center", ncols=6, frameon=False), labels)


def relabel(key: Legend, labels: Iterable[str]) -> None:
    """Set a legend's labels once it is made, since matplotlib may drop one that starts with an underscore."""
    for text, label in zip(key.get_texts(), labels, strict=True):
        text.set_text(literal(label))


def violin(axes: Any, values: Array, position: float, width: float, colour: str) -> None:
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    if len(values) > 1 and np.ptp(values) > _FLAT:
        for body in axes.violinplot([values], [position], widths=width, showextrema=False)["bodies"]:
            body.set(facecolor=colour, edgecolor=colour, alpha=0.75)
    if len(values):
        axes.hlines(np.median(values), position - width / 4, position + width / 4, color="black", linewidth=1)
