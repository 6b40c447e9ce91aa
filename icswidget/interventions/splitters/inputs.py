"""Splitting one model-ready input, by its layout. An input with no splitter here is split into its values."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from PIL import Image

from icswidget.data.display import Shown, as_picture, encode_picture, neutral_level
from icswidget.data.layouts.base import GridLayout, Layout
from icswidget.data.layouts.pictures import PictureLayout, VolumeLayout
from icswidget.data.layouts.rows import RowLayout, TokenLayout
from icswidget.data.layouts.signals import Signal
from icswidget.data.modalities.text import token_ids
from icswidget.interventions.features import Columns, Drawing, FeatureScheme, Grid, Superpixels, Words, draw_columns
from icswidget.interventions.fill import Fill, Level
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.imputers.given import ConstantFill
from icswidget.interventions.regions import stretched
from icswidget.interventions.replacing import replace_values
from icswidget.support import limits
from icswidget.support.statistics import Array

Extent = Callable[[], tuple[float, float]]  # finds an input's lowest and highest value in all the examples

_WINDOWS = 16  # of a signal, by default
_FEWER_WINDOWS = 8  # for a model that is so costly that a picture would get at most `_COARSE` parts along a side
_COARSE = 3
_SMALLEST_SEGMENTED = 24  # pixels along a side; in a smaller picture, a grid's cells are hardly more than pixels
_USUAL_SUPERPIXELS = 16  # the fewest that are asked for by default,
_FEWEST_SUPERPIXELS = 12  # and the fewest that a picture then gets


class InputSplit(NamedTuple):
    """An input in features."""

    segments: torch.Tensor  # broadcasts against the input, and holds each value's feature, or -1 for none
    fill: torch.Tensor  # the input with every feature removed
    drawing: Drawing
    imputer: Imputer | None = None  # that made `fill`, if the user named one


class InputSplitter(ABC):
    """Splits one input into features."""

    advice: ClassVar[str]  # the kinds of features that it takes, as a message names them
    choices: ClassVar[Sequence[FeatureScheme]] = ()  # what the widget offers

    @abstractmethod
    def default_features(self, divisions: int) -> FeatureScheme:
        """The features to use unasked. The model's cost allows `divisions` parts along each side of a picture."""

    @abstractmethod
    def default_fill(self, fill: Fill, extent: Extent) -> str | float:
        """A fill that owes nothing to the example, or what it shares with the example could never be removed."""

    @abstractmethod
    def split(self, features: FeatureScheme, fill: Fill) -> InputSplit | None:
        """The input in these features, or None if they do not suit it."""


@dataclass(frozen=True)
class RowSplitter(InputSplitter):
    """Each value is a feature."""

    row: RowLayout

    advice = "revel.Columns()"

    def default_features(self, divisions: int) -> FeatureScheme:
        return Columns()

    def default_fill(self, fill: Fill, extent: Extent) -> str | float:
        return fill.default_for_columns

    def split(self, features: FeatureScheme, fill: Fill) -> InputSplit | None:
        if not isinstance(features, Columns):
            return None
        x = self.row.values
        imputer = fill.imputer_for(self.row)
        if imputer:
            values = replace_values(self.row, np.ones(x.shape, dtype=bool), imputer)
        else:
            values = fill.as_values(x, self.row.codes)
        names = self.row.labels
        if not fill.key and fill.preprocessor.columns:
            names = fill.preprocessor.columns
        drawing = draw_columns(names, x.flatten().tolist(), None if fill.averages else values.flatten().tolist())
        return InputSplit(torch.arange(x.numel(), device="cpu").reshape(x.shape), values, drawing, imputer)


