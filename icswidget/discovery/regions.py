"""Where a found concept lies in some examples, and what pasting it onto others does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from icswidget.data.display import Preview, Shown
from icswidget.discovery.dictionary import ComponentMap, FoundConcept, Group, Tally
from icswidget.discovery.segmenters.base import Unit
from icswidget.effects.effect import Effect, EffectRules
from icswidget.support.records import Count, Index
from icswidget.support.statistics import Array

_TYPICAL_WORDS = 6


class Pasting(NamedTuple):
    """The rise in the class's probability when a region is pasted onto examples of other classes."""

    rise: float
    low: float
    high: float
    control: float  # the rise when another part of the same example is pasted
    flip_rate: float  # the share of them that the model then puts in the class
    pairs: Count  # one for each example that was pasted onto
    sources: Index = 0  # the examples that the regions came from; a file of format 9 has 0, and one for each pair


@dataclass(frozen=True, eq=False)
class ConceptRegions:
    """One found concept in each of some examples."""

    concept: FoundConcept
    unit: Unit
    input: str  # the name that previews give to the input that it lies on, if there are several
    maps: Sequence[ComponentMap]  # of each example; the concepts of one dictionary share the list
    pasting: Pasting | None = None
    tallies: Sequence[Sequence[Tally]] = ()  # for a table, those of each of its groups in these examples

    def units(self, example: int) -> Array:
        """Mark the cells, words or columns of one example that belong to the concept."""
        return self.maps[example].of(self.concept)

    @cached_property
    def areas(self) -> Array:
        return np.array([component_map.of(self.concept).mean() for component_map in self.maps])

    @property
    def area(self) -> float:
        """The mean share of an example that it takes up; for a table, the share of the rows that are in its group."""
        if self.unit == "column":
            return float((self.areas > 0).mean())
        return float(self.areas.mean())

    @cached_property
    def strength(self) -> Array:
        members = list(self.concept.members)
        return np.array([component_map.strength[members].max() for component_map in self.maps])

    @property
    def in_pictures(self) -> bool:
        return self.unit == "cell" and self.maps[0].labels.ndim == 2

    def is_too_large(self, effect: Effect, rules: EffectRules) -> bool:
        """Say whether covering it matters, but leaves no room for a control."""
        return abs(effect.value) >= rules.notable and bool(self.areas[self.areas > 0].mean() > rules.widest_region)

    def overlap(self, other: "ConceptRegions") -> float:
        """Give the intersection over the union of two concepts' regions in the same examples."""
        pairs = [(self.units(index), other.units(index)) for index in range(len(self.maps))]
        if any(ours.shape != theirs.shape for ours, theirs in pairs):
            return 0.0
        union = sum((ours | theirs).sum() for ours, theirs in pairs)
        return float(sum((ours & theirs).sum() for ours, theirs in pairs) / max(1, union))

    def best(self, most: int) -> list[int]:
        """List the examples in which it is strongest."""
        strongest = np.argsort(-self.strength, kind="stable")[:most].tolist()
        return [index for index in strongest if self.areas[index]]

    def shown(self, preview: Preview) -> Shown:
        """Pick the part of an example's preview that its region lies on."""
        return next((part for part in preview.get("others", ()) if part.get("name") == self.input), preview)

    @property
    def groups(self) -> list[Group]:
        """For a table, what sets apart the rows of each of its components."""
        groups = self.concept.dictionary.groups
        return [groups[member] for member in self.concept.members] if groups else []

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for group in self.groups for name in group.columns))

    @cached_property
    def typical_words(self) -> list[str]:
        """For text, the words that are both common in it and special to it."""
        if self.unit != "word":
            return []
        inside: Counter[str] = Counter()
        everywhere: Counter[str] = Counter()
        for component_map in self.maps:
            words = [word.lower() for word in component_map.words]
            everywhere.update(words)
            inside.update(compress(words, component_map.of(self.concept)))
        ranked = sorted(inside, key=lambda word: -(inside[word] ** 3) / everywhere[word] ** 2)
        return ranked[:_TYPICAL_WORDS]


class RegionsByConcept(list[ConceptRegions | None]):
    """An entry for each of a result's concepts, which is None unless it was found. A file packs them together."""
