"""Pictures, signals and volumes. A unit is a cell of the layer's grid, on the input as the model sees it."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from icswidget.data.identity import digest
from icswidget.data.layouts.base import GridLayout
from icswidget.data.layouts.pictures import PictureLayout
from icswidget.data.layouts.signals import Signal
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.modality import Modality
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import Sample
from icswidget.discovery.alignment import Centres, Frame, frame_of, reframed
from icswidget.discovery.dictionary import ComponentMap, unit_length
from icswidget.discovery.segmenters.base import Patch, Segmenter, Units
from icswidget.interventions.imputers.covering import CoveringFill, PictureFill
from icswidget.interventions.imputers.given import DonorFill
from icswidget.interventions.imputers.mean import MeanFill
from icswidget.interventions.intervention import seen_modality
from icswidget.interventions.regions import GridCells
from icswidget.interventions.replacing import Replace
from icswidget.support.cache import Cache
from icswidget.support.statistics import Array

_KEPT_BYTES = 64 * 2**20  # of preprocessed examples, each of which is covered many times
_OUTSIZED = 2.0  # times the median token's length, past which a token holds notes about the whole picture
_SMOOTHING = 0.7  # in patches: enough to join neighbours, and too little to move an edge
_ALIKE = 0.05  # the spread between examples, as a share of that within one
_SAME_INPUT = 0.95  # the correlation above which two models' inputs differ only in their scale


def grid_on(layout: GridLayout, positions: Sequence[int]) -> tuple[int, ...] | None:
    """The grid that a layer's positions make over this input, if they make one."""
    grid = tuple(layout.laid_on(torch.zeros(tuple(positions), device="cpu")).shape) if positions else ()
    if isinstance(layout, Signal):  # a convolution of planes keeps an axis for the channels
        grid = tuple(size for size in grid if size > 1)
    fits = len(grid) == len(layout.sides) and math.prod(grid) > 1
    return grid if fits and all(count <= side for count, side in zip(grid, layout.sides, strict=True)) else None


