"""All that a repair has run the model on, and the corrections that are fitted to parts of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icswidget.repairing.refit import Correction, Pairs, Readings, fit_correction
from icswidget.repairing.trial import Trial
from icswidget.support.statistics import Array

FOLDS = 4


class Swapped(NamedTuple):
    """The pairs of one shortcut."""

    problem: int | None  # as in `Swaps`
    pairs: list[Pairs]


def _as_two_classes(readings: Readings, label: int) -> Readings:
    """One label of a multi-label model, after its absence."""
    return readings._replace(logits=readings.logits[:, [label]] * [-0.5, 0.5])


@dataclass(frozen=True, eq=False)
class PairedExamples:
    """A row is a place among `examples`."""

    trial: Trial
    examples: Array
    given: Readings
    swapped: Mapping[str, Swapped]
    has_bias: bool

    @property
    def classes(self) -> Array:
        """As (problems, rows)."""
        return self.trial.truth.by_problem[:, self.examples]

    def pairs_for(self, problem: int) -> list[Pairs]:
        return [pairs for one in self.swapped.values() if one.problem in (None, problem) for pairs in one.pairs]

    def folds(self) -> Array:
        """Deal each class's examples into the folds."""
        shuffled = np.searchsorted(self.examples, self.trial.survey.order)
        folds = np.empty(len(shuffled), int)
        folds[shuffled[np.argsort(self.classes[0, shuffled], kind="stable")]] = np.arange(len(folds)) % FOLDS
        return folds

    def fitted(self, is_used: Array) -> Correction:
        classes = np.where(is_used, self.classes, -1)
        if not self.trial.truth.is_multilabel:
            return fit_correction(self.given, classes[0], self.pairs_for(0), self.has_bias)
        by_label = []
        for label, of_label in enumerate(classes):
            pairs = [Pairs(rows, _as_two_classes(changed, label)) for rows, changed in self.pairs_for(label)]
            has = np.where(of_label < 0, -1, of_label == label)
            by_label.append(fit_correction(_as_two_classes(self.given, label), has, pairs, self.has_bias))
        return Correction(*(np.array([on - off for off, on in parts]) for parts in zip(*by_label, strict=True)))
