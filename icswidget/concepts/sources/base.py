"""What every source of a concept must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from icswidget.concepts.directions import Directions
from icswidget.concepts.items import Fitting, Items, Negatives
from icswidget.concepts.space import Space
from icswidget.inputs.sources import Source


@dataclass(frozen=True)
class Training:
    """All that there is to find one concept's directions from, at one layer."""

    name: str
    space: Space
    items: Items
    own_negatives: Items | None
    common_negatives: Negatives | None
    fitting: Fitting
    device: torch.device
    progress: bool


@dataclass(frozen=True, eq=False)
class ConceptSource(ABC):
    """What defines a concept. It knows no model: the engine runs its items and negatives, and hands back features."""

    items: Source | None = None
    negatives: Source | None = None  # its own, in place of the common ones
    notes: tuple[str, ...] = ()  # each follows "The concept <name>"

    @classmethod
    def parse(cls, name: str, given: Any, preprocess: Any, has_negatives: bool) -> Self | None:
        """The concept that the user means by `given`, or None if that is not for this kind of source."""
        return None

    @abstractmethod
    def directions(self, training: Training) -> Directions: ...

    @property
    def data(self) -> list[Source]:
        return [source for source in (self.items, self.negatives) if source]

    def renewed(self) -> Self:
        """With the data as it is now if that has changed, and otherwise this very concept."""
        items, negatives = self.items and self.items.renewed(), self.negatives and self.negatives.renewed()
        same = items is self.items and negatives is self.negatives
        return self if same else replace(self, items=items, negatives=negatives)


class ConceptFromFile(ConceptSource):
    """A concept from a file, which has the directions that it was saved with and can have no others."""

    def directions(self, training: Training) -> Directions:
        raise not_in_file(training.space.layer)


def not_in_file(layer: str) -> ValueError:
    return ValueError(
        f"This explainer was loaded from a file, which holds no CAVs for the layer {layer!r} and not the items "
        "to fit them. Make a new ConceptExplainer with that layer."
    )
