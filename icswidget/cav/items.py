"""The items that define concepts, and the features that are kept of them. Each goes through the model once."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch

from icswidget.cav.directions import Space
from icswidget.data.copies import edge_signs, kinship
from icswidget.data.dataset import Dataset, Lazy, Store
from icswidget.data.display import Preview
from icswidget.data.identity import sketch
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.previews import Previews
from icswidget.data.samples import Sample, shapes, stack
from icswidget.effects.runner import joined_predictions, layer_predictions
from icswidget.models.activations import ActivationExtractor, LayerRecords
from icswidget.models.layers import NO_LAYER
from icswidget.models.model import Model
from icswidget.models.outputs import Zeros
from icswidget.support.limits import require_memory
from icswidget.support.progress import checkpoint, track
from icswidget.support.statistics import Array

_SHOWN = 8  # items in a concept's panel
_BASELINE_EVERY = 5  # one in this many of the common negatives is kept for the baselines


class FeatureLocation(NamedTuple):
    """The row of a matrix that holds an item's features."""

    matrix: torch.Tensor
    row: int
    shape: tuple[int, ...]  # of the activation that they came from


class ItemFeatures(NamedTuple):
    """What concepts need of an item that has been through the model."""

    identity: str
    sketch: torch.Tensor | None
    edges: Array | None
    logits: torch.Tensor | None
    locations: Mapping[Space, FeatureLocation]

    @classmethod
    def of(cls, records: LayerRecords, spaces: Sequence[Space]) -> "ItemFeatures":
        locations = {}
        for space in spaces:
            activation = records[space.layer].activation
            features = _at_least_float32(space.features(activation[None]))
            locations[space] = FeatureLocation(features, 0, tuple(activation.shape))
        first = records[spaces[0].layer]
        return cls(first.identity.hex(), first.sketch, first.edges, first.logits, locations)


