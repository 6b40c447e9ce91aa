"""Superpixels lie elsewhere in each picture, so several pictures are compared on one grid."""

import re
from dataclasses import dataclass
from typing import cast

import numpy as np

from icswidget.comparing.explanations import ExampleDetail, Feature, features_of
from icswidget.interventions.features import Drawing, InputDrawing, drawings_of, grid_side
from icswidget.interventions.regions import stretched
from icswidget.support.statistics import Array


@dataclass(frozen=True)
class Regridding:
    """From one example's features to those that it shares with the others."""

    drawing: Drawing
    count: int
    split: str
    side: int | None  # of the grid; with None, the features stay as they are

    @classmethod
    def of(cls, detail: ExampleDetail, wanted: bool) -> "Regridding":
        run = detail.runs[0]
        superpixels = re.fullmatch(r"Superpixels\((\d+)\)", run.features)
        side = grid_side(int(superpixels[1])) if wanted and superpixels else None
        return cls(detail.drawing, run.feature_count, run.features, side)

    def features(self, drawing: Drawing) -> list[Feature]:
        """Name them, from this or another drawing of the example."""
        if self.side is None:
            return features_of(drawing, self.count, self.split)
        parts = [{**part, "count": self.count_of(part)} for part in drawings_of(drawing)]
        return features_of(cast(Drawing, {"inputs": parts}), self.count, f"Grid({self.side})")

    def count_of(self, part: InputDrawing) -> int:
        """Count the shared features of one input."""
        return self.side**2 if self.side and _is_picture(part) else part.get("count", self.count)

    def values(self, values: Array) -> Array:
        """Share each superpixel's value among the cells by its area in each, which keeps the sum."""
        if self.side is None:
            return values
        parts = drawings_of(self.drawing)
        ends = np.cumsum([part.get("count", self.count) for part in parts])
        shared = []
        for part, own in zip(parts, np.split(values, ends[:-1]), strict=True):
            shared.append(_by_cell(own, part["segments"], self.side) if _is_picture(part) else own)
        return np.concatenate(shared)


def _is_picture(part: InputDrawing) -> bool:
    return "segments" in part and "layers" not in part


def _by_cell(values: Array, segments: Array, side: int) -> Array:
    areas = np.bincount(segments.ravel(), minlength=len(values))
    cells = stretched(np.arange(side**2).reshape(side, side), segments.shape)
    return np.bincount(cells.ravel(), (values / areas.clip(1))[segments].ravel(), minlength=side**2)
