"""Volumes and video: a stack of pictures, shown one at a time."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
import torch

from icswidget.data.colours import as_picture
from icswidget.data.fill import Fill
from icswidget.data.layouts.base import Field, Split
from icswidget.data.layouts.pictures import shrunk
from icswidget.data.masking import Features, Grid
from icswidget.data.preprocessor import Use
from icswidget.data.previews import Shown, encode_picture
from icswidget.support.statistics import Array

_SLICES, _SIDE = 24, 128  # the most that a preview holds


@dataclass(frozen=True, eq=False)
class Volume(Field):
    name = "volume"
    unit: ClassVar[Literal["slice", "frame"]] = "slice"
    splitting_advice = "revel.Grid(n), for n x n x n blocks"
    feature_choices: ClassVar = [*map(Grid, (2, 3, 4, 5, 6, 8))]

    @classmethod
    def suits(cls, x: torch.Tensor, use: Use | None) -> bool:
        if x.ndim != 3 or not use:
            return x.ndim == 4
        one_by_one = use.step == "planes" and use.channels == 1 and min(x.shape) > 4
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
    def _on_show(self) -> Array:
        """The slices that a preview holds: the middles of equal stretches."""
        depth = self.sides[0]
        return ((np.arange(count := min(depth, _SLICES)) + 0.5) * depth / count).astype(int)

    def preview(self) -> Shown:
        return self._shown(self.values)

    def _shown(self, x: torch.Tensor) -> Shown:
        (depth, height, width), at = self.sides, self._on_show
        # As one tall picture, so that all slices share a scale.
        strip, like = (self.arranged(values)[:, at.tolist()].flatten(1, 2) for values in (x, self.values))
        picture = as_picture(strip, None, like)
        slices = [encode_picture(picture.crop((0, i * height, width, (i + 1) * height)), _SIDE) for i in range(len(at))]
        images = [one["image"] for one in slices]
        return {
            **slices[len(at) // 2],
            "slices": {"images": images, "at": at.tolist(), "count": depth, "unit": self.unit},
        }

    def default_features(self, divisions: int) -> Features:
        return Grid(min(round(divisions ** (2 / 3)), *self.sides))

    def split(self, features: Features, fill: Fill) -> Split | None:
        if not isinstance(features, Grid):
            return None
        segments, values, shown = self.blocks(features), self.filled(fill), self.preview()
        layers = (segments[self._on_show, 0, 0] // features.n**2).tolist()
        return Split(
            self.over_channels(segments),
            values,
            {"picture": shown, "fill": self._shown(values), "segments": shrunk(segments[0], shown), "layers": layers},
        )

    def shown_map(self, found: Array) -> Array | None:
        if found.ndim != 3:
            return None
        on_show = torch.from_numpy(found[((self._on_show + 0.5) * len(found) / self.sides[0]).astype(int)])
        return torch.nn.functional.adaptive_avg_pool2d(
            on_show, (min(found.shape[1], 32), min(found.shape[2], 32))
        ).numpy()


@dataclass(frozen=True, eq=False)
class Video(Volume):
    """A volume in colour."""

    name = "video"
    unit = "frame"

    @classmethod
    def suits(cls, x: torch.Tensor, use: Use | None) -> bool:
        found = cls.of(x, use)
        return x.ndim == 4 and found is not None and x.numel() == 3 * np.prod(found.sides)
