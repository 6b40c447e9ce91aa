"""Concepts' items on their way through the model: each once, however many concepts hold it."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from icswidget.cav.space import Space
from icswidget.data.dataset import Dataset, Lazy, Store
from icswidget.models.activations import ActivationExtractor, LayerRecords
from icswidget.support.progress import checkpoint, track
from icswidget.support.statistics import Array


class Place(NamedTuple):
    """Where an item's features are."""

    matrix: torch.Tensor
    row: int
    shape: tuple[int, ...]  # of the activation that they came from


class Seen(NamedTuple):
    """What concepts need of an item."""

    identity: str
    sketch: torch.Tensor | None
    edges: Array | None
    logits: torch.Tensor | None
    places: Mapping[Space, Place]

    @classmethod
    def of(cls, records: LayerRecords, spaces: Sequence[Space]) -> "Seen":
        first, places = records[spaces[0].layer], {}
        for space in spaces:
            a = records[space.layer].activation
            places[space] = Place(at_least_single(space.features(a[None])), 0, tuple(a.shape))
        return cls(first.identity.hex(), first.sketch, first.edges, first.logits, places)


@dataclass
class Reading:
    """One round of reading. Unlike the encoder's cache, `seen` drops nothing: it points into the concepts' features."""

    activations: ActivationExtractor
    spaces: Sequence[Space]
    copies: int  # altered ones, of each item
    seed: int
    progress: bool
    seen: dict[Hashable, Seen] = field(default_factory=dict)

    def rows(self, dataset: Dataset) -> tuple[Dataset, list[Hashable]]:
        """The items, then the altered copies of each in turn, with keys that are equal for equal rows."""
        keys: list[Hashable] = []
        for index in range(len(dataset)):
            checkpoint()
            keys.append(dataset.key(index))
        if not (copies := self.copies):
            return dataset, keys
        names = [name for name in dataset.names for _ in range(copies)]
        items = Lazy(len(names), lambda i: dataset.modality.altered(dataset, i // copies, [self.seed, i % copies]))
        altered = Dataset.of(dataset.title, dataset.modality, Store(items, private=True), names)
        return dataset + altered, [*keys, *((key, copy) for key in keys for copy in range(copies))]

    def stream(
        self, rows: Dataset, keys: Sequence[Hashable], spaces: Sequence[Space], with_logits: int
    ) -> Iterator[tuple[int, Seen]]:
        """Each row in turn, of which the first `with_logits` have logits. The caller adds each to `seen`."""
        new: dict[Hashable, int] = {}
        for index, key in enumerate(keys):
            seen = self.seen.get(key)
            if not seen or set(spaces) - seen.places.keys() or (index < with_logits and seen.logits is None):
                new.setdefault(key, index)
        parts = self.activations.stream(rows.take(new.values()), [space.layer for space in spaces])
        encoded = (records for _, part in parts for records in part)
        with track(f"Reading {rows.title}", len(rows), self.progress) as advance, closing(parts):
            for index, key in enumerate(keys):
                yield index, Seen.of(next(encoded), spaces) if new.get(key) == index else self.seen[key]
                advance(1)


def at_least_single(values: torch.Tensor) -> torch.Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))
