"""Found concepts in a file. They share their dictionaries, and the examples' small arrays are packed end to end."""

import math
from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np

from icswidget.discovery.dictionary import ComponentMap, Dictionary, FoundConcept, Tally
from icswidget.discovery.regions import ConceptRegions, Pasting, RegionsByConcept
from icswidget.discovery.segmenters.base import Unit
from icswidget.storage.checks import INTEGER, require, require_array
from icswidget.support.records import Count, Index, Record


class SavedFound(Record, frozen=True):
    dictionary: Index  # among those of the file
    members: Sequence[Index]
    kept: bool
    suggestion: str | None
    pasting: Pasting | None = None
    tallies: Sequence[Sequence[Tally]] = ()

    @classmethod
    def of(cls, concept: FoundConcept, dictionaries: list[Dictionary], pasting: Pasting | None = None) -> Self:
        return cls(dictionaries.index(concept.dictionary), concept.members, concept.kept, concept.suggestion, pasting)

    def concept(self, dictionaries: Sequence[Dictionary]) -> FoundConcept:
        dictionary = dictionaries[self.dictionary]
        require(max(self.members) < len(dictionary.stability), "a found concept")
        return FoundConcept(dictionary, tuple(self.members), self.kept, self.suggestion)


class PackedMaps(Record, frozen=True):
    """Where one dictionary's components lie, in all the examples."""

    unit: Unit
    input: str
    labels: np.ndarray  # of every example's units
    shapes: Sequence[Sequence[Count]]  # of each example's units
    sides: Sequence[Sequence[Count]]  # of each example's positions
    strength: np.ndarray  # (examples, components)
    words: Sequence[Sequence[str]]
    owners: np.ndarray  # of every text's tokens

    @classmethod
    def of(cls, regions: ConceptRegions) -> Self:
        maps = regions.maps
        return cls(
            unit=regions.unit,
            input=regions.input,
            labels=np.concatenate([example.labels.ravel() for example in maps]),
            shapes=[example.labels.shape for example in maps],
            sides=[example.sides for example in maps],
            strength=np.stack([example.strength for example in maps]),
            words=[example.words for example in maps],
            owners=np.array([owner for example in maps for owner in example.owners], np.int32),
        )

    def maps(self, dictionary: Dictionary) -> list[ComponentMap]:
        self._check(dictionary)
        labels = np.split(self.labels, np.cumsum([math.prod(shape) for shape in self.shapes])[:-1])
        owners = np.split(self.owners, np.cumsum([sides[0] for sides in self.sides])[:-1])
        return [
            ComponentMap(
                labels[i].reshape(shape), self.strength[i], tuple(self.sides[i]), self.words[i], owners[i].tolist()
            )
            for i, shape in enumerate(self.shapes)
        ]

    def _check(self, dictionary: Dictionary) -> None:
        require_array(self.labels, "the regions", sum(map(math.prod, self.shapes)), kinds=INTEGER)
        require_array(self.strength, "the concepts' strength", len(self.shapes), len(dictionary.stability))
        for shape, sides, words in zip(self.shapes, self.sides, self.words, strict=True):
            require(0 < len(shape) == len(sides) < 4, "a region's shape")
            require(list(shape) == [len(words)] if self.unit == "word" else not words, "a region's shape")
        if self.unit == "word":
            tokens = [sides[0] for sides in self.sides]
            require_array(self.owners, "the words' tokens", sum(tokens), kinds=INTEGER)
            most = np.repeat([len(words) for words in self.words], tokens)
            require(((self.owners >= -1) & (self.owners < most)).all(), "the words' tokens")


class PackedRegions(Record, frozen=True):
    dictionaries: Sequence[Dictionary]
    maps: Sequence[PackedMaps]  # one for each dictionary
    concepts: Sequence[SavedFound | None]


def require_dictionary(dictionary: Dictionary) -> None:
    components = dictionary.factors.components
    require_array(components, "a dictionary", None, None)
    n, width = components.shape
    require(np.isfinite(components).all() and {len(dictionary.groups), len(dictionary.halos)} <= {0, n}, "a dictionary")
    require_array(dictionary.stability, "a dictionary's stability", n)
    if dictionary.sketches is not None:
        require_array(dictionary.sketches, "a dictionary's examples", len(dictionary.fitted_to), None)
    if dictionary.floors is not None:
        grid = [None] * max(1, dictionary.floors.ndim - 1)
        require_array(dictionary.floors, "a dictionary's floors", n, *grid)
    if dictionary.factors.centre is not None:
        require_array(dictionary.factors.centre, "a dictionary's centre", width // 2)


def _saved(regions: ConceptRegions, dictionaries: list[Dictionary]) -> SavedFound:
    return SavedFound.of(regions.concept, dictionaries, regions.pasting).replace(tallies=regions.tallies)


def pack(value: Any) -> Any:
    """Turn the one type that a file cannot hold as it is into records, and leave any other value alone."""
    if not isinstance(value, RegionsByConcept):
        return value
    by_dictionary = {regions.concept.dictionary: regions for regions in value if regions}
    dictionaries = list(by_dictionary)
    return PackedRegions(
        [dictionary.for_saving() for dictionary in dictionaries],
        [PackedMaps.of(regions) for regions in by_dictionary.values()],
        [_saved(regions, dictionaries) if regions else None for regions in value],
    )


def unpack(kind: type, value: Any) -> Any:
    """Undo `pack`, as msgspec's hook for the types that it does not know."""
    if kind is not RegionsByConcept:
        return value
    packed = msgspec.convert(value, PackedRegions)
    maps = []
    for dictionary, packed_maps in zip(packed.dictionaries, packed.maps, strict=True):
        require_dictionary(dictionary)
        maps.append(packed_maps.maps(dictionary))

    def regions(found: SavedFound) -> ConceptRegions:
        where = packed.maps[found.dictionary]
        concept = found.concept(packed.dictionaries)
        return ConceptRegions(concept, where.unit, where.input, maps[found.dictionary], found.pasting, found.tallies)

    return RegionsByConcept(regions(found) if found else None for found in packed.concepts)
