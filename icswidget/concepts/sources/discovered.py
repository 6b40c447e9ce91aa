"""A concept that `discover` found. Its effect is measured by covering its region, and it has no ICS."""

from dataclasses import dataclass, replace
from typing import Any, Self

from icswidget.concepts.directions import Untested
from icswidget.concepts.discovery.dictionary import FoundConcept
from icswidget.concepts.sources.base import ConceptSource, Training
from icswidget.inputs.feeder import Feeder


@dataclass(frozen=True, eq=False)
class DiscoveredConcept(ConceptSource):
    @classmethod
    def parse(cls, name: str, given: Any, feeder: Feeder, has_negatives: bool) -> Self | None:
        return cls(found=replace(given, kept=True)) if isinstance(given, FoundConcept) else None

    def directions(self, training: Training) -> Untested:
        return Untested("it was found inside the class, so its direction would beat shuffled labels by construction")
