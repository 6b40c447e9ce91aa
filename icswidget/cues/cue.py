"""What every cue can do, and why one may not be tested."""

from collections.abc import Callable, Sequence
from enum import StrEnum, auto
from typing import ClassVar, NamedTuple

from PIL import Image

from icswidget.cues.album import Album
from icswidget.cues.survey import Sides, Survey
from icswidget.models.model import Model
from icswidget.support.records import Index, Record
from icswidget.support.statistics import Array

Change = Callable[[int], Image.Image]  # from an example's position to the picture that is made of it


class Kind(StrEnum):
    """The values stand in the table of findings."""

    STYLE = auto()
    MARK = auto()
    SURROUNDINGS = auto()
    DEFAULT = auto()
    CONCEPT = auto()
    EDIT = auto()
    ANNOTATION = auto()


class Changes(NamedTuple):
    """What is done to some examples. A cue that can be moved one way only has one of the two on each side."""

    examples: list[int]
    swap: Change | None
    control: Change | None  # the same operation, where it should mean nothing


class Exchange(NamedTuple):
    """A cue taken from its class's examples, and given to those of other classes."""

    album: Album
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

    def may_be_natural(self, surroundings_differ: bool) -> bool:
        """Say whether what the pictures show could account for it, as a forest does for a green cast."""
        return False

    def __repr__(self) -> str:
        return f"<{self.kind} cue {self.name!r} of class {self.target}>"

    def exchange(self, survey: Survey, model: Model, sides: Sides) -> Exchange:
        """Swap it between these examples of the survey's. It raises `UntestableError` if it cannot."""
        raise NotImplementedError

    def presence(self, survey: Survey, model: Model, examples: list[int]) -> Array:
        """Say which of these examples have it: 1, 0, or NaN where that cannot be told."""
        raise NotImplementedError
