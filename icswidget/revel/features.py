"""Ways to split an example into features."""

import re
from dataclasses import dataclass

import numpy as np
from PIL import Image

from icswidget.support import limits
from icswidget.support.checks import integer
from icswidget.support.statistics import Array

# Chinese and Japanese are written without spaces, so each of their characters stands alone.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+")


@dataclass(frozen=True)
class Grid:
    """n x n rectangles of the picture as the model sees it, numbered row by row."""

    n: int

    def __post_init__(self) -> None:
        integer("Grid's n", self.n, 1)
        if self.n**2 > limits.FEATURES:
            raise ValueError(
                f"{self} has {self.n**2:,} features, over the limit of {limits.FEATURES:,}. Use Grid(64) or less."
            )

    def _segments(self, picture: Image.Image) -> Array:
        width, height = picture.size
        if self.n > min(width, height):
            raise ValueError(
                f"{self} is finer than the {width} x {height} picture. Use Grid({min(width, height)}) or less."
            )
        return (np.arange(height) * self.n // height)[:, None] * self.n + np.arange(width) * self.n // width

    def __repr__(self) -> str:
        return f"Grid({self.n})"


@dataclass(frozen=True)
class Superpixels:
    """About n regions of like colour, found by SLIC."""

    n: int = 25

    def __post_init__(self) -> None:
        integer("Superpixels' n", self.n, 1, limits.FEATURES)

    def _segments(self, picture: Image.Image) -> Array:
        from skimage.segmentation import slic

        labels = slic(np.asarray(picture), n_segments=self.n, compactness=20, sigma=1, start_label=0)
        return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)

    def __repr__(self) -> str:
        return f"Superpixels({self.n})"


@dataclass(frozen=True)
class Words:
    """What stands between spaces, with its punctuation."""

    def _spans(self, text: str) -> list[tuple[int, int]]:
        return [match.span() for match in _WORD.finditer(text)]


@dataclass(frozen=True)
class Columns:
    """The columns of a table, or the values of a tensor."""


Features = Grid | Superpixels | Words | Columns
