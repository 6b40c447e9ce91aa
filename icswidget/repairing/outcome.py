"""What a repair did to a model's accuracy, and whether that is a help."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import ndtri

from icswidget.effects.result import Result
from icswidget.support.records import Count, Index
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

    @property
    def change(self) -> Change:
        """An example counts once, however many of its versions were answered."""
        _, example, counts = np.unique(self.rows, return_inverse=True, return_counts=True)
        before, after = (np.bincount(example, right) / counts for right in (self.before, self.after))
        gained, lost = (after - before).clip(0).sum(), (before - after).clip(0).sum()
        low, high = paired_share_interval(gained, lost, len(counts))
        return Change(len(counts), float(before.mean()), float(after.mean()), low, high)


def beats_guessing(by_class: Sequence[Change]) -> bool:
    """The classes' accuracies add up to 1 for any answer that ignores the input."""
    variance = sum(change.after * (1 - change.after) / change.examples for change in by_class)
    return bool(sum(change.after for change in by_class) - ndtri(0.975) * variance**0.5 > 1)


class RepairSettings(TypedDict):
    layer: str
    model: str
    seed: Index
    versions: dict[str, str]


class RepairRecord(Result, frozen=True):
    settings: RepairSettings
    given: Change
    swapped: Change
    by_shortcut: dict[str, Change]
    by_class: dict[str, Change]  # as given
    beats_guessing: bool
    weights: dict[str, np.ndarray]  # the entries of the state dict that changed

    @property
    def gains(self) -> bool:
        return self.swapped.low > 0

    @property
    def gains_more_than_it_costs(self) -> bool:
        """The two make up the accuracy where a cue is as often against its class as with it."""
        return self.swapped.gain + self.given.gain > 0

    @property
    def helped(self) -> bool:
        return self.gains and self.gains_more_than_it_costs and self.beats_guessing
