"""A linear explanation of all classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from icswidget.support.statistics import Array


@dataclass(frozen=True, eq=False)
class Explanation:
    """`g(mask) = mask @ weights + intercept`, in logits. `warning` says why not to trust it, if there is a reason."""

    weights: Array  # (F, C)
    intercept: Array  # (C,)
    seed: int = 0  # what its method was given
    warning: str | None = None

    def __call__(self, masks: Array) -> Array:
        return masks @ self.weights + self.intercept

    @cached_property
    def importance(self) -> Array:
        """(F, C): the signed geometric mean of each weight and of its effect on the class's probability."""
        a = self.weights
        s = softmax(a.sum(0) + self.intercept)
        # Measured from the likeliest class, so that nothing cancels when that class has nearly all the probability.
        shifted = a - a[:, [s.argmax()]]
        effect = s * (shifted - (shifted @ s)[:, None])
        return np.sign(a) * np.sqrt(np.abs(a) * np.abs(effect))

    @property
    def relative_importance(self) -> Array:
        """Scaled so that the largest entry has size 1."""
        return self.importance / (np.abs(self.importance).max() or 1)

    @property
    def absolute_importance(self) -> Array:
        return np.abs(self.relative_importance)
