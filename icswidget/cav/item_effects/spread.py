"""Whether some examples are of the same kind as a concept's items and negatives.

They are if most of them get outputs like those of some items or negatives, and if their mean activation lies near the
16 main axes along which those vary. Textures are not of the kind of zebras.
"""

import numpy as np
import torch

from icswidget.data.identity import sketch
from icswidget.support.records import Record
from icswidget.support.statistics import Array

_AXES = 16
FARTHEST = 0.15  # the squared distance of the examples' mean from those axes, as a share of the items' variance


def sketched(features: torch.Tensor) -> Array:
    """Shorten each row, and keep the distances between rows."""
    return np.array([sketch({"features": row}).numpy() for row in features], float)  # type: ignore[union-attr]


class Spread(Record, frozen=True):
    """The main ways in which the items and negatives differ among themselves, at one layer."""

    centre: np.ndarray
    axes: np.ndarray  # orthonormal rows
    variance: float  # the total, along the axes and off them

    @classmethod
    def of(cls, features: torch.Tensor) -> "Spread":
        rows = sketched(features)
        centre = rows.mean(0)
        axes = np.linalg.svd(rows - centre, full_matrices=False)[2][: min(_AXES, len(rows) // 2)]
        return cls(centre, axes, float(rows.var(0).sum()))

    def strangeness(self, mean: Array, count: int) -> float:
        """`mean` is the sketch of `count` examples' mean. One class of the items' kind lies off along the axes."""
        offset = mean - self.centre
        off_axes = offset @ offset - np.square(self.axes @ offset).sum()
        return float(off_axes / self.variance - 1 / count)  # by chance, a mean lies off by up to this much
