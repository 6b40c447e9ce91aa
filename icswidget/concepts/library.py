"""The concepts, their negatives and their CAVs. Each part is computed when first needed and stored only when whole."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
import torch

from icswidget.concepts.probes import Cavs, fit_cavs
from icswidget.concepts.resampling import resample
from icswidget.concepts.space import Space, space_of
from icswidget.inputs.augment import augmented
from icswidget.inputs.feeder import Sample, signature, stack
from icswidget.inputs.previews import Preview, Previews
from icswidget.inputs.sources import Source
from icswidget.models.encoder import Encoder
from icswidget.models.layers import Site, has_positions, spatial_site
from icswidget.support.limits import require_memory
from icswidget.support.progress import track, warn

SHOWN = 8  # items of a concept that its panel shows


@dataclass(frozen=True)
class Fitting:
    """The settings that CAVs depend on."""

    pool: str
    channel_axis: int | None
    probe: Any
    augment: int
    bootstraps: int
    permutations: int
    seed: int

    @property
    def probe_name(self) -> str | None:
        """What is recorded of a probe, and all that a loaded explainer has of it."""
        return self.probe if self.probe is None or isinstance(self.probe, str) else " ".join(repr(self.probe).split())


@dataclass
class Items:
    """A source's features at each layer. After loading from a file there is no source."""

    source: Source | None
    previews: Sequence[Preview]
    identities: list[str] = field(default_factory=list)  # for each row; a copy has its original's
    features: dict[str, torch.Tensor] = field(default_factory=dict)
    shapes: dict[str, Sequence[int]] = field(default_factory=dict)  # of the first item's activations


@dataclass
class Entry:
    items: Items
    negatives: Items | None  # its own
    cavs: dict[str, Cavs] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # each follows "The concept <name>"


