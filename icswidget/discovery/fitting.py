"""Fitting a dictionary to half of the examples, and finding its regions in all of them."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch

from icswidget.data.copies import kinship
from icswidget.data.dataset import Dataset
from icswidget.data.identity import digest
from icswidget.discovery.dictionary import ComponentMap, Dictionary, Factors, unit_length
from icswidget.discovery.places import Place, place_at
from icswidget.discovery.segmenters.base import Segmenter, Units, intensity, strongest
from icswidget.models.recording import LayerRecord
from icswidget.models.torch_model import TorchModel
from icswidget.support.progress import checkpoint, track
from icswidget.support.spool import Spool
from icswidget.support.statistics import Array
from icswidget.support.wording import plural

FEWEST = 8  # different examples
# The two fits together read at most this many examples or values. Of each example they take a sample of its units,
# since neighbours say much the same.
_MOST_EXAMPLES, _MOST_VALUES, _MOST_UNITS = 1000, 12_500_000, 98


class Located(NamedTuple):
    regions: ComponentMap
    identity: str
    sketch: torch.Tensor | None


def shuffled(dataset: Dataset, seed: int, with_repeats: bool = False) -> list[int]:
    """The different items in a seeded order, which does not depend on the order in which they were given."""
    seen, places = Counter[bytes](), dict[bytes, int]()
    for index in range(len(dataset)):
        checkpoint()
        key = dataset.key(index)
        if not seen[key]:
            places[digest([seed, key])] = index
        elif with_repeats:
            places[digest([seed, key, seen[key]])] = index
        seen[key] += 1
    return [places[place] for place in sorted(places)]


def require_enough(dataset: Dataset, different: int | None = None) -> None:
    remedy = f"Give {FEWEST} at the very least, and 40 or more for a sound result."
    if len(dataset) < FEWEST:
        raise ValueError(
            f"There {'is' if len(dataset) == 1 else 'are'} only {plural(len(dataset), 'example')}, which is too few to "
            f"find concepts in some and hold out others to check them. {remedy} With so few you can still measure "
            'edits, as in ics.explore(model, examples, {"colour": ics.edits.Greyscale()}).'
        )
    if different is not None and different < FEWEST:
        others = "the same but for noise" if different == 1 else f"copies or near-copies of {different}"
        raise ValueError(
            f"The {len(dataset):,} examples are all alike: as the model gets them, they are {others}. A concept is what "
            f"different examples have in common, so they must differ. {remedy}"
        )


def _stream(model: TorchModel, place: Place, indices: Sequence[int]) -> Generator[tuple[int, LayerRecord, Units]]:
    name, segmenter = place.site.name, place.segmenter
    with closing(model.activations.stream(segmenter.dataset.take(indices), [name])) as parts:
        for part, records in parts:
            for index, record in ((indices[i], found[name]) for i, found in zip(part, records, strict=True)):
                values = record.activation if place.channel is None else record.activation.movedim(place.channel, -1)
                yield index, record, segmenter.units(index, values.float().cpu().numpy(), record.group)


def fit_dictionary(model: TorchModel, place: Place, n: int, seed: int, progress: bool) -> Dictionary:
    segmenter, dataset, rng = place.segmenter, place.segmenter.dataset, np.random.default_rng([seed, 4])
    order = shuffled(dataset, seed)[:_MOST_EXAMPLES]
    require_enough(dataset, 1 if segmenter.all_alike(order[:FEWEST]) else len(order))
    rows, identities, sketches, size = dict[int, Array](), list[str](), list[torch.Tensor | None](), 0
    edges: list[Array | None] = []
    with track("Reading examples", len(order), progress) as advance, closing(_stream(model, place, order)) as stream:
        for index, record, units in stream:
            rows[index] = units.rows[np.sort(rng.permutation(len(units.rows))[:_MOST_UNITS])]
            identities.append(record.identity.hex())
            sketches.append(record.sketch)
            edges.append(record.edges)
            advance(1)
            if (size := size + rows[index].size) > _MOST_VALUES and len(set(identities)) >= 4 * FEWEST:
                break
    families = kinship(identities, sketches, edges).families
    leaders = dict(zip(families[::-1], reversed(rows), strict=True))
    require_enough(dataset, len(leaders))
    kinds = list(dict.fromkeys(families))
    ours, others = ([leaders[family] for family in kinds[half::2]] for half in (0, 1))
    first, second = (np.concatenate([rows[index] for index in half]) for half in (ours, others))
    directions = unit_length(first)
    if np.ptp(directions, axis=0).max() < 1e-5:
        raise ValueError(
            f"At the layer {place.site.name!r} the examples are all alike: every position of each has the same "
            "direction. Choose another layer with layer=, and check that the model's weights are loaded."
        )
    centre = directions.mean(0) if segmenter.always_centred or min(first.min(), second.min()) < 0 else None
    with track("Finding concepts", 2, progress) as advance:
        factors = Factors.fit(first, n, centre, seed)
        advance(1)
        stability = factors.likeness(Factors.fit(second, n, centre, (seed + 1) % 2**32))
    groups = segmenter.groups(ours, strongest(factors.amounts(first)), n) if segmenter.unit == "column" else ()
    fitted = set(kinds[::2])
    used = {one: sketch for one, sketch, family in zip(identities, sketches, families, strict=True) if family in fitted}
    known = [sketch.numpy() for sketch in used.values() if sketch is not None]
    outlines = np.stack(known) if len(known) == len(used) and len({one.shape for one in known}) == 1 else None
    return Dictionary(place.site.name, model.weights, factors, stability, list(used), outlines, groups)


def intensities(model: TorchModel, segmenter: Segmenter, dictionary: Dictionary, indices: Sequence[int]) -> list[Array]:
    """Over the units of each of these examples: what a dictionary's `floors` are compared with."""
    return [
        intensity(units.rows, dictionary.factors.amounts(units.rows)).reshape(units.values.shape[:-1])
        for _, _, units in _stream(model, place_at(model, segmenter.dataset, dictionary.layer), indices)
    ]


def locate(model: TorchModel, place: Place, dictionary: Dictionary, progress: bool) -> list[Located]:
    """For each example. What is known from before costs no pass."""
    segmenter, dataset = place.segmenter, place.segmenter.dataset
    keys = [("regions", dictionary.key, segmenter.label, dataset.key(index)) for index in range(len(dataset))]
    found: list[Located | None] = [model.cache.get(key) for key in keys]
    todo = [index for index, one in enumerate(found) if one is None]
    # Cached examples go first, before the others push them out.
    todo.sort(key=lambda index: model.activations.caches[place.site.name].get(dataset.key(index)) is None)
    # They wait in a spool, since small arrays that are made between batches would each hold a large gap open.
    spool, places = Spool(), np.zeros(len(dataset), int)
    with track("Finding each example's regions", len(todo), progress and bool(todo)) as advance:
        for index, record, units in _stream(model, place, todo):
            sketch = None if record.sketch is None else record.sketch.numpy()
            places[index] = spool.write((segmenter.regions(units, dictionary), record.identity.hex(), sketch))
            advance(1)
    for index in todo:
        regions, identity, sketch = spool.read(int(places[index]))
        found[index] = one = Located(regions, identity, None if sketch is None else torch.from_numpy(sketch))
        model.cache.put(keys[index], one, 2500 + regions.labels.size + 100 * len(regions.owners))
    return [one for one in found if one]
