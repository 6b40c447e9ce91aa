"""A concept given by an edit alone. Its effect is measured, and it has no direction."""

from dataclasses import dataclass
from typing import Any, Self

from icswidget.cav.definitions.base import ConceptDefinition, Training, read_edit
from icswidget.cav.directions import Untested
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.edits.base import Edit


@dataclass(frozen=True, eq=False)
class EditedConcept(ConceptDefinition):
    @classmethod
    def parse(cls, name: str, given: Any, preprocessor: Preprocessor, has_negatives: bool) -> Self | None:
        bare_function = callable(given) and not hasattr(given, "__len__")
        return cls(edit=read_edit(name, given, preprocessor)) if isinstance(given, Edit) or bare_function else None

    def directions(self, training: Training) -> Untested:
        return Untested("it is only an edit, with no items to find its direction from")