class Library:
    encoder: Encoder

    def __init__(self, fitting: Fitting, progress: bool) -> None:
        self.fitting, self.progress = fitting, progress
        self.spaces: dict[str, Space] = {}
        self.entries: dict[str, Entry] = {}
        self.pool: Items | None = None
        self.aside: Items | None = None
        self.averages: dict[str, torch.Tensor] = {}
        self.typical: dict[str, Sample] = {}
        self.seconds_per_fit = 0.0

    @property
    def connected(self) -> bool:
        return hasattr(self, "encoder")

    def connect(self, encoder: Encoder, sites: Sequence[Site]) -> None:
        """Make these layers usable, and for each without positions, the earlier layer that its maps are drawn from."""
        trace, fitting = encoder.network.trace, self.fitting
        flat = [site for site in sites if not has_positions(site.call, trace.rows) or site.before]
        spare = [earlier for site in flat if (earlier := spatial_site(trace, site)) and earlier not in sites]
        encoder.add(sites, spare)
        spaces = {
            site.name: space_of(encoder.heads[site.name], fitting.pool == "mean", fitting.channel_axis)
            for site in sites
        }
        for site in spare:
            if site.name in encoder.heads:
                with suppress(ValueError):
                    spaces[site.name] = space_of(encoder.heads[site.name], True, None)
        for site in sites:  # a layer that was spare may now be asked for with another pooling
            if self.spaces.get(site.name, spaces[site.name]) != spaces[site.name]:
                self._forget(site.name)
        self.encoder, self.spaces = encoder, {**spaces, **self.spaces}
        for entry in self.entries.values():
            entry.cavs = {layer: cavs.to(self.device) for layer, cavs in entry.cavs.items()}

    def _forget(self, layer: str) -> None:
        del self.spaces[layer]
        for entry in self.entries.values():
            entry.cavs.pop(layer, None)
        for items in self._sets():
            items.features.pop(layer, None)

    def _sets(self) -> list[Items]:
        sets = [self.pool, *(items for entry in self.entries.values() for items in (entry.items, entry.negatives))]
        return [items for items in sets if items]

    def sources(self) -> dict[str, tuple[Source, Source | None]] | None:
        """Each concept's items and own negatives; None if some came from a file."""
        found = {
            name: (entry.items.source, entry.negatives.source if entry.negatives else None)
            for name, entry in self.entries.items()
            if entry.items.source
        }
        return found if all(items.source for items in self._sets()) else None

    def unread(self, layer: str) -> int:
        """How many passes it would take to fit the concepts at this layer."""
        return sum(len(items.source or ()) for items in self._sets() if layer not in items.features) * (
            1 + self.fitting.augment
        )

    def can_fit(self, layer: str) -> bool:
        return all(items.source or layer in items.features for items in self._sets())

    def require_items(self, layer: str) -> None:
        for items in self._sets():
            self._source(items, layer)

    def entry(self, examples: Source, own_negatives: Source | None) -> Entry:
        return Entry(self.items(examples), self.items(own_negatives) if own_negatives else None)

    def items(self, source: Source) -> Items:
        self.encoder.network.feeder.require_preprocess(source)
        if self.fitting.augment and source.kind != "picture":
            raise ValueError(f"augment= alters raw pictures, and {source.title} holds {source.kind}s. Use augment=0.")
        shown = np.linspace(0, len(source) - 1, min(SHOWN, len(source))).round().astype(int).tolist()
        return Items(source, Previews(source.take(shown), self.encoder.network.feeder))

    def set_negatives(self, source: Source) -> None:
        """A seeded fifth is set aside for the baselines: one drawn from a probe's own negatives raises false alarms."""
        keys = [source.key(index) for index in range(len(source))]
        distinct = list(dict.fromkeys(keys))
        if len(distinct) < 3:
            raise ValueError(f"negatives holds only {len(distinct)} different items. Give it 3 or more, and better 50.")
        order = np.random.default_rng([self.fitting.seed, 0]).permutation(len(distinct))
        aside = {distinct[index] for index in order[: max(1, len(distinct) // 5)]}
        self.aside = self.items(source.take(i for i, key in enumerate(keys) if key in aside))
        self.pool = self.items(source.take(i for i, key in enumerate(keys) if key not in aside))

    def _source(self, items: Items, layer: str) -> Source:
        if items.source is None:
            raise ValueError(
                f"This explainer was loaded from a file, which holds no CAVs for the layer {layer!r} and not the items "
                "to fit them. Make a new ConceptExplainer with that layer."
            )
        return items.source

    def _features(self, items: Items, layer: str) -> torch.Tensor:
        if layer in items.features:
            return items.features[layer]
        source, copies = self._source(items, layer), self.fitting.augment
        n = len(source)
        whole = source + augmented(source, copies, self.fitting.seed) if copies else source
        layers = [name for name in self.spaces if name not in items.features]
        features: dict[str, torch.Tensor] = {}
        identities: list[str] = []
        with track(f"Reading {source.title}", len(whole), self.progress) as advance:
            for part, records in self.encoder.stream(whole, layers):
                for index, record in zip(part, records, strict=True):
                    identities.append(record[layer].identity.hex() if index < n else identities[(index - n) // copies])
                    for name in layers:
                        row = self.spaces[name].features(record[name].activation[None])[0]
                        if name not in features:
                            items.shapes[name] = list(record[name].activation.shape)
                            what = f"Keeping {len(whole):,} x {len(row):,} values of {source.title} at {name!r}"
                            require_memory(4 * len(whole) * row.nbytes, what, 'Use pool="mean" or a later layer.')
                            features[name] = row.new_empty(len(whole), len(row), dtype=_at_least_single(row))
                        _require_width(len(row), features[name].shape[1], whole.describe(index), name)
                        features[name][index] = row
                advance(len(part))
        items.identities = identities
        items.features.update(features)
        return features[layer]

    def average(self, layer: str) -> torch.Tensor:
        """The mean activation of the negatives that were set aside."""
        assert self.aside is not None
        if layer not in self.averages:
            source = self._source(self.aside, layer)
            sums: dict[str, dict[torch.Size, tuple[torch.Tensor, int]]] = {name: {} for name in self.spaces}
            identities = []
            with track("Reading the baseline's negatives", len(source), self.progress) as advance:
                for part, records in self.encoder.stream(source, list(sums)):
                    for record in records:
                        identities.append(record[layer].identity.hex())
                        for name, by_shape in sums.items():
                            a = record[name].activation
                            total, count = by_shape.get(a.shape, (0, 0))
                            by_shape[a.shape] = total + a.double(), count + 1
                    advance(len(part))
            self.aside.identities = identities
            for name, by_shape in sums.items():
                space, shape = self.spaces[name], tuple(next(iter(by_shape)))
                if len(by_shape) > 1:  # the smallest shape that `resized` loses nothing on
                    shape = tuple(size if axis == space.channel else 2 for axis, size in enumerate(shape))
                parts = [space.resized(total, shape) for total, _ in by_shape.values()]
                self.averages[name] = torch.stack(parts).sum(0) / len(source)
        return self.averages[layer]

    def typical_input(self, kind: str) -> Sample:
        """The element-wise "mean" or "median" of the inputs that were set aside."""
        assert self.aside is not None
        if kind not in self.typical:
            source, feeder = self.aside.source, self.encoder.network.feeder
            first = feeder.sample(source, 0) if source else {}
            if source and any(value.is_floating_point() for value in first.values()):
                size = 4 * len(source) * sum(value.nbytes for value in first.values())
                require_memory(size, f"The {kind} baseline", "Use fewer negatives, or another baseline.")
                samples = [feeder.sample(source, index) for index in range(len(source))]
                if len({signature(sample) for sample in samples}) == 1:
                    reduce = np.mean if kind == "mean" else np.median
                    self.typical[kind] = {
                        key: torch.tensor(reduce(_numpy(value), axis=0)) if value.is_floating_point() else value[0]
                        for key, value in stack(samples).items()
                    }
        if kind not in self.typical:
            raise ValueError(
                f"The {kind} baseline needs negatives that are numbers of one shape. Use average_activation."
            )
        return self.typical[kind]

    def cavs(self, name: str, layer: str, entry: Entry | None = None) -> Cavs:
        entry = entry or self.entries[name]
        if layer not in entry.cavs:
            if isinstance(self.fitting.probe, str):
                raise ValueError(
                    f"This loaded explainer's CAVs came from {self.fitting.probe}, which a file cannot hold, so "
                    f"{name!r} cannot be fitted alike. Make a new ConceptExplainer."
                )
            negatives = entry.negatives or self.pool
            assert negatives is not None
            positive, negative = self._features(entry.items, layer), self._features(negatives, layer)
            _require_width(positive.shape[1], negative.shape[1], f"the concept {name!r}", layer)
            if entry.negatives is None:
                self.average(layer)
            ours, theirs, notes = self._training_rows(name, entry, negatives)
            if not entry.cavs:
                entry.notes += [note for note in notes if note not in entry.notes]
                for note in notes:
                    warn(f"The concept {name!r} {note}")
            identities = [entry.items.identities[i] for i in ours] + [negatives.identities[i] for i in theirs]
            numbers = {identity: number for number, identity in enumerate(dict.fromkeys(identities))}
            groups, fitting = np.array([numbers[identity] for identity in identities]), self.fitting
            size = 8 * len(groups) * fitting.bootstraps * (1 + fitting.permutations)
            require_memory(size, f"Resampling the concept {name!r}", "Use fewer items or fewer permutations.")
            labels = np.arange(len(groups)) < len(ours)
            draws = resample(labels, groups, fitting.bootstraps, fitting.permutations, fitting.seed)
            features = torch.cat([positive[ours], negative[theirs].to(positive)]).to(self.device)
            try:
                began = perf_counter()
                entry.cavs[layer] = fit_cavs(features, draws, fitting.probe, fitting.seed, self.progress)
                self.seconds_per_fit = perf_counter() - began
            except ValueError as error:
                raise type(error)(f"Cannot fit the concept {name!r} at the layer {layer!r}: {error}") from error
        return entry.cavs[layer]

    @property
    def device(self) -> torch.device:
        """Where the statistics run: with the model, unless that device has no float64."""
        device = self.encoder.network.device
        return torch.device("cpu") if device.type == "mps" else device

    def _training_rows(self, name: str, entry: Entry, negatives: Items) -> tuple[list[int], list[int], list[str]]:
        """No item trains under both labels, and none that was set aside trains at all."""
        own, other = entry.items.identities, negatives.identities
        aside = set(self.aside.identities) if self.aside and entry.negatives is None else set()
        inside = set(own)
        ours = [i for i, identity in enumerate(own) if identity not in aside]
        theirs = [i for i, identity in enumerate(other) if identity not in aside and identity not in inside]
        notes = []
        if shared := inside & {*other, *aside}:
            notes.append(
                f"has {len(shared)} of the same items as its negatives. These duplicates are used once: "
                "in the concept, "
                "or in the baseline. Remove them from the negatives."
            )
        for side, identities, rows in (("items", own, ours), ("negatives", other, theirs)):
            counts = Counter(identities[i] for i in rows)
            given = len(rows) // (1 + self.fitting.augment)
            if len(counts) < 2:
                raise ValueError(
                    f"The concept {name!r} has {len(counts)} distinct {side} once duplicates, and items that are both "
                    "in it and in its negatives, are counted once. Give it different items on each side."
                )
            if len(counts) < 10:
                notes.append(
                    f"is fitted on only {len(counts)} {side}. With fewer than 10, little can be found: add more."
                )
            if given - len(counts) > 0.1 * given or max(counts.values()) > 2 * (1 + self.fitting.augment):
                notes.append(f"has duplicates: {len(counts)} of its {given} {side} differ. Copies add no evidence.")
        return ours, theirs, notes

    def fit(self, layers: Sequence[str]) -> None:
        todo = [(name, layer) for name, entry in self.entries.items() for layer in layers if layer not in entry.cavs]
        if not todo:
            return
        unread = [items for items in self._sets() if items.source and any(x not in items.features for x in layers)]
        self.encoder.expect(max(map(self.unread, layers)))
        # All reading comes first, so that a bad item is met before any fit.
        for items in unread:
            for layer in layers:
                self._features(items, layer)
        with track("Fitting concept vectors", len(todo), self.progress) as advance:
            for name, layer in todo:
                self.cavs(name, layer)
                advance(1)


def _at_least_single(values: torch.Tensor) -> torch.dtype:
    return torch.promote_types(values.dtype, torch.float32)


def _numpy(values: torch.Tensor) -> Any:
    return values.to("cpu", _at_least_single(values)).numpy()


def _require_width(width: int, expected: int, item: str, layer: str) -> None:
    if width != expected:
        raise ValueError(
            f"At the layer {layer!r}, {item} has {width:,} values where others have {expected:,}. "
            'Use pool="mean", or make preprocess give every input one size.'
        )
