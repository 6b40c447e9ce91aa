"""What a repair did to a model's accuracy, and whether that is a help."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import ndtri

from icswidget.effects.result import Result
from icswidget.repairing.pairs import PairedExamples
from icswidget.repairing.refit import Correction, Pairs
from icswidget.support.records import Count, Index, Record
from icswidget.support.statistics import Array, paired_share_interval


class Change(NamedTuple):
    """An accuracy before the repair and after it, with the 95% interval of the difference."""

    examples: Count
    before: float
    after: float
    low: float
    high: float

    @property
    def gain(self) -> float:
        return self.after - self.before


class Scores(NamedTuple):
    """Which answers are right."""

    rows: Array  # each answer's example
    before: Array
    after: Array

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def among(self, is_member: Array) -> "Scores":
        return Scores(*(column[is_member[self.rows]] for column in self))

    @property
    def change(self) -> Change:
        """An example counts once, however many of its versions were answered."""
        _, example, counts = np.unique(self.rows, return_inverse=True, return_counts=True)
        before, after = (np.bincount(example, right) / counts for right in (self.before, self.after))
        gained, lost = (after - before).clip(0).sum(), (before - after).clip(0).sum()
        low, high = paired_share_interval(gained, lost, len(counts))
        return Change(len(counts), float(before.mean()), float(after.mean()), low, high)


class Outcome(Record, frozen=True):
    given: Change
    swapped: Change
    by_shortcut: dict[str, Change]
    by_class: dict[str, Change]  # as given
    beats_guessing: bool

    @property
    def gains(self) -> bool:
        return self.swapped.low > 0

    @property
    def helped(self) -> bool:
        """The sum is what it gains where a cue is as often against its class as with it."""
        return self.gains and self.beats_guessing and self.swapped.gain + self.given.gain > 0


class RepairSettings(TypedDict):
    layer: str
    model: str
    seed: Index
    versions: dict[str, str]


class RepairRecord(Result, frozen=True):
    settings: RepairSettings
    outcome: Outcome
    weights: dict[str, np.ndarray]  # the entries of the state dict that changed


def _beats_guessing(by_class: Sequence[Change]) -> bool:
    """The classes' accuracies add up to 1 for any answer that ignores the input."""
    variance = sum(change.after * (1 - change.after) / change.examples for change in by_class)
    return bool(sum(change.after for change in by_class) - ndtri(0.975) * variance**0.5 > 1)


def measured(data: PairedExamples, corrections: Sequence[Correction], folds: Array) -> Outcome:
    """Answer each input with the correction that was fitted without its example."""
    trial = data.trial

    def scores(pairs: Pairs, problem: int | None) -> Scores:
        rows, readings = pairs
        after = np.empty_like(readings.logits)
        for fold, correction in enumerate(corrections):
            after[folds[rows] == fold] = correction.logits(readings.at(folds[rows] == fold))
        answers = (trial.answers(logits, logits.argmax(1)) for logits in (readings.logits, after))
        return Scores(rows, *(trial.are_right(answer, data.examples[rows], problem) for answer in answers))

    as_given = Pairs(np.arange(len(data.examples)), data.given)
    problems = [problem for problem in range(len(data.classes)) if data.pairs_for(problem)]
    by_class: dict[str, Change] = {}
    beats_guessing = True
    for problem in problems:
        classes = data.classes[problem]
        given = scores(as_given, problem)
        both = Scores.joined([given, *(scores(pairs, problem) for pairs in data.pairs_for(problem))])
        targets = np.unique(classes[classes >= 0]).tolist()
        by_class |= {trial.truth.class_names[k]: given.among(classes == k).change for k in targets}
        beats_guessing &= len(targets) < 2 or _beats_guessing([both.among(classes == k).change for k in targets])
    by_shortcut = {
        name: Scores.joined([scores(pairs, swapped.problem) for pairs in swapped.pairs])
        for name, swapped in data.swapped.items()
    }
    return Outcome(
        given=scores(as_given, problems[0] if len(problems) == 1 else None).change,
        swapped=Scores.joined(list(by_shortcut.values())).change,
        by_shortcut={name: one.change for name, one in by_shortcut.items()},
        by_class=by_class,
        beats_guessing=beats_guessing,
    )
