"""A concept: a name for something that an edit takes out, that has regions, or that items show."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.tables.attributes import Attribute
from icswidget.interventions.edits.base import Edit, EditIntervention, as_edit, read_edited
from icswidget.interventions.intervention import Edited


@dataclass(frozen=True, eq=False)
class Concept:
    """A concept's items, together with negatives or an edit of its own. Pass it among the `concepts`.

    Args:
        examples: 20 to 50 items that show the concept, such as a folder of pictures, or an `ics.Phrase` that chooses
            them.
        negatives: Items without the concept, which take the place of the common negatives for it. Whatever else
            separates the two sets is counted as the concept, so choose ones that are like its items in all else.
        edit: An edit that takes the concept out of an example, or anything that `ics.Edit` takes. With one, the
            concept's effect on the class's probability is always measured. Without one, an edit is looked for, and if
            none is found the effect is only bounded or cannot be told.

    Example:
        >>> stripes = ics.Concept("concepts/striped", negatives="concepts/dotted", edit=ics.edits.Blur())
        >>> ics.explore(model, "photos/zebra", {"stripes": stripes}, negatives="random/", preprocess=processor)
    """

    examples: Any
    negatives: Any = None
    edit: Any = None


class FoundRegions(ABC):
    """A concept that has a region in each example, which one layer of one model gives. `discovery` finds them."""

    @property
    @abstractmethod
    def _origin(self) -> tuple[str, str]:
        """The hash of that model's weights, and the layer's name."""


@dataclass(frozen=True, eq=False)
class ConceptDefinition:
    """A concept once its data has been read. It knows no model. Those with CAVs are of a subclass in `cav`."""

    items: Dataset | None = None
    negatives: Dataset | None = None  # its own, in place of the common ones
    notes: tuple[str, ...] = ()  # each follows "The concept <name>"
    edit: Edit | None = None  # takes it out of an example, so that its effect is measured
    attribute: Attribute | None = None  # says which of `items` have it, so that its effect is adjusted
    found: FoundRegions | None = None  # gives it a region in each example, which is covered to measure its effect
    unasked: bool = False  # the user did not ask for its edit, so a failure of that is no error

    @property
    def is_taken_out(self) -> bool:
        """Whether its edit is known to remove it. One that comes with items does, by the terms of `Concept`."""
        return self.edit is not None and self.items is not None

    # The keys of the examples that an edit with something for each example was first used on.
    made_for: list[bytes] = field(default_factory=list)

    @property
    def data(self) -> list[Dataset]:
        return [dataset for dataset in (self.items, self.negatives, self._edited) if dataset]

    @property
    def stand_in_negatives(self) -> Dataset | None:
        """What serves as the common negatives if the user gave none."""
        return self.items if self.attribute else None

    @property
    def why_no_cav(self) -> str:
        """The cause to name when a CAV is asked of a concept with no items."""
        if self.found:
            return "it was found inside the class, so its direction would beat shuffled labels by construction"
        return "it is only an edit, with no items to find its direction from"

    @property
    def _edited(self) -> Dataset | None:
        how = getattr(self.edit, "_how", None)
        return how if isinstance(how, Dataset) else None

    def apply_edit(self, name: str, examples: Dataset, preprocessor: Preprocessor, estimator: Any = None) -> Edited:
        """It is quick, and is called before the long work so that an edit that cannot apply is met early."""
        assert self.edit is not None
        self._require_made_for(name, examples)
        edited = EditIntervention(name, self.edit, estimator).apply(examples, preprocessor)
        if not self.unasked:
            edited.dataset.key(0)
        return edited

    def _require_made_for(self, name: str, examples: Dataset) -> None:
        if len(self.made_for) != len(examples):
            return
        for index, key in enumerate(self.made_for):
            if examples.key(index) != key:
                raise ValueError(
                    f"The edit {name!r} was given example by example, and {examples.describe(index)} is not "
                    "the one that it was first used with. Remove the concept, and add it with an edit for these."
                )

    def note_use(self, examples: Dataset) -> None:
        if self.edit and self.edit._listed and not self.made_for:
            self.made_for.extend([examples.key(index) for index in range(len(examples))])

    def renewed(self) -> Self:
        """Take up the data as it is now if that has changed, and otherwise give this very concept."""
        items = self.items.renewed() if self.items else None
        negatives = self.negatives.renewed() if self.negatives else None
        edited = self._edited.renewed() if self._edited else None
        if edited is not self._edited:
            return replace(self, items=items, negatives=negatives, edit=Edit(edited), made_for=[])
        if items is self.items and negatives is self.negatives:
            return self
        return replace(self, items=items, negatives=negatives)


def read_edit(name: str, given: Any, preprocessor: Preprocessor) -> Edit:
    """Examples that are already edited are read at once, like all of a concept's data."""
    edit = as_edit(given)
    if type(edit) is Edit and edit._listed:
        return Edit(read_edited(edit._how, name, preprocessor))
    return edit


def apply_edits(
    concepts: Mapping[str, ConceptDefinition], examples: Dataset, preprocessor: Preprocessor, estimator: Any = None
) -> dict[str, Edited]:
    """Give the examples after each concept's edit. An `estimator` may know the categories of a table's columns."""
    with_edits = {name: concept for name, concept in concepts.items() if concept.edit}
    return {name: concept.apply_edit(name, examples, preprocessor, estimator) for name, concept in with_edits.items()}
