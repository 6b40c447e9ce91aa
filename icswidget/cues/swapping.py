"""The one test of a cue: swap it between the classes, and count the right answers that go wrong."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from icswidget.cues.album import Album
from icswidget.cues.cue import Change, Changes, Exchange
from icswidget.cues.finders import AnyCue
from icswidget.data.display import Preview
from icswidget.data.previews import Previews
from icswidget.effects.effect import Effect
from icswidget.effects.measure import Experiment, measure, outputs_after
from icswidget.support.records import Index, Record
from icswidget.support.statistics import Array, share_interval

_FIRST_LOOK = 8  # examples of each side
_WORTH_GOING_ON = 0.2  # the share of the answers' margin, in log-odds, that a first look must take away
_SHOWN = 4  # examples before and after


class Answers(Record, frozen=True):
    """What a model says of some examples after a change."""

    examples: np.ndarray  # their positions
    labels: np.ndarray
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        columns = zip(*((part.examples, part.labels, part.before, part.after) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @property
    def flips(self) -> Array:
        """For each right answer, whether it goes wrong."""
        return (self.after != self.labels)[self.before == self.labels]


class Shown(Record, frozen=True):
    """An example before and after the swap."""

    example: Index
    name: str
    label: Index
    before: Preview
    after: Preview
    answers: tuple[Index, Index]


class Swap(Record, frozen=True, dict=True):
    cue: AnyCue
    swapped: Answers
    control: Answers
    given: Effect | None  # the rise of the class in the other classes' examples, if the cue can be given
    shown: Sequence[Shown]
    full: bool  # otherwise a first look showed that the model ignores the cue

    @property
    def flipped(self) -> float:
        """The share of the right answers that go wrong, less the control's."""
        return _share(self.swapped.flips) - _share(self.control.flips)

    @property
    def interval(self) -> tuple[float, float]:
        """Newcombe's, from Wilson's for the two shares. They share examples, so it errs towards being wide."""
        swapped, control = (_reaches(answers.flips) for answers in (self.swapped, self.control))
        return self.flipped - np.hypot(swapped[0], control[1]), self.flipped + np.hypot(swapped[1], control[0])

    @property
    def p(self) -> float:
        """Fisher's exact test, on one side, of whether more go wrong than under the control."""
        from scipy.stats import hypergeom

        swapped, control = self.swapped.flips, self.control.flips
        if not len(swapped):
            return np.nan
        law = hypergeom(len(swapped) + len(control), swapped.sum() + control.sum(), len(swapped))
        return float(law.sf(swapped.sum() - 1))

    @property
    def accuracy(self) -> tuple[float, float]:
        """Of the examples that were swapped, as given and after it."""
        answers = self.swapped
        return _share(answers.before == answers.labels), _share(answers.after == answers.labels)


def _share(marks: Array) -> float:
    return float(marks.mean()) if len(marks) else 0.0


def _reaches(marks: Array) -> Array:
    """How far the interval of a share reaches down and up."""
    return np.abs(np.subtract(share_interval(marks.sum(), len(marks)) if len(marks) else (0, 1), _share(marks)))


class Side(NamedTuple):
    """Some examples with the model's outputs for them, and what is to be done to them."""

    experiment: Experiment
    labels: Array
    album: Album
    changes: Changes

    def _answers(self, after: Array) -> Answers:
        count = len(after)
        examples = np.array(self.changes.examples[:count])
        return Answers(examples, self.labels[:count], self.experiment.before.predicted[:count], after)

    def swapped(self, count: int | None) -> tuple[Effect, Answers]:
        assert self.changes.swap is not None
        examples = self.changes.examples[:count]
        effect = measure(self.experiment, self.album.edited(examples, self.changes.swap), range(len(examples)))
        assert effect.after is not None
        return effect, self._answers(effect.after.predicted[: len(examples)])

    def controlled(self) -> Answers:
        assert self.changes.control is not None
        edited = self.album.edited(self.changes.examples, self.changes.control)
        return self._answers(outputs_after(self.experiment, edited, list(range(len(self.labels)))).predicted)

    def previews(self, change: Change, examples: Sequence[int]) -> Previews:
        return Previews(self.album.edited(examples, change).dataset, self.experiment.model.preprocessor)


class Swapped(NamedTuple):
    swap: Swap
    taken: Effect | None  # over the class's own examples in the exchange, if the cue can be taken from them


def swap_cue(
    cue: AnyCue, exchange: Exchange, experiment_on: Callable[[list[int]], Experiment], labels: Array, full: bool
) -> Swapped:
    """Unless the test must be `full`, a first look ends it for a cue that hardly moves the model."""
    own, others = (
        Side(experiment_on(changes.examples), labels[changes.examples], exchange.album, changes)
        for changes in (exchange.own, exchange.others)
    )
    sides = [side for side in (own, others) if side.changes.swap]
    results = [side.swapped(None if full else 2 * _FIRST_LOOK // len(sides)) for side in sides]
    if not full and _is_worth_going_on(sides, results):
        results = [side.swapped(None) for side in sides]
        full = True
    swapped = Answers.joined([answers for _, answers in results])
    control = Answers(*[np.zeros(0, int)] * 4)
    if full:
        control = Answers.joined([side.controlled() for side in (own, others) if side.changes.control])
    given = _as_rise(results[-1][0]) if others.changes.swap else None
    shown = _shown(sides, results)
    return Swapped(Swap(cue, swapped, control, given, shown, full), results[0][0] if own.changes.swap else None)


def _is_worth_going_on(sides: Sequence[Side], results: Sequence[tuple[Effect, Answers]]) -> bool:
    """A sure model loses much of its margin before any answer flips."""
    lost = margin = 0.0
    for side, (effect, answers) in zip(sides, results, strict=True):
        way = 1 if answers.labels[0] == side.experiment.target else -1
        lost += way * effect.log_odds
        margin += np.abs(np.nan_to_num(side.experiment.before.log_odds[effect.tested], posinf=0, neginf=0)).mean()
    return any(answers.flips.any() for _, answers in results) or lost >= _WORTH_GOING_ON * margin


def _as_rise(fall: Effect) -> Effect:
    return fall.replace(local=0 - fall.local, low=0 - fall.high, high=0 - fall.low, log_odds=-fall.log_odds, after=None)


def _shown(sides: Sequence[Side], results: Sequence[tuple[Effect, Answers]]) -> list[Shown]:
    """Choose from each side the right answers that go wrong, and failing those, the ones that move most."""
    shown = []
    for side, (effect, answers) in zip(sides, results, strict=True):
        assert side.changes.swap is not None
        is_flip = (answers.before == answers.labels) & (answers.after != answers.labels)
        rows = np.argsort(-(is_flip + np.abs(effect.local[effect.tested]) / 2), kind="stable")[: _SHOWN // len(sides)]
        examples = answers.examples[rows].tolist()
        before = side.previews(side.album.picture, examples)
        after = side.previews(side.changes.swap, examples)
        for place, row in enumerate(rows):
            about = examples[place], side.album.examples.names[examples[place]], int(answers.labels[row])
            said = int(answers.before[row]), int(answers.after[row])
            shown.append(Shown(*about, before[place], after[place], said))
    return shown
