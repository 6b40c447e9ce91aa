"""Fitting a dictionary to half of the examples, and finding its regions in all of them.

Each position's channels are scaled to unit length and split into `n` components by scikit-learn's non-negative matrix
factorisation (NMF). This uses a random half of the examples, and near-copies stay in the same half. If activations can
be negative, they are first centred, and each channel is split into its positive and its negative part.

A word is the mean of its tokens, and a table's row is one position. A vision transformer's patches are averaged with
their neighbours, leaving out tokens of over twice the median length, which describe the whole picture.
"""

from collections import Counter
from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch

from icswidget.data.copies import kinship
from icswidget.data.dataset import Dataset
from icswidget.data.identity import digest
from icswidget.discovery.dictionary import ComponentMap, Dictionary, Factors, Group, unit_length
from icswidget.discovery.layer_choice import SegmentedLayer
from icswidget.discovery.segmenters.base import Units, strongest
from icswidget.models.recording import LayerRecord
from icswidget.models.torch_model import TorchModel
from icswidget.support.progress import checkpoint, track
from icswidget.support.spool import Spool
from icswidget.support.statistics import Array
from icswidget.support.wording import plural

MIN_EXAMPLES = 8  # different ones
_MOST_EXAMPLES = 1000  # that the two fits read together
_MOST_VALUES = 12_500_000  # likewise
_MOST_UNITS = 98  # that are sampled from each example, since neighbours say much the same
_SAME_DIRECTION = 1e-5  # positions whose directions differ by less hold no concepts


class LocatedExample(NamedTuple):
    regions: ComponentMap
    identity: str
    sketch: torch.Tensor | None


def shuffled(dataset: Dataset, seed: int, with_repeats: bool = False) -> list[int]:
    """List the different items in a seeded order, which does not depend on the order in which they were given."""
    counts = Counter[bytes]()
    by_hash = {}
    for index in range(len(dataset)):
        checkpoint()
        key = dataset.key(index)
        if not counts[key]:
            by_hash[digest([seed, key])] = index
        elif with_repeats:
            by_hash[digest([seed, key, counts[key]])] = index
        counts[key] += 1
    return [index for _, index in sorted(by_hash.items())]


def require_enough(dataset: Dataset, different: int | None = None) -> None:
    """Refuse too few examples, or too few `different` ones."""
    remedy = f"Give {MIN_EXAMPLES} at the very least, and 40 or more for a sound result."
    if len(dataset) < MIN_EXAMPLES:
        raise ValueError(
            f"There {'is' if len(dataset) == 1 else 'are'} only {plural(len(dataset), 'example')}, which is too few to "
            f"find concepts in some and hold out others to check them. {remedy} With so few you can still measure "
            'edits, as in ics.explore(model, examples, {"colour": ics.edits.Greyscale()}). To see which parts of '
            "one example mattered, call ics.compare."
        )
    if different is not None and different < MIN_EXAMPLES:
        others = "the same but for noise" if different == 1 else f"copies or near-copies of {different}"
        raise ValueError(
            f"The {len(dataset):,} examples are all alike: as the model gets them, they are {others}. A concept is "
            f"what different examples have in common, so they must differ. {remedy}"
        )


def stream_units(
    model: TorchModel, layer: SegmentedLayer, indices: Sequence[int]
) -> Generator[tuple[int, LayerRecord, Units]]:
    """Yield each of these examples with its record and its units."""
    name = layer.site.name
    with closing(model.activations.stream(layer.segmenter.dataset.take(indices), [name])) as batches:
        for part, records in batches:
            for position, by_layer in zip(part, records, strict=True):
                index = indices[position]
                record = by_layer[name]
                values = record.activation if layer.channel is None else record.activation.movedim(layer.channel, -1)
                yield index, record, layer.segmenter.units(index, values.float().cpu().numpy(), record.group)


class _SampledExample(NamedTuple):
    position: int  # in the dataset
    rows: Array  # of some of its units
    identity: str
    sketch: torch.Tensor | None
    edges: Array | None


