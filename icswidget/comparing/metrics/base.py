"""What a metric is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from icswidget.comparing.explanation import Explanation
from icswidget.support.statistics import Array

Score = float | str  # a metric that is undefined returns the reason
NO_WEIGHTS, ONE_REPEAT = "all weights are zero", "there is only one repeat"


@dataclass(frozen=True)
class Evidence:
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
    """Higher is better, and 1 is the best."""

    key: str  # the column
    label: str
    help: str
    function: Callable[[Evidence], Score]
    has_null: bool = True  # false if shuffling the weights among the features cannot change it
    votes: bool = False  # in the advice. Only a metric that is shown to point to the truer method should.
    across_repeats: bool = False  # it is then also computed from saved explanations, so it can run no masks
    least: float = 0  # the lowest value that it can take
