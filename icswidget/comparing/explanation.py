"""A linear explanation of all classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from icswidget.support.statistics import Array


@dataclass(frozen=True, eq=False)
class Explanation:
    """A linear model of how all the classes' logits depend on which features of one example are kept.

    `RevelResult.explanation` returns one. Call it on masks, in which 1 keeps a feature and 0 removes it, to get the
    logits that it predicts: `masks @ weights + intercept`.

    Args:
        weights: An array (features, classes) of what each feature adds to each class's logit.
        intercept: An array (classes,) of the logits with every feature removed.
        seed: The seed that its method was given.
        warning: A sentence on why not to trust it, or None if there is no such reason.

    Attributes:
        importance: An array (features, classes) that joins each weight with its effect on the class's probability.
        relative_importance: The importance, scaled so that its largest entry has size 1.
        absolute_importance: The size of the relative importance, from 0 to 1.

    Example:
        >>> explanation = ics.revel.evaluate(table_model, rows[:1], background=rows).explanation(0, "SHAP")
        >>> explanation.weights.shape  # three columns and two classes
        (3, 2)
        >>> explanation([[0, 1, 1]])  # the logits without the first column
    """

    weights: Array  # (F, C)
    intercept: Array  # (C,)
    seed: int = 0  # what its method was given
    warning: str | None = None

    def __call__(self, masks: Array) -> Array:
        return masks @ self.weights + self.intercept

    @cached_property
    def importance(self) -> Array:
        """An array (features, classes) of the importance on which the REVEL metrics are computed.

        Each entry is the geometric mean of a weight and of its effect on the class's probability, with the weight's
        sign.
        """
        a = self.weights
        s = softmax(a.sum(0) + self.intercept)
        # Measured from the likeliest class, so that nothing cancels when that class has nearly all the probability.
        shifted = a - a[:, [s.argmax()]]
        effect = s * (shifted - (shifted @ s)[:, None])
        return np.sign(a) * np.sqrt(np.abs(a) * np.abs(effect))

    @property
    def relative_importance(self) -> Array:
        """The `importance`, scaled so that its largest entry has size 1."""
        return self.importance / (np.abs(self.importance).max() or 1)

    @property
    def absolute_importance(self) -> Array:
        """The size of each entry of `relative_importance`, from 0 to 1."""
        return np.abs(self.relative_importance)


def removal_effects(weights: Array, intercept: Array) -> Array:
    """(F, C): by how much each class's log-odds falls, by the explanation, when one feature alone is removed.

    With several classes a weight can have the other sign, since a feature may add to a class and more to its rival.
    """
    whole = weights.sum(0) + intercept
    return _log_odds(whole[None]) - _log_odds(whole - weights)


def _log_odds(logits: Array) -> Array:
    """Of each class against all others, with no loss of digits where one has nearly all the probability."""
    is_top = np.arange(logits.shape[1]) == logits.argmax(1)[:, None]
    top, rest = logits.max(1, keepdims=True), np.where(is_top, -np.inf, logits)
    shares = np.exp(rest - top)
    others = top + np.log1p((shares.sum(1, keepdims=True) - shares).clip(0))
    return logits - np.where(is_top, logsumexp(rest, axis=1, keepdims=True), others)
