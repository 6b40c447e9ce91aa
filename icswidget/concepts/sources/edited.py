"""A concept given by an edit alone. Its effect is measured, and it has no direction."""

from dataclasses import dataclass
from typing import Any, Self

from icswidget.concepts.directions import Untested
from icswidget.concepts.sources.base import ConceptSource, Training, read_edit
from icswidget.edits.base import Edit
from icswidget.inputs.feeder import Feeder


@dataclass(frozen=True, eq=False)
class EditedConcept(ConceptSource):
    @classmethod
    def parse(cls, name: str, given: Any, feeder: Feeder, has_negatives: bool) -> Self | None:
        bare_function = callable(given) and not hasattr(given, "__len__")
        return cls(edit=read_edit(name, given, feeder)) if isinstance(given, Edit) or bare_function else None

    def directions(self, training: Training) -> Untested:
        return Untested("it is only an edit, with no items to find its direction from")
