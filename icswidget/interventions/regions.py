"""Regions: the parts of each item that are to be replaced."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from PIL import Image

from icswidget.data.layouts.pictures import PictureLayout, VolumeLayout, pixel_box
from icswidget.data.layouts.signals import Signal
from icswidget.data.modalities.text import UNSPACED, Span
from icswidget.support.statistics import Array

# From the text before some dropped characters, those characters, and the text after them, to the two that are left.
Spacing = Callable[[str, str, str], tuple[str, str]]
PICTURED = Image.Image | PictureLayout | VolumeLayout

_LETTER = rf"[^\W{UNSPACED}]"
_NOT = r"n['\u2019]t\b"  # it ends a word, and what it leaves of "can't" is not the word "can"


class TextMask(NamedTuple):
    """Some stretches of a text, in order, and how to close the gap that one leaves if it is dropped."""

    spans: Sequence[Span]
    spacing: Spacing | None = None  # with None, all else stays as it is


# An array is true in the region. It has the shape of an input's positions, or of one slice of them.
Mask = Array | TextMask


class Regions(ABC):
    """A region of each item of a dataset."""

    as_seen: ClassVar[bool] = False  # it lies on the item after `preprocess` has resized and cropped that

    @abstractmethod
    def mask(self, index: int, key: Any, part: Any) -> Mask | None:
        """The region in `part`, which is the input `key` of the item at this position. None if it has none."""


class PictureRegions(Regions):
    """A region of every picture, and the same one of each slice of a volume or a video."""

    def mask(self, index: int, key: Any, part: Any) -> Array | None:
        if isinstance(part, Image.Image):
            return self.pixels(index, part.height, part.width)
        if isinstance(part, PictureLayout | VolumeLayout):
            return self.pixels(index, *part.sides[-2:])
        return None

    @abstractmethod
    def pixels(self, index: int, height: int, width: int) -> Array | None: ...


@dataclass(frozen=True)
class Margin(PictureRegions):
    """What lies along the edges of a picture."""

    share: float  # of each side

    as_seen = True

    def depths(self, height: int, width: int) -> tuple[int, int]:
        """How many pixels it reaches in from the top and the bottom, and from the sides."""
        return max(1, round(self.share * height)), max(1, round(self.share * width))

    def pixels(self, index: int, height: int, width: int) -> Array:
        down, across = self.depths(height, width)
        mask = np.ones((height, width), dtype=bool)
        mask[down:-down, across:-across] = False
        return mask


@dataclass(frozen=True, eq=False)
class Areas(PictureRegions):
    """A box in pixels or a mask, of the picture as it was given."""

    where: Any
    listed: bool = False  # `where` has one, or None, for each item

    def pixels(self, index: int, height: int, width: int) -> Array | None:
        where = self.where[index] if self.listed else self.where
        return None if where is None else _area(np.asarray(where), height, width)


@dataclass(frozen=True, eq=False)
class RelativeBox(PictureRegions):
    """A box whose left, top, right and bottom edges run from 0 to 1."""

    edges: Sequence[float]

    as_seen = True

    def pixels(self, index: int, height: int, width: int) -> Array:
        return _area(np.array(pixel_box(self.edges, width, height)), height, width)


def _area(where: Array, height: int, width: int) -> Array:
    """A box or a mask of the user's, as a boolean mask."""
    shape = (height, width)
    size = f"{width} x {height} pixels"
    if where.shape == (4,):
        left, top, right, bottom = np.maximum(where, 0).round().astype(int)
        mask = np.zeros(shape, dtype=bool)
        mask[top:bottom, left:right] = True
        in_shares = where.max() <= 1 and (where % 1).any()
        if in_shares or not mask.any():
            raise ValueError(f"the box {where.tolist()} is not (left, top, right, bottom) within its {size}.")
        return mask
    if where.shape != shape or len(np.unique(where[where != 0])) > 1:
        raise ValueError(f"it has {size}, and needs a box or a boolean mask of shape {shape}, not {where.shape}.")
    return where != 0


@dataclass(frozen=True, eq=False)
class GridCells(Regions):
    """For each item, some cells of a grid that is stretched over one of its inputs."""

    key: str
    cells: Sequence[Array]

    as_seen = True

    def mask(self, index: int, key: Any, part: Any) -> Array | None:
        return stretched(self.cells[index], part.sides) if key == self.key else None


def stretched(cells: Array, sides: Sequence[int]) -> Array:
    """The value of the cell that each of the input's positions lies in."""
    for axis, side in enumerate(sides):
        cells = cells.take(np.arange(side) * cells.shape[axis] // side, axis)
    return cells


@dataclass(frozen=True)
class TimeSpan(Regions):
    """A stretch of every signal, from `start` up to but not including `stop`."""

    start: float
    stop: float
    rate: float = 1.0  # samples in a unit of time

    def mask(self, index: int, key: Any, part: Any) -> Array | None:
        if not isinstance(part, Signal):
            return None
        time = np.arange(part.sides[0]) / self.rate
        inside = (time >= self.start) & (time < self.stop)
        if inside.all() or not inside.any():
            raise ValueError(f"it runs from 0 to {time[-1]:g}, and the stretch must be a part of that.")
        return inside


class WordMatches(Regions):
    """Wherever a text has one of some words or phrases, whole and in either case. The longest wins."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = sorted(words, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_whole_word, self._words)), re.IGNORECASE)

    def mask(self, index: int, key: Any, part: Any) -> TextMask | None:
        if not isinstance(part, str):
            return None
        return TextMask([match.span() for match in self._pattern.finditer(part)], _one_space_less)

    def word_at(self, text: str, start: int) -> str:
        """Which of the words the span that starts here is a match of."""
        match = self._pattern.match(text, start)
        assert match is not None and match.lastindex is not None
        return self._words[match.lastindex - 1]


def _whole_word(word: str) -> str:
    pattern = f"({re.escape(word)})"
    if re.match(_LETTER, word) and not re.match(_NOT, word):
        pattern = f"(?<!{_LETTER}){pattern}"
    if re.match(_LETTER, word[-1]):
        pattern += f"(?!{_LETTER}|{_NOT[1:]})"
    return pattern


def _one_space_less(before: str, dropped: str, after: str) -> tuple[str, str]:
    """A dropped word takes one of its spaces along."""
    if before:
        return before.removesuffix(" "), after
    return before, after.removeprefix(" ")


@dataclass(frozen=True, eq=False)
class ColumnRegions:
    """Cells of the table that the items' rows make. All rows are replaced at once, so that they stay one table."""

    columns: Sequence[Any]
    chosen: Array | None = None  # (rows, columns): the cells that are replaced, if not all

    def masks(self, rows: int) -> dict[Any, Array]:
        """For each column that has a part in the regions, the rows in which it has."""
        chosen = np.ones((rows, len(self.columns)), dtype=bool) if self.chosen is None else self.chosen
        return {name: mask for name, mask in zip(self.columns, chosen.T, strict=True) if mask.any()}
