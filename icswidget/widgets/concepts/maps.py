"""Every concept's ICS map for one example, laid on its picture, its signal or its words."""

import numpy as np

from icswidget.cav.baselines.base import Baseline
from icswidget.cav.engine import Engine
from icswidget.cav.maps import concept_maps, map_layer, mapped_input
from icswidget.cav.options import ScoreOptions
from icswidget.data.dataset import Dataset
from icswidget.data.layouts.base import GridLayout
from icswidget.effects.experiment import target_versus
from icswidget.support.statistics import Array
from icswidget.widgets.concepts.protocol import ExampleMaps


def example_maps(
    engine: Engine, dataset: Dataset, index: int, target: int, layer: str, baseline: Baseline, options: ScoreOptions
) -> ExampleMaps:
    preprocessor = engine.setup.preprocessor
    example = dataset.take([index])
    names = list(engine.bank.scored(layer, False))
    target = target_versus(engine.model, target, options.versus)
    maps = concept_maps(engine, example, names, layer, target, baseline, options.steps)
    shape = maps[0].shape
    key, layout = mapped_input(engine, example, map_layer(engine, layer) or layer) or ("", None)
    words = None if isinstance(layout, GridLayout) else dataset.modality.words(dataset, index, preprocessor)
    if words and shape == (sum(len(tokens) for _, tokens in words),):
        maps = [np.array([by_token[tokens].sum() for _, tokens in words]) for by_token in maps]
    else:
        laid_out = map(layout.shown_map, maps) if layout else ()
        maps = [values for values in laid_out if values is not None]
    if not maps:
        raise ValueError(f"This layer's positions, {shape}, do not lie on one input. concept_map returns them.")
    by_name = dict(zip(names, map(_scaled, maps), strict=True))
    return {
        "input": dataset.modality.shown_as(dataset.load(index), key, preprocessor),
        "words": [word for word, _ in words] if words else None,
        "shape": list(maps[0].shape),
        "values": [by_name.get(name) for name in engine.bank.concepts],
    }


def _scaled(values: Array) -> list[float]:
    """Flatten a map, and scale it to run from -1 to 1."""
    return (values.ravel() / (np.abs(values).max() or 1)).round(2).tolist()
