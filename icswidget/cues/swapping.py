"""The one test of a cue: swap it between the classes, and count the right answers that go wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from icswidget.cues.answers import ANY_CLASS, Answers, Shown, Swap
from icswidget.cues.cue import Changes, Exchange, Medium
from icswidget.cues.finders import AnyCue
from icswidget.effects.effect import Effect
from icswidget.effects.estimating import estimate_after
from icswidget.effects.experiment import Experiment
from icswidget.effects.measure import measure
from icswidget.interventions.intervention import Edited
from icswidget.support.sequential import looks
from icswidget.support.statistics import Array

_FEWEST_EACH = 2  # examples of each side, before a test may stop
_ORDER_STREAM = 9  # keeps the order of the examples apart from other draws from the same seed
_SHOWN = 4  # examples before and after


@dataclass(frozen=True, eq=False)
class Side:
    """Some examples with the model's outputs for them, and what is to be done to them."""

    experiment: Experiment
    labels: Array
    medium: Medium
    changes: Changes
    towards: Array  # the class that each swapped example then speaks for

    @cached_property
    def _edited(self) -> Edited:
        assert self.changes.swap is not None
        return self.medium.edited(self.changes.examples, self.changes.swap)

    @property
    def rows(self) -> list[int]:
        return list(range(len(self.labels)))

    def _answers(self, rows: list[int], after: Array) -> Answers:
        before = self.experiment.before.predicted
        return Answers(
            np.array(self.changes.examples)[rows], self.labels[rows], self.towards[rows], before[rows], after
        )

    def glanced(self, rows: list[int]) -> Answers:
        return self._answers(rows, estimate_after(self.experiment, self._edited.part(rows), rows).after.predicted)

    def swapped(self, rows: list[int], full: bool) -> "Outcome":
        edited = self._edited if full else self._edited.part(rows)
        effect = measure(replace(self.experiment, stopped=not full), edited, rows)
        assert effect.after is not None
        return Outcome(self, effect, self._answers(rows, effect.after.predicted[rows]))

    def controlled(self) -> Answers:
        assert self.changes.control is not None
        edited = self.medium.edited(self.changes.examples, self.changes.control)
        return self._answers(self.rows, estimate_after(self.experiment, edited, self.rows).after.predicted)


class Outcome(NamedTuple):
    """What the swap does to one side."""

    side: Side
    fall: Effect  # of the cue's class
    answers: Answers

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
    is_hopeless: Callable[[Answers, int], bool] | None,
    needs_control: Callable[[Answers], bool],
) -> Swapped:
    """Test a cue. It stops as soon as it `is_hopeless`, given the answers so far and how many are right in all."""

    def side(changes: Changes, towards: Sequence[int] | int) -> Side:
        examples = changes.examples
        return Side(
            experiment_on(examples), labels[examples], exchange.medium, changes, np.resize(towards, len(examples))
        )

    own = side(exchange.own, exchange.instead or ANY_CLASS)
    others = side(exchange.others, cue.target)
    moved = [side for side in (own, others) if side.changes.swap]
    seen = _rows_until_hopeless(moved, is_hopeless) if is_hopeless else None
    full = seen is None
    outcomes = [
        side.swapped(rows, full) for side, rows in zip(moved, seen or [side.rows for side in moved], strict=True)
    ]
    swapped = Answers.joined([outcome.answers for outcome in outcomes])
    control = None
    if full and needs_control(swapped):
        control = Answers.joined([side.controlled() for side in (own, others) if side.changes.control])
    given = outcomes[-1].rise.replace(after=None) if others.changes.swap else None
    shown = [example for outcome in outcomes for example in outcome.shown(_SHOWN // len(outcomes))]
    falls = [(outcome.side.changes.examples, outcome.fall) for outcome in outcomes]
    return Swapped(Swap(cue, swapped, control, given, shown, full), falls)


def _rows_until_hopeless(sides: Sequence[Side], is_hopeless: Callable[[Answers, int], bool]) -> list[list[int]] | None:
    """Run the sides' examples in one random order. Give each side's rows so far if the test stops, and else None."""
    sizes = [len(side.labels) for side in sides]
    right = sum(int((side.experiment.before.predicted == side.labels).sum()) for side in sides)
    order = np.random.default_rng([sides[0].experiment.seed, _ORDER_STREAM]).permutation(sum(sizes))
    starts = np.cumsum(sizes) - sizes
    for count in looks(len(order)):
        seen = np.sort(order[:count])
        rows = [
            (seen[(seen >= start) & (seen < start + size)] - start).tolist()
            for start, size in zip(starts, sizes, strict=True)
        ]
        if min(map(len, rows)) < _FEWEST_EACH:
            continue
        answers = Answers.joined([side.glanced(own) for side, own in zip(sides, rows, strict=True)])
        if is_hopeless(answers.at(np.searchsorted(seen, order[:count])), right):
            return rows
    return None
