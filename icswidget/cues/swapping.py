"""The one test of a cue: swap it between the classes, and count the right answers that go wrong."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from icswidget.cues.album import Album
from icswidget.cues.answers import ANY_CLASS, Answers, Shown, Swap
from icswidget.cues.cue import Change, Changes, Exchange
from icswidget.cues.finders import AnyCue
from icswidget.data.previews import Previews
from icswidget.effects.effect import Effect
from icswidget.effects.measure import Experiment, measure, outputs_after
from icswidget.support.statistics import Array

_FIRST_LOOK = 16  # examples, over both sides
_FEWEST_FOLLOWING = 2  # answers that must follow the cue in a first look, for the test to go on,
_LEAST_PULL = 0.35  # unless it takes away this share of their margin, in log-odds
_SHOWN = 4  # examples before and after


class Side(NamedTuple):
    """Some examples with the model's outputs for them, and what is to be done to them."""

    experiment: Experiment
    labels: Array
    album: Album
    changes: Changes
    towards: Array  # the class that each swapped example then speaks for

    def _answers(self, after: Array) -> Answers:
        columns = np.array(self.changes.examples), self.labels, self.towards, self.experiment.before.predicted, after
        return Answers(*(column[: len(after)] for column in columns))

    def swapped(self, count: int | None) -> "Outcome":
        assert self.changes.swap is not None
        examples = self.changes.examples[:count]
        effect = measure(self.experiment, self.album.edited(examples, self.changes.swap), range(len(examples)))
        assert effect.after is not None
        return Outcome(self, effect, self._answers(effect.after.predicted[: len(examples)]))

    def controlled(self) -> Answers:
        assert self.changes.control is not None
        edited = self.album.edited(self.changes.examples, self.changes.control)
        return self._answers(outputs_after(self.experiment, edited, list(range(len(self.labels)))).predicted)

    def previews(self, change: Change, examples: Sequence[int]) -> Previews:
        return Previews(self.album.edited(examples, change).dataset, self.experiment.model.preprocessor)


class Outcome(NamedTuple):
    """What the swap does to one side."""

    side: Side
    fall: Effect  # of the cue's class
    answers: Answers

    @property
    def pull(self) -> float:
        """The share of their margin that the answers lose. A sure model loses much of it before any flips."""
        experiment = self.side.experiment
        log_odds = np.nan_to_num(experiment.before.log_odds[self.fall.tested], posinf=0, neginf=0)
        way = 1 if self.answers.labels[0] == experiment.target else -1
        return float(way * self.fall.log_odds / (np.abs(log_odds).mean() + 1e-9))

    @property
    def rise(self) -> Effect:
        fall = self.fall
        return fall.replace(local=0 - fall.local, low=0 - fall.high, high=0 - fall.low, log_odds=0 - fall.log_odds)

    def shown(self, count: int) -> list[Shown]:
        """Choose right answers that follow the cue, and failing those, the examples that move most."""
        side, fall, answers = self
        assert side.changes.swap is not None
        rows = np.argsort(-(answers.follows + np.abs(fall.local[fall.tested]) / 2), kind="stable")[:count]
        examples = answers.examples[rows].tolist()
        before = side.previews(side.album.picture, examples)
        after = side.previews(side.changes.swap, examples)
        shown = []
        for place, row in enumerate(rows):
            about = examples[place], side.album.examples.names[examples[place]], int(answers.labels[row])
            said = int(answers.before[row]), int(answers.after[row])
            shown.append(Shown(*about, before[place], after[place], said))
        return shown


class Swapped(NamedTuple):
    swap: Swap
    taken: Effect | None  # over the class's own examples in the exchange, if the cue can be taken from them


def swap_cue(
    cue: AnyCue,
    exchange: Exchange,
    experiment_on: Callable[[list[int]], Experiment],
    labels: Array,
    needs_control: Callable[[Answers], bool] | None,
) -> Swapped:
    """Test a cue. With `needs_control` the test is frugal: it ends early for a cue that the answers do not follow."""

    def side(changes: Changes, towards: Sequence[int] | int) -> Side:
        examples = changes.examples
        return Side(
            experiment_on(examples), labels[examples], exchange.album, changes, np.resize(towards, len(examples))
        )

    own = side(exchange.own, exchange.instead or ANY_CLASS)
    others = side(exchange.others, cue.target)
    moved = [side for side in (own, others) if side.changes.swap]
    full = needs_control is None
    outcomes = [side.swapped(None if full else _FIRST_LOOK // len(moved)) for side in moved]
    if not full and _is_worth_going_on(outcomes):
        outcomes = [side.swapped(None) for side in moved]
        full = True
    swapped = Answers.joined([outcome.answers for outcome in outcomes])
    control = None
    if full and (needs_control is None or needs_control(swapped)):
        control = Answers.joined([side.controlled() for side in (own, others) if side.changes.control])
    given = outcomes[-1].rise.replace(after=None) if others.changes.swap else None
    shown = [example for outcome in outcomes for example in outcome.shown(_SHOWN // len(outcomes))]
    return Swapped(Swap(cue, swapped, control, given, shown, full), outcomes[0].fall if own.changes.swap else None)


def _is_worth_going_on(outcomes: Sequence[Outcome]) -> bool:
    """Any damage lowers a class in its own examples, so the pull that counts is on the others', which come last."""
    following = sum(outcome.answers.follows.sum() for outcome in outcomes)
    return bool(following >= _FEWEST_FOLLOWING or outcomes[-1].pull >= _LEAST_PULL)