@dataclass(frozen=True)
class TokenSplitter(InputSplitter):
    """Each token that is no special one is a feature."""

    tokens: TokenLayout

    advice = "revel.Words()"

    def default_features(self, divisions: int) -> FeatureScheme:
        return Words()

    def default_fill(self, fill: Fill, extent: Extent) -> str | float:
        return "mean"

    def split(self, features: FeatureScheme, fill: Fill) -> InputSplit | None:
        if not isinstance(features, Words):
            return None
        ordinary = self.tokens.ordinary
        if not ordinary.any():
            raise ValueError("An example holds only special tokens, so there is nothing to remove. Leave it out.")
        imputer = fill.imputer_for(self.tokens)
        if imputer or isinstance(fill.value, str):
            values = replace_values(self.tokens, ordinary.numpy(), imputer or ConstantFill(self._id_of(fill)))
        else:
            values = fill.as_values(self.tokens.values)
        words = list(itertools.compress(self.tokens.words, ordinary.tolist()))
        return InputSplit(torch.where(ordinary, ordinary.cumsum(0) - 1, -1), values, {"words": words}, imputer)

    def _id_of(self, fill: Fill) -> int:
        fill.require_one_for_words()
        if fill.is_named("mean"):
            ids = [] if self.tokens.blank is None else [self.tokens.blank]
        else:
            ids = token_ids(fill.value, self.tokens.tokenizer)
        if len(ids) != 1:
            raise ValueError(
                f"fill={fill.value!r} is not one token, so it cannot replace a token id. Give a token or its id, or "
                "pass the texts themselves, whose words can be dropped."
            )
        return ids[0]


LaidOut = TypeVar("LaidOut", bound=GridLayout)


@dataclass(frozen=True)
class _FieldSplitter(InputSplitter, Generic[LaidOut]):
    """A feature is some positions, with all their channels."""

    layout: LaidOut

    def default_fill(self, fill: Fill, extent: Extent) -> str | float:
        return neutral_level(*extent()) if fill.background is None else "mean"

    def split(self, features: FeatureScheme, fill: Fill) -> InputSplit | None:
        segments = self._segments(features)
        if segments is None:
            return None
        imputer = self._imputer(fill)
        if imputer:
            values = replace_values(self.layout, np.ones(self.layout.sides, dtype=bool), imputer)
        else:
            values = fill.as_values(self.layout.values).to(self.layout.values.dtype)
        return InputSplit(self.layout.over_channels(segments), values, self._drawing(segments, values), imputer)

    def _imputer(self, fill: Fill) -> Imputer | None:
        return fill.imputer_for(self.layout)

    def _segments(self, features: FeatureScheme) -> Array | None:
        """The feature of each position."""
        return _blocks(self.layout, features) if isinstance(features, Grid) else None

    @abstractmethod
    def _drawing(self, segments: Array, fill: torch.Tensor) -> Drawing: ...


class PictureSplitter(_FieldSplitter[PictureLayout]):
    advice = "revel.Grid(n) or revel.Superpixels()"
    choices = (*map(Grid, (2, 3, 4, 5, 6, 8, 10, 12, 16)), *map(Superpixels, (12, 16, 25, 36, 50, 64, 100)))

    def default_features(self, divisions: int) -> FeatureScheme:
        if min(self.layout.sides) < _SMALLEST_SEGMENTED:
            return Grid(min(divisions, *self.layout.sides))
        return Superpixels(max(_USUAL_SUPERPIXELS, divisions**2))

    def _segments(self, features: FeatureScheme) -> Array | None:
        if isinstance(features, Superpixels):
            return _superpixels(self.layout.picture, features.n)
        return super()._segments(features)

    def _drawing(self, segments: Array, fill: torch.Tensor) -> Drawing:
        layout = self.layout
        shown = layout.preview()
        cover = as_picture(layout.arranged(fill), layout.undo, like=layout.arranged(layout.values))
        return {"picture": shown, "fill": encode_picture(cover), "segments": _shrunk(segments, shown)}


