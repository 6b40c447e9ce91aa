"""How finely to split an example and how many masks to try, by the model's arithmetic and never by the clock."""

import math

from icswidget.inputs.fill import Fill
from icswidget.inputs.masking import Features, Grid
from icswidget.inputs.sources import Source
from icswidget.models.boxes.base import BlackBox

HEAVY, MEDIUM = 1e9, 5e7  # multiply-adds in one pass


def default_features(source: Source, box: BlackBox, fill: Fill) -> Features:
    divisions = 3 if box.multiply_adds >= HEAVY else 6 if box.multiply_adds >= MEDIUM else 8
    return source.modality.default_features(source, fill, divisions)


def finer_grid(source: Source, box: BlackBox, fill: Fill) -> Grid | None:
    """For a large model, the grid that a smaller one would get."""
    features = source.modality.default_features(source, fill, 6) if box.multiply_adds >= HEAVY else None
    return features if isinstance(features, Grid) else None


def default_budget(count: int, box: BlackBox) -> int:
    return max(100, 8 * count) if box.multiply_adds >= MEDIUM else max(200, math.ceil(12.5 * count))