def _sample_examples(model: TorchModel, layer: SegmentedLayer, seed: int, progress: bool) -> list[_SampledExample]:
    """Read some units of each example, in a seeded order, until there are enough values."""
    dataset = layer.segmenter.dataset
    order = shuffled(dataset, seed)[:_MOST_EXAMPLES]
    require_enough(dataset, 1 if layer.segmenter.all_alike(order[:MIN_EXAMPLES]) else len(order))
    rng = np.random.default_rng([seed, 4])
    examples = []
    size = 0
    with (
        track("Reading examples", len(order), progress) as advance,
        closing(stream_units(model, layer, order)) as stream,
    ):
        for index, record, units in stream:
            rows = units.rows[np.sort(rng.permutation(len(units.rows))[:_MOST_UNITS])]
            examples.append(_SampledExample(index, rows, record.identity.hex(), record.sketch, record.edges))
            advance(1)
            size += rows.size
            if size > _MOST_VALUES and len({example.identity for example in examples}) >= 4 * MIN_EXAMPLES:
                break
    return examples


def fit_dictionary(model: TorchModel, layer: SegmentedLayer, n: int, seed: int, progress: bool) -> Dictionary:
    """Fit `n` components to half of the different examples. A second fit, to the other half, gives their stability."""
    segmenter = layer.segmenter
    examples = _sample_examples(model, layer, seed, progress)
    _, _, identities, sketches, edges = map(list, zip(*examples, strict=True))
    families = kinship(identities, sketches, edges).families
    leaders: dict[str, _SampledExample] = {}  # the first of each family of near-copies
    for family, example in zip(families, examples, strict=True):
        leaders.setdefault(family, example)
    require_enough(segmenter.dataset, len(leaders))

    fitted = dict(list(leaders.items())[::2])
    first = np.concatenate([example.rows for example in fitted.values()])
    second = np.concatenate([example.rows for family, example in leaders.items() if family not in fitted])
    directions = unit_length(first)
    if np.ptp(directions, axis=0).max() < _SAME_DIRECTION:
        raise ValueError(
            f"At the layer {layer.site.name!r} the examples are all alike: every position of each has the same "
            "direction. Choose another layer with layer=, and check that the model's weights are loaded."
        )
    centre = directions.mean(0) if segmenter.always_centred or min(first.min(), second.min()) < 0 else None
    with track("Finding concepts", 2, progress) as advance:
        factors = Factors.fit(first, n, centre, seed)
        advance(1)
        stability = factors.likeness(Factors.fit(second, n, centre, (seed + 1) % 2**32))

    groups: Sequence[Group] = ()
    if segmenter.unit == "column":
        positions = [example.position for example in fitted.values()]
        groups = segmenter.groups(positions, strongest(factors.amounts(first)), n)
    used = {
        example.identity: example.sketch for example, family in zip(examples, families, strict=True) if family in fitted
    }
    return Dictionary(layer.site.name, model.weights, factors, stability, list(used), _stacked(used.values()), groups)


def _stacked(sketches: Collection[torch.Tensor | None]) -> Array | None:
    """Stack the sketches, if every example has one and all are of one shape."""
    arrays = [sketch.numpy() for sketch in sketches if sketch is not None]
    if len(arrays) == len(sketches) and len({array.shape for array in arrays}) == 1:
        return np.stack(arrays)
    return None


def locate(model: TorchModel, layer: SegmentedLayer, dictionary: Dictionary, progress: bool) -> list[LocatedExample]:
    """Find the components' regions in each example. What is known from before costs no pass."""
    segmenter = layer.segmenter
    dataset = segmenter.dataset
    keys = [("regions", dictionary.key, segmenter.label, dataset.key(index)) for index in range(len(dataset))]
    located: list[LocatedExample | None] = [model.cache.get(key) for key in keys]
    todo = [index for index, example in enumerate(located) if example is None]
    # Cached examples go first, before the others push them out.
    todo.sort(key=lambda index: model.activations.caches[layer.site.name].get(dataset.key(index)) is None)
    # They wait in a spool, since small arrays that are made between batches would each hold a large gap open.
    spool = Spool()
    offsets = np.zeros(len(dataset), int)
    with track("Finding each example's regions", len(todo), progress and bool(todo)) as advance:
        for index, record, units in stream_units(model, layer, todo):
            sketch = None if record.sketch is None else record.sketch.numpy()
            offsets[index] = spool.write((segmenter.regions(units, dictionary), record.identity.hex(), sketch))
            advance(1)
    for index in todo:
        regions, identity, sketch = spool.read(int(offsets[index]))
        located[index] = LocatedExample(regions, identity, None if sketch is None else torch.from_numpy(sketch))
        model.cache.put(keys[index], located[index], 2500 + regions.labels.size + 100 * len(regions.owners))
    return [example for example in located if example]
