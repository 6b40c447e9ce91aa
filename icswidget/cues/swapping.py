"""The one test of a cue: swap it between the classes, and count the right answers that go wrong."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from icswidget.cues.answers import ANY_CLASS, Answers, Shown, Swap
from icswidget.cues.cue import Changes, Exchange, Medium
from icswidget.cues.finders import AnyCue
from icswidget.effects.effect import Effect
from icswidget.effects.measure import Experiment, measure, outputs_after
from icswidget.support.statistics import Array

_FEWEST_FOLLOWING = 2  # answers that must follow the cue in a first look, for the test to go on,
_LEAST_PULL = 0.35  # unless it takes away this share of their margin, in log-odds
_SHOWN = 4  # examples before and after


class Side(NamedTuple):
    """Some examples with the model's outputs for them, and what is to be done to them."""

    experiment: Experiment
    labels: Array
    medium: Medium
    changes: Changes
    towards: Array  # the class that each swapped example then speaks for

    def _answers(self, after: Array) -> Answers:
        columns = np.array(self.changes.examples), self.labels, self.towards, self.experiment.before.predicted, after
        return Answers(*(column[: len(after)] for column in columns))

    def swapped(self, count: int | None) -> "Outcome":
        assert self.changes.swap is not None
        examples = self.changes.examples[:count]
        effect = measure(self.experiment, self.medium.edited(examples, self.changes.swap), range(len(examples)))
        assert effect.after is not None
        return Outcome(self, effect, self._answers(effect.after.predicted[: len(examples)]))

    def controlled(self) -> Answers:
        assert self.changes.control is not None
        edited = self.medium.edited(self.changes.examples, self.changes.control)
        return self._answers(outputs_after(self.experiment, edited, list(range(len(self.labels)))).predicted)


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
        shown = []
        for row, example in zip(rows, answers.examples[rows].tolist(), strict=True):
            about = example, side.medium.examples.names[example], int(answers.labels[row])
            before, after = side.medium.previews(example, side.changes.swap, side.experiment.model.preprocessor)
            shown.append(Shown(*about, before, after, (int(answers.before[row]), int(answers.after[row]))))
        return shown


class Swapped(NamedTuple):
    swap: Swap
    falls: list[tuple[list[int], Effect]]  # for each side that was changed: its examples, and the effect on them


def swap_cue(
    cue: AnyCue,
    exchange: Exchange,
    experiment_on: Callable[[list[int]], Experiment],
    labels: Array,
    first_look: int | None,
    needs_control: Callable[[Answers], bool],
) -> Swapped:
    """Test a cue. After a `first_look` at so many examples, the test ends for a cue that the answers do not follow."""

    def side(changes: Changes, towards: Sequence[int] | int) -> Side:
        examples = changes.examples
        return Side(
            experiment_on(examples), labels[examples], exchange.medium, changes, np.resize(towards, len(examples))
        )

    own = side(exchange.own, exchange.instead or ANY_CLASS)
    others = side(exchange.others, cue.target)
    moved = [side for side in (own, others) if side.changes.swap]
    full = first_look is None
    outcomes = [side.swapped(first_look and first_look // len(moved)) for side in moved]
    if not full and _is_worth_going_on(outcomes):
        outcomes = [side.swapped(None) for side in moved]
        full = True
    swapped = Answers.joined([outcome.answers for outcome in outcomes])
    control = None
    if full and needs_control(swapped):
        control = Answers.joined([side.controlled() for side in (own, others) if side.changes.control])
    given = outcomes[-1].rise.replace(after=None) if others.changes.swap else None
    shown = [example for outcome in outcomes for example in outcome.shown(_SHOWN // len(outcomes))]
    falls = [(outcome.side.changes.examples, outcome.fall) for outcome in outcomes]
    return Swapped(Swap(cue, swapped, control, given, shown, full), falls)


def _is_worth_going_on(outcomes: Sequence[Outcome]) -> bool:
    """Any damage lowers a class in its own examples, so the pull that counts is on the others', which come last."""
    following = sum(outcome.answers.follows.sum() for outcome in outcomes)
    return bool(following >= _FEWEST_FOLLOWING or outcomes[-1].pull >= _LEAST_PULL)
