"""The five metrics of the REVEL paper."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from icswidget.comparing.metrics.base import NO_WEIGHTS, ONE_REPEAT, Evidence, Metric, Score
from icswidget.support.statistics import Array

NEVER_CHANGES = "the explanation never changes class"
OTHER_ORDER = "the class changes only when features are removed in another order than the metric's"


def agreement(model: Array, explanation: Array, norm: float) -> float:
    """The mean over rows of logits of 1 minus the distance of the probabilities, over the largest possible."""
    gap = np.linalg.norm(softmax(model, -1) - softmax(explanation, -1), norm, axis=-1)
    return float(np.clip(1 - gap / 2 ** (1 / norm), 0, 1).mean())


def removals(importance: Array, most: int | None = None) -> Array:
    """Masks that lack the first 1, 2, ... features of positive importance, largest first, among the `most` largest."""
    order = np.argsort(-np.abs(importance), kind="stable")[:most]
    order = order[importance[order] > 0]
    masks = np.ones((len(order), len(importance)), dtype=bool)
    masks[:, order] = ~np.tri(len(order), dtype=bool)
    return masks


def prescription(weights: Array, intercept: Array, importance: Array, model_class: int) -> Array | str:
    """The first of the removals at which the explanation's class is not the model's."""
    if not weights.any():
        return NO_WEIGHTS
    masks = removals(importance[:, model_class])
    changed = np.flatnonzero((masks @ weights + intercept).argmax(1) != model_class)
    if len(changed):
        return masks[changed[0]]
    return NEVER_CHANGES if fewest_removals(weights, intercept, model_class) is None else OTHER_ORDER


def fewest_removals(weights: Array, intercept: Array, model_class: int) -> Array | None:
    """The mask that lacks the fewest features, and at least one, at which the explanation has another class.

    A feature that lowers the class's logit can still be its support, if it lowers a rival's more.
    """
    support = weights[:, [model_class]] - weights  # what each feature adds to the lead over each rival
    leads = support.sum(0) + intercept[model_class] - intercept
    order = np.argsort(-support, axis=0, kind="stable")
    left = leads - np.take_along_axis(support, order, axis=0).cumsum(0)
    changes = np.flatnonzero((left < 0).any(1))
    if not len(changes):
        return None
    mask = np.ones(len(weights), dtype=bool)
    mask[order[: changes[0] + 1, left[changes[0]].argmin()]] = False
    return mask


def conciseness(importance: Array, norm: float) -> Score:
    if len(importance) == 1:
        return "there is only one feature"
    if not importance.any():
        return NO_WEIGHTS
    sizes = np.linalg.norm(importance / np.abs(importance).max(), norm, axis=1)
    return float((len(sizes) - (sizes / sizes.max()).sum()) / (len(sizes) - 1))


def robustness(importances: Sequence[Array], norm: float) -> Score:
    if len(importances) == 1:
        return ONE_REPEAT
    if not all(importance.any() for importance in importances):
        return NO_WEIGHTS
    peaks = np.array([np.abs(importance).max() for importance in importances])
    flat = np.array([importance.ravel() for importance in importances]) / peaks[:, None]  # tiny ones would underflow
    units, sizes = flat / np.linalg.norm(flat, axis=1, keepdims=True), peaks * np.linalg.norm(flat, norm, axis=1)
    likeness = np.clip(units @ units.T, -1, 1) * np.minimum.outer(sizes, sizes) / np.maximum.outer(sizes, sizes)
    return float(likeness[np.triu_indices(len(flat), 1)].mean())


def _fidelity(evidence: Evidence) -> Score:
    weights = evidence.explanation.weights
    without_each = evidence.model(~np.eye(len(weights), dtype=bool))
    return agreement(without_each, evidence.explained_untouched - weights, evidence.norm)


def _prescriptivity(evidence: Evidence) -> Score:
    g = evidence.explanation
    mask = prescription(g.weights, g.intercept, g.importance, evidence.model_class)
    return mask if isinstance(mask, str) else agreement(evidence.model(mask[None]), g(mask), evidence.norm)


CONCORDANCE = Metric(
    "local_concordance",
    "Concordance",
    "Does the explanation give the model's own probabilities for the untouched example? SHAP does by construction.",
    lambda e: agreement(e.untouched, e.explained_untouched, e.norm),
    has_null=False,
)
FIDELITY = Metric(
    "local_fidelity",
    "Fidelity",
    "Does it still agree with the model when any one feature is removed?",
    _fidelity,
    votes=True,
)
PRESCRIPTIVITY = Metric(
    "prescriptivity",
    "Prescriptivity",
    "Remove the features that it says would change the class: does the model then do as it predicts?",
    _prescriptivity,
)
CONCISENESS = Metric(
    "conciseness",
    "Conciseness",
    "Is the importance gathered in a few features, and so easy to read?",
    lambda e: conciseness(e.explanation.importance, e.norm),
    has_null=False,
)
ROBUSTNESS = Metric(
    "robustness",
    "Robustness",
    "Run it again with other random draws: is the explanation the same? Below 0 they contradict each other.",
    lambda e: robustness([g.importance for g in e.explanations], e.norm),
    votes=True,
    across_repeats=True,
    least=-1,
)