@dataclass(eq=False)
class GridSegmenter(Segmenter):
    centres: Centres | None = None  # of the layer's cells, if it keeps the input's axes
    fill: PictureFill = "mirror"
    is_second: bool = False  # it covers with the fill that checks `fill`
    _samples: Cache[Sample] = field(default_factory=lambda: Cache(_KEPT_BYTES))
    _grids: dict[Hashable, tuple[tuple[int, ...], tuple[int, ...]]] = field(default_factory=dict)
    _frames: dict[tuple[int, int], Frame | None] = field(default_factory=dict)  # by the size of a raw picture

    unit = "cell"

    @property
    def edited_modality(self) -> Modality:
        return seen_modality(self.dataset.modality)

    def _item(self, index: int) -> Sample:
        sample = self._samples.get(index)
        if sample is None:
            sample = self.preprocessor.sample(self.dataset, index)
            self._samples.put(index, sample, sum(value.nbytes for value in sample.values()))
        return sample

    def _layout(self, index: int) -> GridLayout:
        layout = self.dataset.modality.layouts(self._item(index), self.preprocessor)[self.key]
        assert isinstance(layout, GridLayout)
        return layout

    def _values(self, index: int) -> Array:
        layout = self._layout(index)
        values = layout.arranged(layout.values)
        return values.to("cpu", torch.promote_types(values.dtype, torch.float32), copy=True).numpy()

    def units(self, index: int, activation: Array, alike: Hashable) -> Units:
        if alike not in self._grids:
            layout = self._layout(index)
            grid = grid_on(layout, activation.shape[:-1])
            if grid is None:
                raise ValueError(
                    f"The layer's positions, {activation.shape[:-1]}, make no grid over "
                    f"{self.dataset.describe(index)}. Remove that item, or choose an earlier layer."
                )
            self._grids[alike] = grid, layout.sides
        grid, sides = self._grids[alike]
        rows = activation.reshape(-1, activation.shape[-1])
        values = rows[len(rows) - math.prod(grid) :].reshape(*grid, -1)  # class tokens come first, and lie nowhere
        if activation.ndim < values.ndim:
            return Units(_without_speckles(values), sides)
        if self.centres and activation.ndim == values.ndim:
            values = self.centres.aligned(values, sides)
        return Units(values, sides)

    def _cells(self, patches: Sequence[Patch]) -> GridCells:
        return GridCells(self.key, [patch.units for patch in patches])

    def covering(self, patches: Sequence[Patch]) -> Replace:
        mean = MeanFill(counts_padding=True, sum_type=None)
        return Replace(self._cells(patches), CoveringFill(self.fill, self.is_second, mean))

    def filling(self, fill: PictureFill) -> Self:
        return self if fill == self.fill else replace(self, fill=fill)

    def second_way(self) -> Self | None:
        return replace(self, is_second=True) if self._holds_pictures else None

    @cached_property
    def _holds_pictures(self) -> bool:
        return isinstance(self._layout(0), PictureLayout)

    def _key(self, patch: Patch, onto: Self | None) -> bytes:
        key = super()._key(patch, onto)
        return digest([key, self.fill, self.is_second]) if onto is None else key

    def pasting(self, patches: Sequence[Patch], onto: Self) -> Replace:
        return Replace(onto._cells(patches), DonorFill(lambda i, key: self._item(patches[i].example)[self.key]))

    def takes(self, index: int, onto: Self, partner: int) -> bool:
        return self._item(index)[self.key].shape == onto._item(partner)[onto.key].shape

    def counterpart(self, preprocessor: Preprocessor) -> Self:
        layouts = self.dataset.modality.layouts(preprocessor.sample(self.dataset, 0), preprocessor)
        keys = [key for key, layout in layouts.items() if isinstance(layout, GridLayout)]
        if not keys:
            raise ValueError("this model does not get the examples as pictures, signals or volumes")
        return type(self)(self.dataset, preprocessor, self.key if self.key in keys else keys[0], fill=self.fill)

    def _frame(self, size: tuple[int, int]) -> Frame | None:
        if size not in self._frames:
            self._frames[size] = frame_of(self.preprocessor, self.key, size)
        return self._frames[size]

    def carried(self, regions: ComponentMap, index: int, to: Self) -> ComponentMap:
        if self.preprocessor.preprocess is to.preprocessor.preprocess:
            return regions
        if self.dataset.modality is PICTURES:
            size = self.dataset.load(index).size
            old = self._frame(size)
            new = to._frame(size) if old else None
            if old and new:
                return replace(regions, labels=reframed(regions.labels, old, new), sides=new.sides)
        ours = self._values(index).mean(0)
        theirs = to._values(index).mean(0)
        # Plain inputs have a correlation of NaN, which counts as the same.
        if ours.shape == theirs.shape and not np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] < _SAME_INPUT:
            return regions
        raise ValueError("the two models' preprocessing differs in more than resizing, cropping and scaling")

    def release(self) -> None:
        self._samples = Cache(0)

    def elsewhere(self, units: Array, rng: np.random.Generator) -> Array:
        """The same shape, moved to where it overlaps itself least. What leaves at one edge enters at the other."""
        axes = tuple(range(units.ndim))
        overlap = np.fft.ifftn(np.abs(np.fft.fftn(units)) ** 2).real.round()
        return np.roll(units, rng.choice(np.argwhere(overlap == overlap.min())), axes)

    def all_alike(self, indices: Sequence[int]) -> bool:
        values = [self._values(index) for index in indices]
        if len({example.shape for example in values}) > 1:
            return False
        stack = np.stack(values).reshape(len(values), len(values[0]), -1)
        return bool(stack.var(0).mean() < _ALIKE**2 * stack.var(2).mean())


def _without_speckles(patches: Array) -> Array:
    """A vision transformer keeps notes about the whole picture in a few very long tokens, wherever it finds room.

    They would make a concept of scattered dots, so each patch is averaged with its neighbours, leaving those out.
    """
    from scipy.ndimage import gaussian_filter

    lengths = np.linalg.norm(patches, axis=-1, keepdims=True)
    ordinary = unit_length(patches) * (lengths <= _OUTSIZED * np.median(lengths))
    return gaussian_filter(ordinary, _SMOOTHING, axes=range(patches.ndim - 1))
