"""The concept bank: named concepts with their features and directions. It runs no model, and it is never changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

import torch

from icswidget.concepts.directions import Directions
from icswidget.concepts.items import Fitting, Items, Negatives
from icswidget.concepts.sources import check_name
from icswidget.concepts.sources.base import ConceptFromFile, ConceptSource, Training
from icswidget.concepts.space import Space
from icswidget.inputs.previews import Preview
from icswidget.inputs.sources import Source
from icswidget.support.checks import nearest
from icswidget.support.progress import warn


@dataclass(frozen=True, eq=False)
class BankedConcept:
    source: ConceptSource
    items: Items
    own_negatives: Items | None
    # Directions follow from the features alone, so they are found when first needed and then remembered.
    found: dict[Space, Directions] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ConceptBank:
    """Each edit returns a new bank."""

    fitting: Fitting
    concepts: Mapping[str, BankedConcept]
    negatives: Negatives | None
    spaces: Mapping[str, Space] = field(default_factory=dict)  # by layer, also those that maps are drawn from
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))  # where the statistics run

    @property
    def definitions(self) -> list[tuple[str, ConceptSource]]:
        """Equal for two banks that hold the same concepts under the same names, whatever they are fitted to."""
        return [(name, concept.source) for name, concept in self.concepts.items()]

    @property
    def from_file(self) -> bool:
        """Whether some part came from a file, and so cannot be fitted again."""
        saved = any(isinstance(concept.source, ConceptFromFile) for concept in self.concepts.values())
        return saved or (self.negatives is not None and self.negatives.source is None)

    @property
    def data(self) -> list[Source]:
        """All that the concepts were read from."""
        common = [self.negatives.source] if self.negatives and self.negatives.source else []
        return [source for concept in self.concepts.values() for source in concept.source.data] + common

    def unread(self, layer: str) -> int:
        """How many passes of the model it would take to fit the concepts at this layer."""
        sets = [items for concept in self.concepts.values() for items in (concept.items, concept.own_negatives)]
        sets += [self.negatives.training] if self.negatives else []
        unread = [items.source for items in sets if items and self.spaces.get(layer) not in items.features]
        return sum(len(source or ()) for source in unread) * (1 + self.fitting.augment)

    def directions(self, name: str, layer: str, progress: bool) -> Directions:
        concept, space = self.concepts[self.known(name)], self.spaces[layer]
        if space not in concept.found:
            given = concept.items, concept.own_negatives, self.negatives, self.fitting
            began = perf_counter()
            found = concept.source.directions(Training(name, space, *given, self.device, progress))
            for note in () if concept.found else found.notes:
                warn(f"The concept {name!r} {note}")
            concept.found[space] = replace(found.to(self.device), seconds=perf_counter() - began)
        return concept.found[space]

    def negative_previews(self, name: str) -> Sequence[Preview]:
        negatives = self.concepts[name].own_negatives or (self.negatives and self.negatives.training)
        return negatives.previews if negatives else ()

    def known(self, name: str) -> str:
        if name not in self.concepts:
            raise ValueError(f"There is no concept {name!r}. {nearest(str(name), self.concepts)}")
        return name

    def free(self, name: str) -> str:
        if check_name(name) in self.concepts:
            raise ValueError(f"There is already a concept {name!r}. Choose another name, or remove that one first.")
        return name

    def with_concept(self, name: str, concept: BankedConcept) -> "ConceptBank":
        return replace(self, concepts={**self.concepts, self.free(name): concept})

    def renamed(self, name: str, new_name: str) -> "ConceptBank":
        if self.known(name) != new_name:
            self.free(new_name)
        return replace(self, concepts={new_name if key == name else key: one for key, one in self.concepts.items()})

    def without(self, name: str) -> "ConceptBank":
        if list(self.concepts) == [self.known(name)]:
            raise ValueError(f"{name!r} is the only concept. Add another before removing it.")
        return replace(self, concepts={key: concept for key, concept in self.concepts.items() if key != name})

    def to(self, device: torch.device) -> "ConceptBank":
        concepts = {
            name: replace(concept, found={space: found.to(device) for space, found in concept.found.items()})
            for name, concept in self.concepts.items()
        }
        return replace(self, concepts=concepts, device=device)
