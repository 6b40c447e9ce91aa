"""What every cue can do."""

from collections.abc import Callable, Sequence
from enum import StrEnum, auto
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from icswidget.cues.survey import Contrast, Sides, Survey
from icswidget.data.dataset import Dataset
from icswidget.data.display import Preview
from icswidget.data.preprocessor import Preprocessor
from icswidget.interventions.intervention import Edited
from icswidget.models.model import Model
from icswidget.support.records import Index, Record
from icswidget.support.statistics import Array

Change = Callable[[int], Any]  # from an example's position to the picture, text or cells that are made of it


class Kind(StrEnum):
    """The values stand in the table of findings."""

    STYLE = auto()
    MARK = auto()
    SURROUNDINGS = auto()
    PHRASE = auto()
    FORMAT = auto()
    COLUMN = auto()
    DEFAULT = auto()
    CONCEPT = auto()
    EDIT = auto()
    ANNOTATION = auto()


class Medium(Protocol):
    """The part of the examples that a cue lies in: their pictures, one of their texts, or their columns."""

    @property
    def examples(self) -> Dataset: ...

    def edited(self, examples: Sequence[int], change: Change) -> Edited: ...

    def previews(self, example: int, change: Change, preprocessor: Preprocessor) -> tuple[Preview, Preview]:
        """Show an example before and after a change."""


class Changes(NamedTuple):
    """What is done to some examples. A cue that can be moved one way only has one of the two on each side."""

    examples: list[int]
    swap: Change | None
    control: Change | None  # the same operation, where it should mean nothing


class Exchange(NamedTuple):
    """A cue taken from its class's examples, and given to those of other classes."""

    medium: Medium
    own: Changes
    others: Changes
    instead: Sequence[int] = ()  # the class whose cue each of the own examples gets in its place, if it gets one


class Cue(Record, frozen=True, tag_field="type"):
    """A cue is plain data, so it can be saved, and tried on other examples and other models."""

    name: str
    target: Index  # the class that it speaks for

    kind: ClassVar[Kind]

    @property
    def specificity(self) -> float:
        """How much its flips count in the order of the flags.

        A mark also shifts a picture's colours, noise also makes it sharper, and surroundings carry along whatever mark
        or style lies in them. So of two cues that flip about as much, the narrower is the likelier cause.
        """
        return {Kind.MARK: 1.6, Kind.SURROUNDINGS: 0.6}.get(self.kind, 1.0)

    @property
    def is_subject(self) -> bool:
        """Whether it is what the class is about, as "great" is in good reviews. It is then never flagged."""
        return False

    @property
    def is_plain_column(self) -> bool:
        """Whether it is a column whose values give no class away."""
        return False

    def may_be_natural(self, surroundings_differ: bool) -> bool:
        """Say whether the subject could account for it, as a forest does for a green cast."""
        return False

    def __repr__(self) -> str:
        return f"<{self.kind} cue {self.name!r} of class {self.target}>"

    def sides(self, survey: Survey, contrast: Contrast) -> Sides:
        """Choose the examples to swap it between."""
        return contrast.held_out

    def with_samples(self, survey: Survey, model: Model, sides: Sides) -> Self:
        """Keep what it would borrow from these examples, so that it can be given to examples that all lack it."""
        return self

    def without_samples(self) -> Self:
        return self

    def exchange(self, survey: Survey, model: Model, sides: Sides) -> Exchange:
        """Swap it between these examples of the survey's. It raises `UntestableError` if it cannot."""
        raise NotImplementedError

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        """Say which of these examples have it: 1, 0, or NaN where that cannot be told."""
        raise NotImplementedError
