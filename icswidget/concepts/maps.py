"""Where in an example a concept's score comes from."""

from collections.abc import Sequence
from typing import Any

import torch

from icswidget.concepts.baselines import Removal, resolve_baseline
from icswidget.concepts.library import Library
from icswidget.concepts.scoring import Scorer
from icswidget.inputs.samples import as_planes, main_input
from icswidget.inputs.sources import Source
from icswidget.models.layers import spatial_site
from icswidget.models.layout import by_position, on_picture, position_shape
from icswidget.support.statistics import Array


def map_layer(library: Library, layer: str) -> str | None:
    """The layer that maps for `layer` are drawn from: itself, or else the nearest earlier one that has positions."""
    head = library.encoder.heads[layer]
    if torch.Size(position_shape(head.shape, library.spaces[layer].channel)).numel() > 1:
        return layer
    earlier = spatial_site(library.encoder.network.trace, head.site)
    return earlier.name if earlier and earlier.name in library.spaces else None


def concept_maps(
    library: Library, example: Source, concepts: Sequence[str], layer: str, target: int, baseline: Any, steps: int | str
) -> list[Array]:
    """Presence at each position times sensitivity, for one example. Each map sums to the ICS at `layer`."""
    drawn = map_layer(library, layer)
    if drawn is None:
        raise ValueError(
            f"Neither the layer {layer!r} nor one before it has positions, so there is no map. "
            "If it has, say where its channels are with channel_axis=."
        )
    maps = _maps_at(library, example, concepts, drawn, target, baseline, steps)
    if drawn != layer:
        # After a mean pooling the two scores are equal. Otherwise the difference has no place, and all share it.
        scores = _maps_at(library, example, concepts, layer, target, baseline, steps)
        maps = [found + (score.sum() - found.sum()) / found.numel() for found, score in zip(maps, scores, strict=True)]
    given = main_input(library.encoder.network.feeder.sample(example, 0))
    if given.ndim == 3 and (planes := as_planes(given)) is not None:
        maps = [on_picture(found, *planes.shape[1:]) for found in maps]
    return [found.cpu().numpy() for found in maps]


def _maps_at(
    library: Library, example: Source, concepts: Sequence[str], layer: str, target: int, baseline: Any, steps: int | str
) -> list[torch.Tensor]:
    resolved = resolve_baseline(baseline, library, layer, example)
    if isinstance(resolved, Removal):
        raise ValueError("A concept baseline moves every position alike, so it has no map. Use another baseline.")
    space, all_cavs = library.spaces[layer], [library.cavs(name, layer) for name in concepts]
    scorer = Scorer(library.encoder, space, all_cavs, resolved, target, steps)
    record = scorer.checked_record(example)
    shape = tuple(record.activation.shape)
    maps: list[list[torch.Tensor]] = [[] for _ in concepts]
    for path in scorer.paths([record]):
        for parts, cavs in zip(maps, all_cavs, strict=True):
            sensitivity = cavs.project(scorer.flat(path.gradient))[:, : cavs.real]
            # The mean over CAVs of presence times sensitivity is the move's product with this one direction.
            direction = space.spread(cavs.combine(sensitivity / cavs.real), shape)
            parts.append(by_position(path.move.to(direction) * direction, space.channel)[0].sum(1))
    return [torch.stack(parts).mean(0).reshape(position_shape(shape, space.channel)) for parts in maps]
