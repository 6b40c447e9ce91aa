"""Taking a concept out of pictures where its own CAV sees it, by blurring those places."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch

from icswidget.cav.engine import Engine
from icswidget.cav.item_effects.learning import features_of
from icswidget.cav.maps import map_layer, mapped_input
from icswidget.data.dataset import Dataset
from icswidget.data.layouts.pictures import PictureLayout
from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.imputers.blur import BlurFill
from icswidget.interventions.imputers.covering import CoveringFill
from icswidget.interventions.intervention import Edited
from icswidget.interventions.regions import GridCells
from icswidget.interventions.replacing import Replace
from icswidget.models.layers import by_position, position_shape
from icswidget.support.statistics import Array


def concept_cells(engine, name, layer, examples):
    drawn = map_layer(engine, layer)
    key, layout = mapped_input(engine, examples, drawn)
    space = engine.bank.spaces[drawn]
    directions = engine.bank.directions(name, drawn, engine.progress)
    offset = directions.probes.offsets.real.mean()
    maps = []
    with closing(engine.torch_model.activations.stream(examples, [drawn])) as batches:
        for _, batch in batches:
            for by_layer in batch:
                a = by_layer[drawn].activation
                distances = by_position(a[None], space.channel)[0].double() @ directions.mean + offset
                maps.append(layout.laid_on(distances.reshape(position_shape(tuple(a.shape), space.channel))).numpy())
    return key, maps
