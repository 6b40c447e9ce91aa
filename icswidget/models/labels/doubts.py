"""Whether the model's answers put the labels in doubt, because another matching to its classes fits far better.

The check looks for labels that another class fits far better: the model gives that class at least 2.5 times as often as
the label's own, to a quarter more of its examples, and does not mostly give it to any other label. If that is beyond
chance at the 1% level, an error shows the other matching. An audit makes this check before its long work, on about 300
examples.

Labels that are given as indices or names are always believed, and such a doubt becomes a note.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from icswidget.support.statistics import Array
from icswidget.support.wording import class_words, first_few

_TIMES = 2.5  # a class fits far better if the model gives it this many times as often as the label
_MORE = 0.25  # and to this share more of the label's examples
_CHANCE = 0.01  # the largest p-value at which the other matching is more than chance


@dataclass(frozen=True)
class Inference:
    """How icswidget matched the user's labels to the model's classes."""

    account: str  # a sentence with no full stop
    remedy: str
    groups: Mapping[int, str] = field(default_factory=dict)  # what each class was matched from; empty for all alike
    by_name: bool = False  # a class that is mistaken for one with no examples is then the model's own fault
    unsure: bool = False  # another reading is as likely, so the model's answers must speak for this one


class _Move(NamedTuple):
    """The examples with one label, and the class that the model gives most of them."""

    label: int
    answer: int
    size: int
    right: int  # how many are given their label
    answered: int  # and how many the answer

    @property
    def fits_far_better(self) -> bool:
        return self.answered >= _TIMES * self.right and self.answered - self.right >= _MORE * self.size


def doubt_about(labels: Array, predicted: Array, names: Sequence[str], inference: Inference | None) -> str | None:
    """Give a message if the labels are in doubt. Those below 0 are none."""
    labelled = labels >= 0
    labels = labels[labelled]
    predicted = np.asarray(predicted, dtype=int)[labelled]
    moves = [_move(label, predicted[labels == label]) for label in np.unique(labels).tolist()]
    groups = inference.groups if inference else {}
    better = [move for move in _better(moves, inference) if not groups or move.label in groups]
    if not better:
        return None
    is_unsure = inference is not None and inference.unsure
    if not is_unsure and not _beyond_chance(better, len(moves), predicted, len(names)):
        return None
    size = sum(move.size for move in better)
    right = sum(move.right for move in better) / size
    answered = sum(move.answered for move in better) / size
    answers = [
        f"{groups.get(move.label) or class_words(names[move.label], names)!r} "
        f"as {class_words(names[move.answer], names)!r}"
        for move in better
    ]
    evidence = (
        f"the model mostly reads {first_few(answers)}. It is right on {right:.0%} of those {size:,} examples, and "
        f"would be on {answered:.0%} with that other matching"
    )
    if inference:
        return f"{inference.account}, but {evidence}. {inference.remedy}"
    return f"The labels are taken as they were given, but {evidence}. Check that they follow the order of its outputs."


def _move(label: int, answers: Array) -> _Move:
    counts = np.bincount(answers, minlength=label + 1)
    answer = label if counts[label] == counts.max() else int(counts.argmax())
    return _Move(label, answer, len(answers), int(counts[label]), int(counts[answer]))


def _better(moves: Sequence[_Move], inference: Inference | None) -> list[_Move]:
    """Pick those that another class fits far better. A class that the model gives to several labels fits none."""
    claims = Counter(move.answer for move in moves)
    better = [move for move in moves if claims[move.answer] == 1 and move.fits_far_better]
    if inference is None or not inference.by_name or len(better) >= max(2, len(moves) / 2):
        return better
    labelled = {move.label for move in moves}
    return [move for move in better if move.answer in labelled]


def _beyond_chance(better: Sequence[_Move], label_count: int, predicted: Array, class_count: int) -> bool:
    """The other matching must be right more often than chance allows, and its answers must go with these labels."""
    from scipy.stats import binom, hypergeom

    right = sum(move.right for move in better)
    answered = sum(move.answered for move in better)
    totals = np.bincount(predicted, minlength=class_count)
    unrelated = [hypergeom.sf(move.answered - 1, len(predicted), totals[move.answer], move.size) for move in better]
    # Each label's answer was picked as the commonest of those that the model gives.
    picked = np.prod(np.minimum(1, np.count_nonzero(totals) * np.array(unrelated)))
    no_better = binom.sf(answered - 1, answered + right, 0.5)
    return bool(no_better <= _CHANCE and picked <= _CHANCE / label_count)
