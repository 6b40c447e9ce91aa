"""Ways to split an example into features, and an example whose features can be switched off."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from numbers import Real
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from icswidget.data.display import Shown, cell, column_label
from icswidget.data.samples import Inputs
from icswidget.support import limits
from icswidget.support.checks import integer
from icswidget.support.statistics import Array


class FeatureScheme:
    """A way to split an example into the features that LIME and SHAP remove."""


@dataclass(frozen=True, repr=False)
class Grid(FeatureScheme):
    """Splits an example into a regular grid of features, for LIME and SHAP to remove. Pass it as `features`.

    The features are parts of the input as the model sees it, and are numbered row by row and slice by slice.

    Args:
        n: The number of parts along each axis. That gives n x n rectangles of a picture, n windows of a signal, or n x
            n x n blocks of a volume or a video.

    Example:
        >>> ics.revel.evaluate(model, "photos/zebra/01.jpg", features=ics.revel.Grid(3), preprocess=processor)
    """

    n: int

    def __post_init__(self) -> None:
        integer("Grid's n", self.n, 1, limits.FEATURES)

    def __repr__(self) -> str:
        return f"Grid({self.n})"


@dataclass(frozen=True, repr=False)
class Superpixels(FeatureScheme):
    """Splits a picture into regions of like colour, for LIME and SHAP to remove. Pass it as `features`.

    This is the default for pictures. The regions are found by the SLIC algorithm, and they follow the picture's edges.
    They lie in different places in each picture, so `importance` over several examples is given on a common grid.

    Args:
        n: About how many regions to make. From 16 on, a picture gets 12 at the least. By default, a picture of under
            24 pixels a side gets a `Grid` instead.

    Example:
        >>> ics.revel.evaluate(model, "photos/zebra/01.jpg", features=ics.revel.Superpixels(9), preprocess=processor)
    """

    n: int = 25

    def __post_init__(self) -> None:
        integer("Superpixels' n", self.n, 1, limits.FEATURES)

    def __repr__(self) -> str:
        return f"Superpixels({self.n})"


def grid_side(superpixels: int) -> int:
    """Give the side of the grid that has about as many cells."""
    return round(math.sqrt(superpixels))


def same_everywhere(features: FeatureScheme) -> FeatureScheme:
    """Give features like these that lie in the same places in every example."""
    return Grid(grid_side(features.n)) if isinstance(features, Superpixels) else features


@dataclass(frozen=True)
class Columns(FeatureScheme):
    """Makes each column of a table, or each value of a tensor, a feature for LIME and SHAP. Pass it as `features`.

    Example:
        >>> ics.revel.evaluate(table_model, rows[:2], features=ics.revel.Columns(), background=rows)
    """


@dataclass(frozen=True)
class Words(FeatureScheme):
    """Makes each word of a text a feature for LIME and SHAP. Pass it as `features`.

    A word is what stands between spaces, with its punctuation. In a tokenizer's output, each token that is not a
    special one is a feature.

    In Chinese, Japanese, Thai, Lao, Khmer and Burmese, each character with its vowels and marks is a feature.

    Example:
        >>> ics.revel.evaluate(text_model, ics.Texts(["A warm, funny film."]), features=ics.revel.Words())
    """


class InputDrawing(TypedDict):
    """The features of one input: regions of a picture or a volume, windows of a signal, words, or columns."""

    name: NotRequired[str]  # the name and the number of features are there if the model has several inputs
    count: NotRequired[int]
    picture: NotRequired[Shown]
    signal: NotRequired[Shown]
    fill: NotRequired[Shown]  # the picture or the signal with every feature removed
    segments: NotRequired[np.ndarray]  # the feature of each pixel; in a volume, of the first layer of blocks
    layers: NotRequired[list[int]]  # the layer of blocks that each slice on show lies in
    windows: NotRequired[list[int]]  # where each starts, and where the last ends
    words: NotRequired[list[str]]
    columns: NotRequired[list[tuple[str, str, str]]]  # name, value and fill
    numbers: NotRequired[np.ndarray]  # the columns' exact values, with NaN for one that is no number


class Drawing(InputDrawing):
    inputs: NotRequired[list[InputDrawing]]  # in place of all else. Their features are numbered in this order.
    at_fill: NotRequired[list[int]]  # the features that equal their fill, if there are any


@dataclass(frozen=True)
class Masked:
    """An example whose features can be switched off."""

    kind: str  # what the features are part of, such as a "picture", a "text" or a "table"
    count: int
    # From masks (m, count), true where a feature stays. With several fills, it also takes each mask's row of `same`.
    render: Callable[..., Inputs]
    drawing: Drawing
    notes: tuple[str, ...] = ()
    other_fill: str | None = None  # what to try if the model fails on a masked example
    same: Array | None = None  # (fills, count): where a feature equals its fill, if that is known
    retyped: tuple[str, ...] = ()  # names the columns and inputs whose own type cannot hold their fill
    withheld: Mapping[int, Any] = field(default_factory=dict)  # by feature, the values that the model never gets

    @property
    def fills(self) -> int:
        """How many there are to average over."""
        return 1 if self.same is None else len(self.same)

    @property
    def at_fill(self) -> list[int]:
        """The features whose removal changes nothing."""
        return [] if self.same is None else np.flatnonzero(self.same.all(0)).tolist()


def joined(parts: Mapping[str, Masked], merge: Callable[[dict[str, Any]], Inputs]) -> Masked:
    """The features of several inputs, one after another. `merge` makes a batch of what each input's masks give."""
    counts = [part.count for part in parts.values()]
    ends = np.cumsum(counts)
    fills = max(part.fills for part in parts.values())

    def render(masks: Array, *rows: Array) -> Inputs:
        batches = {}
        for (name, part), share in zip(parts.items(), np.split(masks, ends[:-1], axis=1), strict=True):
            batches[name] = part.render(share, *rows) if part.fills > 1 else part.render(share)
        return merge(batches)

    drawings: list[InputDrawing] = []
    same = []
    withheld = {}
    for (name, part), start in zip(parts.items(), ends - counts, strict=True):
        drawings += part.drawing.get("inputs") or [_named(name, part)]
        same.append(np.broadcast_to(False if part.same is None else part.same, (fills, part.count)))
        withheld.update({int(start) + place: value for place, value in part.withheld.items()})
    kinds = {part.kind for part in parts.values()}
    return Masked(
        kind=kinds.pop() if len(kinds) == 1 else "several inputs",
        count=sum(counts),
        render=render,
        drawing={"inputs": drawings},
        notes=tuple(note for part in parts.values() for note in part.notes),
        other_fill=f'a dict with one for each of {list(parts)}; or modality={{name: "fixed"}} keeps an input as it is',
        same=np.concatenate(same, axis=1),
        retyped=tuple(column for part in parts.values() for column in part.retyped),
        withheld=withheld,
    )


def _named(name: str, part: Masked) -> InputDrawing:
    drawing = cast(InputDrawing, {**part.drawing, "name": name, "count": part.count})
    if "columns" in drawing:
        drawing["columns"] = [(column_label(name, label), value, fill) for label, value, fill in drawing["columns"]]
    return drawing


def drawings_of(drawing: Drawing) -> list[InputDrawing]:
    return drawing.get("inputs") or [drawing]


def draw_columns(names: Iterable[Any], values: Sequence[Any], fills: Iterable[Any] | None) -> Drawing:
    """The drawing of a row. `fills` is None where the background's rows take turns."""
    fills = repeat("background") if fills is None else fills
    columns = [(str(name), cell(value), cell(fill)) for name, value, fill in zip(names, values, fills, strict=False)]
    exact = [float(value) if isinstance(value, Real | np.bool_) else np.nan for value in values[: len(columns)]]
    return {"columns": columns, "numbers": np.array(exact)}
