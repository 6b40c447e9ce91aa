"""Data with a known answer, and the small models that go with it. All is generated; nothing is downloaded."""

from icswidget.datasets.bars_data import bars, bars_model
from icswidget.datasets.cat_data import cat
from icswidget.datasets.garden_data import garden
from icswidget.datasets.planted_data import planted, planted_model
from icswidget.datasets.scenes_data import objects_in_scenes, scenes_model
from icswidget.datasets.training import to_tensor

__all__ = [
    "bars",
    "bars_model",
    "cat",
    "garden",
    "objects_in_scenes",
    "planted",
    "planted_model",
    "scenes_model",
    "to_tensor",
]
