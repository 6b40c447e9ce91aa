"""A concept that `discover` found. Its effect is measured by covering its region, and it has no ICS."""

from dataclasses import dataclass, replace
from typing import Any, Self

from icswidget.cav.definitions.base import ConceptDefinition, Training
from icswidget.cav.directions import Untested
from icswidget.data.preprocessor import Preprocessor
from icswidget.discovery.dictionary import FoundConcept


@dataclass(frozen=True, eq=False)
class DiscoveredConcept(ConceptDefinition):
    @classmethod
    def parse(cls, name: str, given: Any, preprocessor: Preprocessor, has_negatives: bool) -> Self | None:
        return cls(found=replace(given, kept=True)) if isinstance(given, FoundConcept) else None

    def directions(self, training: Training) -> Untested:
        return Untested("it was found inside the class, so its direction would beat shuffled labels by construction")
