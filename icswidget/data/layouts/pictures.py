"""Model-ready pictures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from PIL import Image

from icswidget.data.colours import Normalisation, as_picture
from icswidget.data.fill import Fill
from icswidget.data.layouts.base import Field, Split
from icswidget.data.masking import Features, Grid, Superpixels
from icswidget.data.pictures import channels_first
from icswidget.data.preprocessor import Use
from icswidget.data.previews import Shown, encode_picture
from icswidget.support.statistics import Array


@dataclass(frozen=True, eq=False)
class Picture(Field):
    undo: Normalisation | None = None  # what `preprocess` did to its colours, if that is known

    name = "picture"
    splitting_advice = "revel.Grid(n) or revel.Superpixels()"
    feature_choices: ClassVar = [*map(Grid, (2, 3, 4, 5, 6, 8, 10, 12, 16)), *map(Superpixels, (12, 25, 50, 100))]

    @classmethod
    def suits(cls, x: torch.Tensor, use: Use | None) -> bool:
        if x.ndim not in (2, 3):
            return False
        few_channels = x.ndim == 3 and min(x.shape[0], x.shape[2]) <= 4
        return few_channels or (x.shape[-1] == x.shape[-2] and x.ndim == 2) or bool(use and use.step == "planes")

    @classmethod
    def of(cls, x: torch.Tensor, use: Use | None) -> Self | None:
        if x.ndim not in (2, 3):
            return None
        first = x.ndim == 3 and channels_first(tuple(x.shape))
        if x.ndim == 3 and use and use.step == "planes" and (len(x) == use.channels) != (x.shape[2] == use.channels):
            first = len(x) == use.channels
        return cls(x, (1, 2) if first else (0, 1))

    @property
    def picture(self) -> Image.Image:
        return as_picture(self.arranged(self.values), self.undo)

    def preview(self) -> Shown:
        return encode_picture(self.picture)

    def default_features(self, divisions: int) -> Features:
        return Grid(min(divisions, *self.sides))

    def split(self, features: Features, fill: Fill) -> Split | None:
        if not isinstance(features, Grid | Superpixels):
            return None
        picture, values = self.picture, self.filled(fill)
        segments = self.blocks(features) if isinstance(features, Grid) else _superpixels(picture, features.n)
        shown = encode_picture(picture)
        cover = encode_picture(as_picture(self.arranged(values), self.undo, like=self.arranged(self.values)))
        return Split(
            self.over_channels(segments), values, {"picture": shown, "fill": cover, "segments": shrunk(segments, shown)}
        )

    def laid_on(self, found: torch.Tensor) -> torch.Tensor:
        """A transformer's tokens become the grid of their patches. Class tokens lie nowhere, so all share theirs."""
        height, width = self.sides
        for extra in range(min(9, len(found) - 1)) if found.ndim == 1 and self.values.ndim == 3 else ():
            patches = len(found) - extra
            rows = max(1, round(math.sqrt(patches * height / width)))
            if patches % rows == 0 and abs(patches // rows - rows * width / height) < 0.6:
                return (found[extra:] + found[:extra].sum() / patches).reshape(rows, -1)
        return found

    def shown_map(self, found: Array) -> Array | None:
        return found if found.ndim == 2 else None


def shrunk(segments: Array, shown: Shown) -> Array:
    """The feature of each pixel of a preview."""
    small = Image.fromarray(segments.astype(np.int32)).resize(
        (shown["width"], shown["height"]), Image.Resampling.NEAREST
    )
    return np.asarray(small).astype(np.uint16)


def _superpixels(picture: Image.Image, n: int) -> Array:
    from skimage.segmentation import slic

    labels = slic(np.asarray(picture), n_segments=n, compactness=20, sigma=1, start_label=0)
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)


def pixel_box(edges: Sequence[float], width: int, height: int) -> tuple[int, int, int, int]:
    sides = (width, height) * 2
    left, top, right, bottom = (round(min(1.0, max(0.0, edge)) * side) for edge, side in zip(edges, sides, strict=True))
    if right - left < 2 or bottom - top < 2:
        raise ValueError("A box is under 2 pixels wide or high. Draw a larger one.")
    return left, top, right, bottom
