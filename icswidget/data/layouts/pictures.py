"""Model-ready pictures, and the volumes and videos that are stacks of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
import torch
from PIL import Image

from icswidget.data.display import Normalisation, Shown, as_picture, encode_picture
from icswidget.data.layouts.base import GridLayout
from icswidget.data.pictures import channels_first
from icswidget.data.preprocessor import Use
from icswidget.support.statistics import Array

_MOST_CHANNELS = 4  # that a picture is taken to have unless the model shows otherwise
_MOST_CLASS_TOKENS = 8  # that a vision transformer puts before its patches
_ASPECT_SLACK = 0.6  # patches by which a grid's width may miss the picture's shape, as sides are rounded
_SLICES = 24  # the most that a preview holds
_SLICE_SIDE = 128  # pixels of each, at most
_MAP_SIDE = 32  # cells of a map over a slice, at most


@dataclass(frozen=True, eq=False)
class PictureLayout(GridLayout):
    undo: Normalisation | None = None  # what `preprocess` did to its colours, if that is known

    name = "picture"

    @classmethod
    def suits(cls, x: torch.Tensor, use: Use | None) -> bool:
        if x.ndim not in (2, 3):
            return False
        few_channels = x.ndim == 3 and min(x.shape[0], x.shape[2]) <= _MOST_CHANNELS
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

    def laid_on(self, layer_map: torch.Tensor) -> torch.Tensor:
        """A transformer's tokens become the grid of their patches. Class tokens lie nowhere, so all share theirs."""
        if layer_map.ndim != 1 or self.values.ndim != 3:
            return layer_map
        height, width = self.sides
        for extra in range(min(_MOST_CLASS_TOKENS + 1, len(layer_map) - 1)):
            patches = len(layer_map) - extra
            rows = max(1, round(math.sqrt(patches * height / width)))
            if patches % rows == 0 and abs(patches // rows - rows * width / height) < _ASPECT_SLACK:
                return (layer_map[extra:] + layer_map[:extra].sum() / patches).reshape(rows, -1)
        return layer_map

    def shown_map(self, layer_map: Array) -> Array | None:
        return layer_map if layer_map.ndim == 2 else None


@dataclass(frozen=True, eq=False)
class VolumeLayout(GridLayout):
    """A stack of pictures, which are shown one at a time."""

    name = "volume"
    unit: ClassVar[Literal["slice", "frame"]] = "slice"

    @classmethod
    def suits(cls, x: torch.Tensor, use: Use | None) -> bool:
        if x.ndim != 3 or not use:
            return x.ndim == 4
        one_by_one = use.step == "planes" and use.channels == 1 and min(x.shape) > _MOST_CHANNELS
        return use.step == "blocks" or one_by_one

    @classmethod
    def of(cls, x: torch.Tensor, use: Use | None) -> Self | None:
        if x.ndim != 4:
            return cls(x, (0, 1, 2)) if x.ndim == 3 else None
        order = (1, 3, 0) if use and use.step == "planes" else (0, 1, 3)  # such a model takes frame after frame
        taken = [axis for axis in order if use and x.shape[axis] == use.channels]
        channel = min(taken or order, key=lambda axis: x.shape[axis])
        return cls(x, tuple(axis for axis in range(4) if axis != channel))

    @property
    def on_show(self) -> Array:
        """The slices that a preview holds: the middles of equal stretches."""
        depth = self.sides[0]
        count = min(depth, _SLICES)
        return ((np.arange(count) + 0.5) * depth / count).astype(int)

    def preview(self) -> Shown:
        return self.shown(self.values)

    def shown(self, x: torch.Tensor) -> Shown:
        """A preview of values in this input's shape, on this input's scale."""
        depth, height, width = self.sides
        at = self.on_show.tolist()
        # As one tall picture, so that all slices share a scale.
        strip = self.arranged(x)[:, at].flatten(1, 2)
        picture = as_picture(strip, None, like=self.arranged(self.values)[:, at].flatten(1, 2))
        tops = range(0, len(at) * height, height)
        slices = [encode_picture(picture.crop((0, top, width, top + height)), _SLICE_SIDE) for top in tops]
        images = [shown["image"] for shown in slices]
        return {**slices[len(at) // 2], "slices": {"images": images, "at": at, "count": depth, "unit": self.unit}}

    def shown_map(self, layer_map: Array) -> Array | None:
        if layer_map.ndim != 3:
            return None
        depth, height, width = layer_map.shape
        slices = torch.from_numpy(layer_map[((self.on_show + 0.5) * depth / self.sides[0]).astype(int)])
        return torch.nn.functional.adaptive_avg_pool2d(slices, (min(height, _MAP_SIDE), min(width, _MAP_SIDE))).numpy()


@dataclass(frozen=True, eq=False)
class VideoLayout(VolumeLayout):
    """A volume in colour."""

    name = "video"
    unit = "frame"

    @classmethod
    def suits(cls, x: torch.Tensor, use: Use | None) -> bool:
        video = cls.of(x, use)
        return x.ndim == 4 and video is not None and x.numel() == 3 * np.prod(video.sides)


def pixel_box(edges: Sequence[float], width: int, height: int) -> tuple[int, int, int, int]:
    """Turn a box whose edges run from 0 to 1 into pixels."""
    sides = (width, height) * 2
    left, top, right, bottom = (round(min(1.0, max(0.0, edge)) * side) for edge, side in zip(edges, sides, strict=True))
    if right - left < 2 or bottom - top < 2:
        raise ValueError("A box is under 2 pixels wide or high. Draw a larger one.")
    return left, top, right, bottom
