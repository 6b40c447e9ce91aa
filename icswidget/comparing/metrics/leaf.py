"""The metrics of LEAF, which the REVEL paper compares its own with. They look at the model's class alone."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import softmax

from icswidget.comparing.metrics.base import Metric, MetricInput, MissingReason, Score
from icswidget.comparing.metrics.revel import removals
from icswidget.support.statistics import Array


def leaf_concordance(model: Array, explanation: Array, model_class: int) -> float:
    return float(1 - abs(softmax(model)[model_class] - softmax(explanation)[model_class]))


def leaf_fidelity(model: Array, explanation: Array, model_class: int) -> Score:
    """Compute the F1 score of "it is the model's class" over the neighbours."""
    truth = model.argmax(1) == model_class
    guess = explanation.argmax(1) == model_class
    total = truth.sum() + guess.sum()
    return float(2 * (truth & guess).sum() / total) if total else MissingReason.NO_NEIGHBOUR


def leaf_boundary(weights: Array, intercept: Array, importance: Array, model_class: int, k: int) -> Array | str:
    """Find the first removal of the `k` largest features at which the explanation's probability falls to a half."""
    if softmax(weights.sum(0) + intercept)[model_class] <= 0.5:
        return MissingReason.STARTS_BELOW_HALF
    masks = removals(importance[:, model_class], k)
    reached = np.flatnonzero(softmax(masks @ weights + intercept, -1)[:, model_class] <= 0.5)
    return masks[reached[0]] if len(reached) else MissingReason.STAYS_ABOVE_HALF


def leaf_prescriptivity(model: Array, model_class: int) -> float:
    return float(1 - abs(softmax(model)[model_class] - 0.5) / 0.5)


def leaf_reiteration(importances: Sequence[Array], model_class: int, k: int) -> Score:
    if len(importances) == 1:
        return MissingReason.ONE_REPEAT
    if not all(importance.any() for importance in importances):
        return MissingReason.NO_WEIGHTS
    tops = [set(np.argsort(-np.abs(importance[:, model_class]), kind="stable")[:k]) for importance in importances]
    return float(np.mean([len(a & b) / len(a | b) for a, b in combinations(tops, 2)]))


def _prescriptivity(judged: MetricInput) -> Score:
    explanation = judged.explanation
    model_class = judged.model_class
    mask = leaf_boundary(explanation.weights, explanation.intercept, explanation.importance, model_class, judged.leaf_k)
    if isinstance(mask, str):
        return mask
    return leaf_prescriptivity(judged.model(mask[None])[0], model_class)


CONCORDANCE = Metric(
    "leaf_concordance",
    "LEAF concordance",
    "Does the explanation give the class the model's own probability?",
    lambda judged: leaf_concordance(judged.untouched, judged.explained_untouched, judged.model_class),
    has_null=False,
)
FIDELITY = Metric(
    "leaf_fidelity",
    "LEAF fidelity",
    "Does it agree with the model on which of the masked examples keep the class?",
    lambda judged: leaf_fidelity(judged.model(judged.masks), judged.explanation(judged.masks), judged.model_class),
)
PRESCRIPTIVITY = Metric(
    "leaf_prescriptivity",
    "LEAF prescriptivity",
    "Where it says that the probability reaches 0.5, is the model's near 0.5?",
    _prescriptivity,
)
REITERATION = Metric(
    "leaf_reiteration",
    "LEAF reiteration",
    "Do repeats choose the same largest features?",
    lambda judged: leaf_reiteration(
        [repeat.importance for repeat in judged.explanations], judged.model_class, judged.leaf_k
    ),
    across_repeats=True,
)
