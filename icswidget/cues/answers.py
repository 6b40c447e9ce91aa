"""What a model answers when a cue is swapped, and the counts that follow from that."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from icswidget.cues.finders import AnyCue
from icswidget.data.display import Preview
from icswidget.effects.effect import Effect
from icswidget.support.records import Index, Record
from icswidget.support.statistics import Array

ANY_CLASS = -1  # an example that has lost a cue may go to any other


class Answers(Record, frozen=True):
    """What a model says of some examples before and after a change."""

    examples: np.ndarray  # their positions
    labels: np.ndarray
    towards: np.ndarray  # the class that each speaks for after the swap
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        return cls(*map(np.concatenate, zip(*map(structs.astuple, parts), strict=True)))

    def at(self, rows: Array) -> "Answers":
        return Answers(*(column[rows] for column in structs.astuple(self)))

    @property
    def right(self) -> int:
        return int((self.before == self.labels).sum())

    @property
    def flips(self) -> Array:
        """Mark the right answers that go wrong."""
        return (self.before == self.labels) & (self.after != self.labels)

    @property
    def follows(self) -> Array:
        """Mark those that go where the cue points. Mere damage sends them anywhere."""
        return self.flips & ((self.after == self.towards) | (self.towards == ANY_CLASS))

    def share(self, marks: Array) -> float:
        """Give the share of the right answers that are marked."""
        return float(marks.sum() / max(1, self.right))


class Shown(Record, frozen=True):
    """An example before and after the swap."""

    example: Index
    name: str
    label: Index
    before: Preview
    after: Preview
    answers: tuple[Index, Index]


class Swap(Record, frozen=True):
    cue: AnyCue
    swapped: Answers
    control: Answers | None  # it is not run if the swap alone rules out a flag
    given: Effect | None  # the rise of the class in the other classes' examples, if the cue can be given
    shown: Sequence[Shown]
    full: bool  # otherwise it was stopped, since too few answers follow the cue

    @property
    def lost_to_control(self) -> float:
        return self.control.share(self.control.flips) if self.control else 0.0

    @property
    def flipped(self) -> float:
        """The share of the right answers that go wrong, less the control's."""
        return self.swapped.share(self.swapped.flips) - self.lost_to_control

    @property
    def p(self) -> float:
        """Fisher's exact test, on one side, of whether more go wrong than under the control."""
        from scipy.stats import hypergeom

        swapped, control = self.swapped, self.control
        if control is None:
            return 1.0
        law = hypergeom(swapped.right + control.right, swapped.flips.sum() + control.flips.sum(), swapped.right)
        return float(law.sf(swapped.flips.sum() - 1))

    @property
    def accuracy(self) -> tuple[float, float]:
        """Of the examples that were swapped, as given and after it."""
        answers = self.swapped
        return float(np.mean(answers.before == answers.labels)), float(np.mean(answers.after == answers.labels))