@dataclass
class FeatureReader:
    """Runs items through the model, each once however many concepts hold it.

    Unlike the extractor's cache, `known` drops nothing: it only points into the concepts' own features.
    """

    activations: ActivationExtractor
    spaces: Sequence[Space]
    copies: int  # altered ones, of each item
    seed: int
    progress: bool
    known: dict[Hashable, ItemFeatures] = field(default_factory=dict)

    def with_copies(self, dataset: Dataset) -> tuple[Dataset, list[Hashable]]:
        """Give the items and then the altered copies of each in turn, with keys that are equal for equal rows."""
        keys: list[Hashable] = []
        for index in range(len(dataset)):
            checkpoint()
            keys.append(dataset.key(index))
        copies = self.copies
        if not copies:
            return dataset, keys
        names = [name for name in dataset.names for _ in range(copies)]
        items = Lazy(len(names), lambda i: dataset.modality.altered(dataset, i // copies, [self.seed, i % copies]))
        altered = Dataset.of(dataset.title, dataset.modality, Store(items, private=True), names)
        return dataset + altered, [*keys, *((key, copy) for key in keys for copy in range(copies))]

    def stream(
        self, rows: Dataset, keys: Sequence[Hashable], spaces: Sequence[Space], with_logits: int
    ) -> Iterator[ItemFeatures]:
        """Yield each row's features. The first `with_logits` have logits. The caller adds each to `known`."""
        to_run: dict[Hashable, int] = {}
        for index, key in enumerate(keys):
            item = self.known.get(key)
            if not item or set(spaces) - item.locations.keys() or (index < with_logits and item.logits is None):
                to_run.setdefault(key, index)
        batches = self.activations.stream(rows.take(to_run.values()), [space.layer for space in spaces])
        records = (record for _, batch in batches for record in batch)
        with track(f"Reading {rows.title}", len(rows), self.progress) as advance, closing(batches):
            for index, key in enumerate(keys):
                yield ItemFeatures.of(next(records), spaces) if to_run.get(key) == index else self.known[key]
                advance(1)


def _at_least_float32(values: torch.Tensor) -> torch.Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


@dataclass(frozen=True, eq=False)
class Items:
    """Some items, with their features. With no dataset, as after loading from a file, no more can be read."""

    dataset: Dataset | None = None
    previews: Sequence[Preview] = ()
    identities: Sequence[str] = ()  # for each row of features; an altered copy has its original's
    features: Mapping[Space, torch.Tensor] = field(default_factory=dict)  # (rows, d)
    shapes: Mapping[Space, tuple[int, ...]] = field(default_factory=dict)  # of the first item's activation
    families: Sequence[str] = ()  # as `identities`, but near-copies share one
    logits: torch.Tensor | None = None  # (items, classes), without the altered copies
    clumps: int | None = None  # if the items fall into a few tight groups, how many
    by_key: Mapping[Hashable, ItemFeatures] = field(default_factory=dict)  # for other concepts that hold the same items

    @classmethod
    def unread(cls, dataset: Dataset | None, preprocessor: Preprocessor) -> "Items":
        """Make one that has previews, but no features yet."""
        if dataset is None:
            return cls()
        shown = np.linspace(0, len(dataset) - 1, min(_SHOWN, len(dataset))).round().astype(int).tolist()
        return cls(dataset, Previews(dataset.take(shown), preprocessor))

    def take(self, positions: Iterable[int], spaces: Iterable[Space]) -> "Items":
        """Give the items at these positions, with their altered copies."""
        assert self.dataset is not None
        chosen = list(positions)
        n = len(self.dataset)
        copies = len(self.identities) // n - 1
        rows = chosen + [n + position * copies + copy for position in chosen for copy in range(copies)]
        return Items(
            self.dataset.take(chosen),
            identities=[self.identities[row] for row in rows],
            features={space: self.features[space][rows] for space in spaces},
            shapes=self.shapes,
            families=[self.families[row] for row in rows],
            logits=None if self.logits is None else self.logits[chosen],
        )

    def taken_from(self, whole: "Items") -> "Items":
        """Take these items' features from `whole`, if all of them are among its own."""
        if self.dataset is whole.dataset:
            return replace(whole, previews=self.previews)
        positions = {place: position for position, place in enumerate(whole.dataset.places if whole.dataset else ())}
        if self.dataset is None or not all(place in positions for place in self.dataset.places):
            return self
        subset = whole.take((positions[place] for place in self.dataset.places), whole.features)
        return replace(subset, dataset=self.dataset, previews=self.previews)

    def with_outputs(self, model: Model, progress: bool) -> "Items":
        """Add the logits of a model that has no layers, and so gives no features. They are all finite."""
        dataset = self.dataset
        assert dataset is not None
        model.preprocessor.require_order_of(dataset)
        model.expect(len(dataset))
        logits = joined_predictions(layer_predictions(model, dataset, NO_LAYER, progress)).logits
        identities = identities_of(dataset)
        families = _families(dataset, identities, model.preprocessor)
        return replace(self, identities=identities, families=families, logits=Zeros().finite(logits))

    def read(self, reader: FeatureReader) -> "Items":
        """Add the features that the items and their altered copies lack in the reader's spaces."""
        dataset = self.dataset
        missing = [space for space in reader.spaces if space not in self.features]
        if dataset is None or not missing:
            return self
        rows, keys = reader.with_copies(dataset)
        logit_rows = len(dataset)
        features = dict(self.features)
        sizes = dict(self.shapes)
        by_key = dict(self.by_key)
        logits = None
        for index, item in enumerate(reader.stream(rows, keys, missing, logit_rows)):
            key = keys[index]
            locations = dict(by_key[key].locations) if key in by_key else {}
            for space in missing:
                source = item.locations[space]
                row = source.matrix[source.row]
                if space not in features:
                    what = f"Keeping {len(rows):,} x {len(row):,} values of {dataset.title} at {space.layer!r}"
                    require_memory(4 * len(rows) * row.nbytes, what, 'Use pool="mean" or a later layer.')
                    features[space] = row.new_empty(len(rows), len(row))
                    sizes[space] = source.shape
                require_width(len(row), features[space].shape[1], rows.describe(index), space.layer)
                features[space][index] = row
                locations[space] = FeatureLocation(features[space], index, source.shape)
            own_logits = None
            if index < logit_rows and item.logits is not None:
                if logits is None:
                    logits = _at_least_float32(item.logits).new_empty(logit_rows, len(item.logits))
                own_logits = logits[index].copy_(item.logits)
            by_key[key] = reader.known[key] = item._replace(logits=own_logits, locations=locations)

        originals = [by_key[key] for key in keys[: len(dataset)]]
        originals += [item for item in originals for _ in range(reader.copies)]
        identities = [item.identity for item in originals]
        kin = kinship(identities, [item.sketch for item in originals], [item.edges for item in originals])
        return Items(dataset, self.previews, identities, features, sizes, kin.families, logits, kin.clumps, by_key)


def identities_of(dataset: Dataset) -> list[str]:
    """Tell items apart as they were given, for a model whose own preparation of them cannot be seen."""
    return [dataset.key(index).hex() for index in range(len(dataset))]


def _families(dataset: Dataset, identities: Sequence[str], preprocessor: Preprocessor) -> Sequence[str]:
    """Group the near-copies. Among items that a model takes raw, only exact copies are known."""
    if dataset.modality.functions_take_raw and (preprocessor.preprocess is None or dataset.table is not None):
        return identities
    sketches = []
    edges = []
    for index in range(len(dataset)):
        checkpoint()
        sample = preprocessor.sample(dataset, index)
        sketches.append(sketch(sample))
        edges.append(edge_signs(sample))
    return kinship(identities, sketches, edges).families


@dataclass(frozen=True, eq=False)
class Negatives:
    """The negatives that concepts share. A seeded fifth is kept from the probes to make the baselines of, since a
    baseline drawn from a probe's own negatives raises false alarms."""

    dataset: Dataset | None
    training: Items
    baseline: Items
    averages: Mapping[Space, torch.Tensor] = field(default_factory=dict)  # the mean activation of `baseline`
    typical: dict[str, Sample] = field(default_factory=dict)  # its "mean" and "median" input, found when first needed
    mean_output: torch.Tensor | None = None  # each class's mean probability over `baseline`

    @classmethod
    def unread(cls, dataset: Dataset, preprocessor: Preprocessor, seed: int) -> "Negatives":
        keys = [dataset.key(index) for index in range(len(dataset))]
        distinct = list(dict.fromkeys(keys))
        if len(distinct) < 3:
            raise ValueError(f"negatives holds only {len(distinct)} different items. Give it 3 or more, and better 50.")
        order = np.random.default_rng([seed, 0]).permutation(len(distinct))
        held_out = {distinct[index] for index in order[: max(1, len(distinct) // _BASELINE_EVERY)]}
        training = dataset.take(index for index, key in enumerate(keys) if key not in held_out)
        baseline = dataset.take(index for index, key in enumerate(keys) if key in held_out)
        return cls(dataset, Items.unread(training, preprocessor), Items.unread(baseline, preprocessor))

    def with_baseline(self, reader: FeatureReader) -> "Negatives":
        """Read the baseline's negatives. Their mean needs whole activations, which concepts lack, so they go first."""
        dataset = self.baseline.dataset
        missing = [space for space in reader.spaces if space not in self.averages]
        if dataset is None or not missing:
            return self
        activations = reader.activations
        identities = []
        outputs = torch.zeros((), device="cpu")
        sums: dict[Space, dict[torch.Size, torch.Tensor]] = {space: {} for space in missing}
        with track("Reading the baseline's negatives", len(dataset), reader.progress) as advance:
            for part, records in activations.stream(dataset, [space.layer for space in missing]):
                for index, record in zip(part, records, strict=True):
                    item = ItemFeatures.of(record, missing)
                    reader.known[dataset.key(index)] = item
                    identities.append(item.identity)
                    outputs = outputs + activations.network.adapter.values(record[missing[0].layer].logits)
                    for space, by_shape in sums.items():
                        activation = record[space.layer].activation
                        by_shape[activation.shape] = by_shape.get(activation.shape, 0) + activation.double()
                advance(len(part))
        averages = dict(self.averages)
        for space, by_shape in sums.items():
            shape = tuple(next(iter(by_shape)))
            if len(by_shape) > 1:  # the smallest shape that keeps all that `resized` will need
                shape = tuple(size if axis == space.channel else 2 for axis, size in enumerate(shape))
            totals = [space.resized(total, shape) for total in by_shape.values()]
            averages[space] = torch.stack(totals).sum(0) / len(dataset)
        baseline = replace(self.baseline, identities=identities)
        return replace(self, baseline=baseline, averages=averages, mean_output=outputs / len(dataset))

    def typical_input(self, kind: str, preprocessor: Preprocessor) -> Sample:
        """Give the element-wise "mean" or "median" of the baseline's negatives."""
        dataset = self.baseline.dataset
        first = preprocessor.sample(dataset, 0) if dataset and kind not in self.typical else {}
        if dataset and any(value.is_floating_point() for value in first.values()):
            size = 4 * len(dataset) * sum(value.nbytes for value in first.values())
            require_memory(size, f"The {kind} baseline", "Use fewer negatives, or another baseline.")
            samples = [preprocessor.sample(dataset, index) for index in range(len(dataset))]
            if len({shapes(sample) for sample in samples}) == 1:
                self.typical[kind] = {key: _typical(values, kind) for key, values in stack(samples).items()}
        if kind not in self.typical:
            raise ValueError(
                f"The {kind} baseline needs negatives that are numbers of one shape, and that could be read when the "
                "explainer was last fitted or saved. Use average_activation."
            )
        return self.typical[kind]


def _typical(values: torch.Tensor, kind: str) -> torch.Tensor:
    if not values.is_floating_point():
        return values[0]
    reduce = np.mean if kind == "mean" else np.median
    return torch.tensor(reduce(_at_least_float32(values).cpu().numpy(), 0), device="cpu")


def require_width(width: int, expected: int, item: str, layer: str) -> None:
    if width != expected:
        raise ValueError(
            f"At the layer {layer!r}, {item} has {width:,} values where others have {expected:,}. "
            'Use pool="mean", or make preprocess give every input one size.'
        )
