"""Items that define concepts, and what is kept of them once they have been through the model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from icswidget.cav.reading import Place, Reading, Seen, at_least_single
from icswidget.cav.space import Space
from icswidget.data.copies import kinship
from icswidget.data.dataset import Dataset
from icswidget.data.display import Preview
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.previews import Previews
from icswidget.data.samples import Sample, shapes, stack
from icswidget.support.limits import require_memory
from icswidget.support.progress import track

_SHOWN = 8  # in a concept's panel


@dataclass(frozen=True, eq=False)
class Items:
    """With no source, as after loading from a file, nothing more can be read."""

    dataset: Dataset | None = None
    previews: Sequence[Preview] = ()
    identities: Sequence[str] = ()  # for each row of features; an altered copy has its original's
    features: Mapping[Space, torch.Tensor] = field(default_factory=dict)  # (rows, d)
    shapes: Mapping[Space, tuple[int, ...]] = field(default_factory=dict)  # of the first item's activation
    families: Sequence[str] = ()  # as `identities`, but near-copies share one
    logits: torch.Tensor | None = None  # (items, classes), of annotated items
    clumps: int | None = None  # if the items fall into a few tight groups, how many
    seen: Mapping[Hashable, Seen] = field(default_factory=dict)  # for other concepts that hold the same items

    @classmethod
    def unread(cls, dataset: Dataset | None, preprocessor: Preprocessor) -> "Items":
        if dataset is None:
            return cls()
        preprocessor.require_preprocess(dataset.modality, dataset.title)
        shown = np.linspace(0, len(dataset) - 1, min(_SHOWN, len(dataset))).round().astype(int).tolist()
        return cls(dataset, Previews(dataset.take(shown), preprocessor))

    def rows(self, positions: Iterable[int], spaces: Iterable[Space]) -> "Items":
        """The items at these positions, with their altered copies."""
        assert self.dataset is not None
        chosen, n = list(positions), len(self.dataset)
        copies = len(self.identities) // n - 1
        rows = chosen + [n + position * copies + copy for position in chosen for copy in range(copies)]
        identities, kin = ([names[row] for row in rows] for names in (self.identities, self.families))
        features = {space: self.features[space][rows] for space in spaces}
        return Items(self.dataset.take(chosen), (), identities, features, self.shapes, kin)

    def taken_from(self, read: "Items") -> "Items":
        """With the features that `read` has of them, if all of these items are among its own."""
        if self.dataset is read.dataset:
            return replace(read, previews=self.previews)
        positions = {place: position for position, place in enumerate(read.dataset.places if read.dataset else ())}
        if self.dataset is None or not all(place in positions for place in self.dataset.places):
            return self
        found = read.rows((positions[place] for place in self.dataset.places), read.features)
        return replace(found, dataset=self.dataset, previews=self.previews)

    def read(self, reading: Reading, with_logits: bool = False) -> "Items":
        """With features in all of the reading's spaces, for the items and their altered copies."""
        missing, dataset = [space for space in reading.spaces if space not in self.features], self.dataset
        if dataset is None or not missing:
            return self
        (rows, keys), n = reading.rows(dataset), len(dataset)
        features, shapes, own = dict(self.features), dict(self.shapes), dict(self.seen)
        logits = None
        for index, seen in reading.stream(rows, keys, missing, n * with_logits):
            places = dict(own[keys[index]].places) if keys[index] in own else {}
            for space in missing:
                row = (place := seen.places[space]).matrix[place.row]
                if space not in features:
                    what = f"Keeping {len(rows):,} x {len(row):,} values of {dataset.title} at {space.layer!r}"
                    require_memory(4 * len(rows) * row.nbytes, what, 'Use pool="mean" or a later layer.')
                    features[space], shapes[space] = row.new_empty(len(rows), len(row)), place.shape
                require_width(len(row), features[space].shape[1], rows.describe(index), space.layer)
                features[space][index], places[space] = row, Place(features[space], index, place.shape)
            kept = None
            if with_logits and index < n and seen.logits is not None:
                logits = at_least_single(seen.logits).new_empty(n, len(seen.logits)) if logits is None else logits
                kept = logits[index].copy_(seen.logits)
            own[keys[index]] = reading.seen[keys[index]] = seen._replace(logits=kept, places=places)
        originals = [own[key] for key in keys[:n]]
        originals += [original for original in originals for _ in range(reading.copies)]
        identities = [original.identity for original in originals]
        kin = kinship(
            identities, [original.sketch for original in originals], [original.edges for original in originals]
        )
        return Items(dataset, self.previews, identities, features, shapes, kin.families, logits, kin.clumps, own)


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
        kept = {distinct[index] for index in order[: max(1, len(distinct) // 5)]}
        training, baseline = (
            dataset.take(i for i, key in enumerate(keys) if (key in kept) == side) for side in (False, True)
        )
        return cls(dataset, Items.unread(training, preprocessor), Items.unread(baseline, preprocessor))

    def with_baseline(self, reading: Reading) -> "Negatives":
        """Its mean needs whole activations, which concepts do not keep, so it is read before them."""
        missing, dataset = [space for space in reading.spaces if space not in self.averages], self.baseline.dataset
        if dataset is None or not missing:
            return self
        activations, identities, outputs = reading.activations, [], torch.zeros((), device="cpu")
        sums: dict[Space, dict[torch.Size, torch.Tensor]] = {space: {} for space in missing}
        with track("Reading the baseline's negatives", len(dataset), reading.progress) as advance:
            for part, records in activations.stream(dataset, [space.layer for space in missing]):
                for index, record in zip(part, records, strict=True):
                    reading.seen[dataset.key(index)] = seen = Seen.of(record, missing)
                    identities.append(seen.identity)
                    outputs = outputs + activations.network.adapter.values(record[missing[0].layer].logits)
                    for space, by_shape in sums.items():
                        a = record[space.layer].activation
                        by_shape[a.shape] = by_shape.get(a.shape, 0) + a.double()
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
        """The element-wise "mean" or "median" of the baseline's negatives."""
        dataset = self.baseline.dataset
        first = preprocessor.sample(dataset, 0) if dataset and kind not in self.typical else {}
        if dataset and any(value.is_floating_point() for value in first.values()):
            size = 4 * len(dataset) * sum(value.nbytes for value in first.values())
            require_memory(size, f"The {kind} baseline", "Use fewer negatives, or another baseline.")
            samples = [preprocessor.sample(dataset, index) for index in range(len(dataset))]
            if len({shapes(sample) for sample in samples}) == 1:
                reduce = np.mean if kind == "mean" else np.median
                self.typical[kind] = {
                    key: torch.tensor(reduce(at_least_single(v).cpu().numpy(), 0), device="cpu")
                    if v.is_floating_point()
                    else v[0]
                    for key, v in stack(samples).items()
                }
        if kind not in self.typical:
            raise ValueError(
                f"The {kind} baseline needs negatives that are numbers of one shape, and that could be read when the "
                "explainer was last fitted or saved. Use average_activation."
            )
        return self.typical[kind]


def require_width(width: int, expected: int, item: str, layer: str) -> None:
    if width != expected:
        raise ValueError(
            f"At the layer {layer!r}, {item} has {width:,} values where others have {expected:,}. "
            'Use pool="mean", or make preprocess give every input one size.'
        )
