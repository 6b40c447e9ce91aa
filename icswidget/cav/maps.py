"""Where in an example a concept's score comes from.

With `pool="mean"`, a CAV is one vector of channels, tiled over the P positions and divided by `sqrt(P)`. Probes are
fitted to the mean over positions. If the baseline has another size than the example, its mean over positions is
repeated to fit. In a sequence, its first token is kept as it is.

A map at a layer with no positions takes its pattern from the nearest earlier layer that has some. After a mean pooling
both layers have the same score. Otherwise the difference is spread evenly, as is a class token's share, so a map always
sums to the ICS of the layer asked for.
"""

from collections.abc import Sequence

import torch

from icswidget.cav.baselines.base import Baseline
from icswidget.cav.engine import Engine
from icswidget.cav.scorer import Scorer
from icswidget.data.dataset import Dataset
from icswidget.data.layouts import input_under
from icswidget.data.layouts.base import Layout
from icswidget.models.layers import by_position, position_shape, spatial_site
from icswidget.support.statistics import Array

NO_MAP = "A concept baseline moves every position alike, so it has no map."


def map_layer(engine: Engine, layer: str) -> str | None:
    """Find the layer that maps for `layer` are drawn from: itself, or the nearest earlier one that has positions."""
    head = engine.torch_model.activations.heads[layer]
    spaces = engine.bank.spaces
    if torch.Size(position_shape(head.shape, spaces[layer].channel)).numel() > 1:
        return layer
    earlier = spatial_site(engine.torch_model.network.trace, head.site)
    return earlier.name if earlier and earlier.name in spaces else None


def concept_maps(
    engine: Engine,
    example: Dataset,
    concepts: Sequence[str],
    layer: str,
    target: int,
    baseline: Baseline,
    steps: int | str,
) -> list[Array]:
    """Map presence at each position times sensitivity, for one example. Each map sums to the ICS at `layer`."""
    drawn = map_layer(engine, layer)
    if drawn is None:
        raise ValueError(
            f"Neither the layer {layer!r} nor one before it has positions, so there is no map. "
            "If it has, say where its channels are with channel_axis=."
        )
    if not baseline.has_map:
        raise ValueError(f"{NO_MAP} Use another baseline.")

    def maps_at(name: str) -> list[torch.Tensor]:
        directions = [engine.bank.require_directions(concept, name, engine.progress) for concept in concepts]
        starts = baseline.resolve(engine, name, example)
        scorer = Scorer(engine.torch_model.activations, engine.bank.spaces[name], directions, starts, target, steps)
        return _maps(scorer, example)

    maps = maps_at(drawn)
    if drawn != layer:
        # After a mean pooling the two scores are equal. Otherwise the difference has no place, and all share it.
        scores = maps_at(layer)
        maps = [heat + (score.sum() - heat.sum()) / heat.numel() for heat, score in zip(maps, scores, strict=True)]
    if under := mapped_input(engine, example, drawn):
        _, layout = under
        maps = [layout.laid_on(heat) for heat in maps]
    return [heat.cpu().numpy() for heat in maps]


def mapped_input(engine: Engine, example: Dataset, drawn: str) -> tuple[str, Layout] | None:
    """Find the one input that the positions of the layer `drawn` lie on: the model's argument, and its layout."""
    preprocessor = engine.setup.preprocessor
    layouts = example.modality.layouts(preprocessor.sample(example, 0), preprocessor)
    return input_under(layouts, engine.torch_model.activations.heads[drawn].site.call.inputs, preprocessor)


def _maps(scorer: Scorer, example: Dataset) -> list[torch.Tensor]:
    record = scorer.checked_record(example)
    space = scorer.space
    shape = tuple(record.activation.shape)
    maps: list[list[torch.Tensor]] = [[] for _ in scorer.directions]
    for path in scorer.paths([record]):
        for parts, directions in zip(maps, scorer.scored, strict=True):
            sensitivity = directions.project(scorer.in_cav_space(path.gradient)).real
            weights = directions.weights.real
            # The mean over CAVs of presence times sensitivity is the move's product with this one direction.
            direction = space.spread(directions.vectors(sensitivity @ weights / len(weights)), shape)
            parts.append(by_position(path.move.to(direction) * direction, space.channel)[0].sum(1))
    return [torch.stack(parts).mean(0).reshape(position_shape(shape, space.channel)) for parts in maps]
