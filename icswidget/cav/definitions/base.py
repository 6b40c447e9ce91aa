"""What every source of a concept must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch

from icswidget.cav.directions import Directions, Untested
from icswidget.cav.items import Fitting, Items, Negatives
from icswidget.cav.space import Space
from icswidget.data.attributes import Attribute
from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.discovery.dictionary import FoundConcept
from icswidget.interventions.edited import Editing
from icswidget.interventions.edits.base import Edit, as_edit, read_edited
from icswidget.storage.parts import Distinction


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
class ConceptDefinition(ABC):
    """What defines a concept. It knows no model: the engine runs its items and negatives, and hands back features."""

    items: Dataset | None = None
    negatives: Dataset | None = None  # its own, in place of the common ones
    notes: tuple[str, ...] = ()  # each follows "The concept <name>"
    edit: Edit | None = None  # takes it out of an example, so that its effect is measured
    attribute: Attribute | None = None  # says which of `items` have it, so that its effect is adjusted
    found: FoundConcept | None = None  # gives it a region in each example, which is covered to measure its effect
    distinctions: list[Distinction] | None = None  # what set its items apart, if a file has left only that of them
    unasked: bool = False  # the user did not ask for its edit, so a failure of that is no error
    # The keys of the examples that an edit with something for each example was first used on.
    made_for: list[bytes] = field(default_factory=list)

    @classmethod
    def parse(cls, name: str, given: Any, preprocessor: Preprocessor, has_negatives: bool) -> Self | None:
        """The concept that the user means by `given`, or None if that is not for this kind of source."""
        return None

    @abstractmethod
    def directions(self, training: Training) -> Directions | Untested: ...

    @property
    def data(self) -> list[Dataset]:
        return [dataset for dataset in (self.items, self.negatives, self._edited) if dataset]

    @property
    def stand_in_negatives(self) -> Dataset | None:
        """What serves as the common negatives if the user gave none."""
        return self.items if self.attribute else None

    @property
    def _edited(self) -> Dataset | None:
        how = getattr(self.edit, "_how", None)
        return how if isinstance(how, Dataset) else None

    def require_made_for(self, editing: Editing) -> None:
        examples = editing.examples
        for index in range(len(examples)) if len(self.made_for) == len(examples) else ():
            if examples.key(index) != self.made_for[index]:
                raise ValueError(
                    f"The edit {editing.name!r} was given example by example, and {examples.describe(index)} is not "
                    "the one that it was first used with. Remove the concept, and add it with an edit for these."
                )

    def note_use(self, examples: Dataset) -> None:
        if self.edit and self.edit._listed and not self.made_for:
            self.made_for.extend([examples.key(index) for index in range(len(examples))])

    def renewed(self) -> Self:
        """With the data as it is now if that has changed, and otherwise this very concept."""
        items, negatives = self.items and self.items.renewed(), self.negatives and self.negatives.renewed()
        if (old := self._edited) and (edited := old.renewed()) is not old:
            return replace(self, items=items, negatives=negatives, edit=Edit(edited), made_for=[])
        same = items is self.items and negatives is self.negatives
        return self if same else replace(self, items=items, negatives=negatives)


class ConceptFromFile(ConceptDefinition):
    """A concept from a file, which has the directions that it was saved with and can have no others."""

    def directions(self, training: Training) -> Directions:
        raise not_in_file(training.space.layer)


def read_edit(name: str, given: Any, preprocessor: Preprocessor) -> Edit:
    """Examples that are already edited are read at once, like all of a concept's data."""
    edit = as_edit(given)
    return Edit(read_edited(edit._how, name, preprocessor)) if type(edit) is Edit and edit._listed else edit


def not_in_file(layer: str) -> ValueError:
    return ValueError(
        f"This explainer was loaded from a file, which holds no CAVs for the layer {layer!r} and not the items "
        "to fit them. Make a new ConceptExplainer with that layer."
    )
