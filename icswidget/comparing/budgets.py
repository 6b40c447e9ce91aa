"""How finely to split an example and how many masks to try, by the model's arithmetic and never by the clock."""

import math

from icswidget.data.dataset import Dataset
from icswidget.data.fill import Fill
from icswidget.data.masking import Features, Grid
from icswidget.interventions import splitting
from icswidget.models.model import Model

HEAVY, MEDIUM = 1e9, 5e7  # multiply-adds in one pass


def default_features(dataset: Dataset, model: Model, fill: Fill) -> Features:
    divisions = 3 if model.multiply_adds >= HEAVY else 6 if model.multiply_adds >= MEDIUM else 8
    return splitting.default_features(dataset, fill, divisions)


def finer_grid(dataset: Dataset, model: Model, fill: Fill) -> Grid | None:
    """For a large model, the grid that a smaller one would get."""
    features = splitting.default_features(dataset, fill, 6) if model.multiply_adds >= HEAVY else None
    return features if isinstance(features, Grid) else None


def default_budget(count: int, model: Model) -> int:
    return max(100, 8 * count) if model.multiply_adds >= MEDIUM else max(200, math.ceil(12.5 * count))
