"""What every definition of a concept with CAVs must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import torch

from icswidget.cav.directions import Directions, Space, Untested
from icswidget.cav.items import Items, Negatives
from icswidget.cav.options import Fitting
from icswidget.cav.record import Distinction
from icswidget.data.preprocessor import Preprocessor
from icswidget.effects.concept import ConceptDefinition
from icswidget.models.layers import NO_LAYER_CAUSE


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

    @property
    def in_baseline(self) -> set[str]:
        """The identities of the common negatives that are kept for the baselines."""
        return set(self.common_negatives.baseline.identities if self.common_negatives else ())


@dataclass(frozen=True, eq=False)
class CavConcept(ConceptDefinition, ABC):
    """A concept that has directions. The engine runs its items and negatives, and hands back their features."""

    distinctions: list[Distinction] | None = None  # what set its items apart, if a file has left only that of them

    @classmethod
    def parse(cls, name: str, given: Any, preprocessor: Preprocessor, has_negatives: bool) -> Self | None:
        """Read the concept that the user means by `given`, or return None if that is not of this kind."""
        return None

    @abstractmethod
    def directions(self, training: Training) -> Directions | Untested: ...


class ConceptFromFile(CavConcept):
    """A concept from a file, which has the directions that it was saved with and can have no others."""

    def directions(self, training: Training) -> Directions:
        raise not_in_file(training.space.layer)


class ConceptWithoutLayer(CavConcept):
    """Stands for items, a phrase or a found concept, in a model with no layers. Only its edit can be measured."""

    def directions(self, training: Training) -> Untested:
        return Untested(NO_LAYER_CAUSE)


def not_in_file(layer: str) -> ValueError:
    return ValueError(
        f"This explainer was loaded from a file, which holds no CAVs for the layer {layer!r} and not the items "
        "to fit them. Make a new ConceptExplainer with that layer."
    )
