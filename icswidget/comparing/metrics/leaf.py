"""The metrics of LEAF, which the REVEL paper compares its own with. They look at the model's class alone."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import softmax

from icswidget.comparing.metrics.base import NO_WEIGHTS, ONE_REPEAT, Evidence, Metric, Score
from icswidget.comparing.metrics.revel import removals
from icswidget.support.statistics import Array


def leaf_concordance(model: Array, explanation: Array, model_class: int) -> float:
    return float(1 - abs(softmax(model)[model_class] - softmax(explanation)[model_class]))


def leaf_fidelity(model: Array, explanation: Array, model_class: int) -> Score:
    """The F1 score of "it is the model's class" over the neighbours."""
    truth, guess = model.argmax(1) == model_class, explanation.argmax(1) == model_class
    total = truth.sum() + guess.sum()
    return float(2 * (truth & guess).sum() / total) if total else "no neighbour has the model's class"


def leaf_boundary(weights: Array, intercept: Array, importance: Array, model_class: int, k: int) -> Array | str:
    if softmax(weights.sum(0) + intercept)[model_class] <= 0.5:
        return "the explanation's probability starts at or below 0.5"
    masks = removals(importance[:, model_class], k)
    reached = np.flatnonzero(softmax(masks @ weights + intercept, -1)[:, model_class] <= 0.5)
    return masks[reached[0]] if len(reached) else f"the {k} largest features do not bring the probability to 0.5"


def leaf_prescriptivity(model: Array, model_class: int) -> float:
    return float(1 - abs(softmax(model)[model_class] - 0.5) / 0.5)


def leaf_reiteration(importances: Sequence[Array], model_class: int, k: int) -> Score:
    if len(importances) == 1:
        return ONE_REPEAT
    if not all(importance.any() for importance in importances):
        return NO_WEIGHTS
    tops = [set(np.argsort(-np.abs(importance[:, model_class]), kind="stable")[:k]) for importance in importances]
    return float(np.mean([len(a & b) / len(a | b) for a, b in combinations(tops, 2)]))


def _prescriptivity(evidence: Evidence) -> Score:
    g, model_class = evidence.explanation, evidence.model_class
    mask = leaf_boundary(g.weights, g.intercept, g.importance, model_class, evidence.leaf_k)
    return mask if isinstance(mask, str) else leaf_prescriptivity(evidence.model(mask[None])[0], model_class)


CONCORDANCE = Metric(
    "leaf_concordance",
    "LEAF concordance",
    "Does the explanation give the class the model's own probability?",
    lambda e: leaf_concordance(e.untouched, e.explained_untouched, e.model_class),
    has_null=False,
)
FIDELITY = Metric(
    "leaf_fidelity",
    "LEAF fidelity",
    "Does it agree with the model on which of the masked examples keep the class?",
    lambda e: leaf_fidelity(e.model(e.masks), e.explanation(e.masks), e.model_class),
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
    lambda e: leaf_reiteration([g.importance for g in e.explanations], e.model_class, e.leaf_k),
    across_repeats=True,
)
