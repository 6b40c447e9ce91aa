"""Taking a concept out of pictures where its own CAV sees it, by blurring those places.

The probes must see the concept in half of the examples, and in six or more. They are then applied at each position of
the layer. The region is where they see any trace of the concept, and may take up 80% of a picture on average. Blurring
it must move the probe 60% of the way to the negatives. The probe must also tell the sides apart twice as well as the
model's output does, or its map could be that of the class.
"""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from icswidget.cav.directions import Directions
from icswidget.cav.engine import Engine
from icswidget.cav.maps import map_layer, mapped_input
from icswidget.cues.stamps import shift_away
from icswidget.data.dataset import Dataset
from icswidget.data.layouts.pictures import PictureLayout
from icswidget.interventions.imputers.blur import BlurFill
from icswidget.interventions.intervention import Edited
from icswidget.interventions.regions import GridCells
from icswidget.interventions.replacing import Replace
from icswidget.models.layers import by_position, position_shape
from icswidget.support.statistics import Array

_FEWEST_CELLS = 4  # along a side
_SMOOTHING = 0.7  # cells
_FAINT = 0.25  # of the gap between items and negatives: a cell this far below the probe's plane still has a trace


class Regions(NamedTuple):
    """For each picture, some cells of a grid over the input `key`."""

    key: str
    whole: list[Array]  # where there is any trace of the concept
    core: list[Array]  # where the probe would call it present

    @property
    def grown(self) -> list[Array]:
        """The whole with a cell to spare all round, since a sure model needs little of what a map leaves out."""
        return [ndimage.binary_dilation(cells, np.ones((3, 3), bool)) for cells in self.whole]

    @property
    def elsewhere(self) -> list[Array]:
        """The core's shape, moved off itself."""
        return [np.roll(cells, shift_away(cells), (0, 1)) for cells in self.core]

    def blurred(self, cells: list[Array], examples: Dataset, engine: Engine) -> Edited:
        return Replace(GridCells(self.key, cells), BlurFill()).apply(examples, engine.model.preprocessor)


def concept_regions(engine: Engine, name: str, layer: str, examples: Dataset, has: Array) -> Regions | None:
    """Locate the concept in the examples that have it. None unless the layer, or one before it, lies on a picture."""
    drawn = map_layer(engine, layer)
    under = mapped_input(engine, examples, drawn) if drawn and engine.bank.spaces[drawn].pooled else None
    if drawn is None or under is None or not isinstance(under[1], PictureLayout):
        return None
    key, layout = under
    directions = engine.bank.directions(name, drawn, engine.progress)
    if not directions or directions.shifts is None:
        return None
    faint = -_FAINT * float(directions.vectors(directions.shifts[:1])[0] @ directions.mean)
    regions = Regions(key, [], [])
    for distances, is_in in zip(_distances(engine, directions, drawn, examples), has, strict=True):
        grid = layout.laid_on(distances).cpu().numpy()
        if grid.ndim != 2 or min(grid.shape) < _FEWEST_CELLS:
            return None
        core = is_in & (grid > 0)
        regions.core.append(core)
        regions.whole.append(
            core | is_in & ndimage.binary_fill_holes(ndimage.gaussian_filter(grid, _SMOOTHING) > faint)
        )
    return regions


def _distances(engine: Engine, directions: Directions, layer: str, examples: Dataset) -> Iterator[torch.Tensor]:
    """Yield each example's map of how far its positions lie on the concept's side of the probes' plane."""
    assert directions.probes is not None
    channel = engine.bank.spaces[layer].channel
    offset = directions.probes.offsets.real.mean()
    with closing(engine.torch_model.activations.stream(examples, [layer])) as batches:
        for _, batch in batches:
            for by_layer in batch:
                a = by_layer[layer].activation
                distances = by_position(a[None], channel)[0].to(directions.mean) @ directions.mean + offset
                yield distances.reshape(position_shape(tuple(a.shape), channel))
