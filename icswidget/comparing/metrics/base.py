"""What a metric is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property

import numpy as np

from icswidget.comparing.explanations import Explanation
from icswidget.support.statistics import Array


class MissingReason(StrEnum):
    """Why a metric is undefined for an explanation. `report` puts it into words."""

    NO_WEIGHTS = auto()
    ONE_REPEAT = auto()
    ONE_FEATURE = auto()
    NEVER_CHANGES = auto()
    OTHER_ORDER = auto()  # the class changes, though not with features removed in the metric's order
    NO_NEIGHBOUR = auto()
    STARTS_BELOW_HALF = auto()
    STAYS_ABOVE_HALF = auto()


# An undefined metric returns a `MissingReason`. A new metric may return words of its own, which are shown as they are.
Score = float | str


def as_number(score: Score) -> float:
    return np.nan if isinstance(score, str) else score


@dataclass(frozen=True)
class MetricInput:
    """What an explanation is judged on."""

    model: Callable[[Array], Array]  # from masks (m, features) to logits; it remembers the masks that it has run
    explanations: Sequence[Explanation]  # one, or for a metric across the repeats, one for each
    masks: Array  # those that the method asked for; none for a metric across the repeats
    norm: float
    leaf_k: int

    @property
    def explanation(self) -> Explanation:
        return self.explanations[0]

    @cached_property
    def untouched(self) -> Array:
        """The model's logits for the example as it is."""
        return self.model(np.ones((1, self.masks.shape[1]), dtype=bool))[0]

    @property
    def explained_untouched(self) -> Array:
        return self.explanation(np.ones(self.masks.shape[1], dtype=bool))

    @property
    def model_class(self) -> int:
        return int(self.untouched.argmax())


@dataclass(frozen=True)
class Metric:
    """One way to score an explanation. Higher is better, and 1 is the best."""

    key: str  # the column
    label: str
    help: str
    function: Callable[[MetricInput], Score]
    has_null: bool = True  # false if shuffling the weights among the features cannot change it
    votes: bool = False  # in the advice. Only a metric that is shown to point to the truer method should.
    across_repeats: bool = False  # it is then also computed from saved explanations, so it can run no masks
    least: float = 0  # the lowest value that it can take
