"""The concepts, their negatives and their CAVs. Each part is computed when first needed and stored only when whole."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
import torch

from icswidget.concepts.items import Items, require_width
from icswidget.concepts.probes import Cavs, fit_cavs
from icswidget.concepts.resampling import resample, training_rows
from icswidget.concepts.space import Space, space_of
from icswidget.inputs.samples import Sample
from icswidget.inputs.sources import Source
from icswidget.models.encoder import Encoder
from icswidget.models.layers import Site, has_positions, spatial_site
from icswidget.support.limits import require_memory
from icswidget.support.progress import track, warn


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
            items.source_for(layer)

    def entry(self, examples: Source, own_negatives: Source | None) -> Entry:
        return Entry(self.items(examples), self.items(own_negatives) if own_negatives else None)

    def items(self, source: Source) -> Items:
        return Items.of(source, self.encoder.network.feeder)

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

    def _features(self, items: Items, layer: str) -> torch.Tensor:
        if layer not in items.features:
            items.source_for(layer)
            items.read(self.encoder, self.spaces, self.fitting.augment, self.fitting.seed, self.progress)
        return items.features[layer]

    def average(self, layer: str) -> torch.Tensor:
        """The mean activation of the negatives that were set aside."""
        assert self.aside is not None
        if layer not in self.averages:
            self.averages.update(self.aside.averages(self.encoder, self.spaces, self.progress))
        return self.averages[layer]

    def typical_input(self, kind: str) -> Sample:
        assert self.aside is not None
        if kind not in self.typical:
            self.typical[kind] = self.aside.typical(self.encoder.network.feeder, kind)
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
            require_width(positive.shape[1], negative.shape[1], f"the concept {name!r}", layer)
            aside: set[str] = set()
            if self.aside and entry.negatives is None:
                self.average(layer)
                aside = set(self.aside.identities)
            own, other = entry.items.identities, negatives.identities
            ours, theirs, notes = training_rows(name, own, other, aside, self.fitting.augment)
            if not entry.cavs:
                entry.notes += [note for note in notes if note not in entry.notes]
                for note in notes:
                    warn(f"The concept {name!r} {note}")
            identities = [own[i] for i in ours] + [other[i] for i in theirs]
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