class SignalSplitter(_FieldSplitter[Signal]):
    advice = "revel.Grid(n), for n windows"
    choices = tuple(map(Grid, (4, 6, 8, 12, 16, 24, 32, 48, 64)))

    def default_features(self, divisions: int) -> FeatureScheme:
        windows = _WINDOWS if divisions > _COARSE else _FEWER_WINDOWS
        return Grid(min(windows, *self.layout.sides))

    def default_fill(self, fill: Fill, extent: Extent) -> str | float:
        return Level(0) if fill.background is None else "mean"

    def _imputer(self, fill: Fill) -> Imputer | None:
        return ConstantFill(fill.value) if isinstance(fill.value, Level) else super()._imputer(fill)

    def _drawing(self, segments: Array, fill: torch.Tensor) -> Drawing:
        windows = np.searchsorted(segments, np.arange(segments.max() + 2)).tolist()
        return {"signal": self.layout.preview(), "fill": self.layout.shown(fill), "windows": windows}


class VolumeSplitter(_FieldSplitter[VolumeLayout]):
    advice = "revel.Grid(n), for n x n x n blocks"
    choices = tuple(map(Grid, (2, 3, 4, 5, 6, 8)))

    def default_features(self, divisions: int) -> FeatureScheme:
        return Grid(min(round(divisions ** (2 / 3)), *self.layout.sides))  # about as many blocks as a picture has

    def _drawing(self, segments: Array, fill: torch.Tensor) -> Drawing:
        shown = self.layout.preview()
        blocks_in_a_layer = segments[0].max() + 1
        return {
            "picture": shown,
            "fill": self.layout.shown(fill),
            "segments": _shrunk(segments[0], shown),
            "layers": (segments[self.layout.on_show, 0, 0] // blocks_in_a_layer).tolist(),
        }


INPUT_SPLITTERS: list[tuple[type[Layout], Callable[[Any], InputSplitter]]] = [
    (PictureLayout, PictureSplitter),
    (Signal, SignalSplitter),
    (VolumeLayout, VolumeSplitter),
    (TokenLayout, TokenSplitter),
    (RowLayout, RowSplitter),
]


def input_splitter(layout: Layout) -> InputSplitter:
    for kind, splitter in INPUT_SPLITTERS:
        if isinstance(layout, kind):
            return splitter(layout)
    return RowSplitter(RowLayout(layout.values))


def _blocks(layout: GridLayout, grid: Grid) -> Array:
    """The block of the grid that each position lies in."""
    sides = layout.sides
    if grid.n > min(sides):
        size = " x ".join(map(str, sides[::-1] if len(sides) == 2 else sides))
        if len(sides) == 1:
            size += "-point"
        raise ValueError(f"{grid} is finer than the {size} {layout.name}. Use Grid({min(sides)}) or less.")
    count = grid.n ** len(sides)
    if count > limits.FEATURES:
        raise ValueError(
            f"{grid} makes {count:,} features of a {layout.name}, over the limit of {limits.FEATURES:,}. "
            f"Use Grid({round(limits.FEATURES ** (1 / len(sides)))}) or less."
        )
    return stretched(np.arange(count).reshape([grid.n] * len(sides)), sides)


def _superpixels(picture: Image.Image, n: int) -> Array:
    from skimage.segmentation import slic

    fewest = min(_FEWEST_SUPERPIXELS, picture.width * picture.height) if n >= _USUAL_SUPERPIXELS else 1
    # SLIC joins up scattered pieces, so a busy picture can end with few. More seeds and rounder regions prevent that.
    for attempt in itertools.count():
        seeds = round(n * 1.25**attempt)
        compactness = 20 * 1.5 ** max(0, attempt - 1)
        labels = slic(np.asarray(picture), n_segments=seeds, compactness=compactness, sigma=1, start_label=0)
        distinct, numbered = np.unique(labels, return_inverse=True)
        if len(distinct) >= fewest:
            break
    return numbered.reshape(labels.shape)


def _shrunk(segments: Array, shown: Shown) -> Array:
    """The feature of each pixel of a preview."""
    size = (shown["width"], shown["height"])
    small = Image.fromarray(segments.astype(np.int32)).resize(size, Image.Resampling.NEAREST)
    return np.asarray(small).astype(np.uint16)
