"""The five metrics of the REVEL paper."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from icswidget.comparing.metrics.base import Metric, MetricInput, MissingReason, Score
from icswidget.support.statistics import Array


def agreement(model: Array, explanation: Array, norm: float) -> float:
    """Average, over rows of logits, 1 minus the distance of the probabilities as a share of the largest possible."""
    gap = np.linalg.norm(softmax(model, -1) - softmax(explanation, -1), norm, axis=-1)
    return float(np.clip(1 - gap / 2 ** (1 / norm), 0, 1).mean())


def removals(importance: Array, most: int | None = None) -> Array:
    """Make masks that lack the 1, 2, ... largest features of positive importance, among the `most` largest of all."""
    order = np.argsort(-np.abs(importance), kind="stable")[:most]
    order = order[importance[order] > 0]
    masks = np.ones((len(order), len(importance)), dtype=bool)
    masks[:, order] = ~np.tri(len(order), dtype=bool)
    return masks


def prescription(weights: Array, intercept: Array, importance: Array, model_class: int) -> Array | str:
    """Find the first of the removals at which the explanation's class is not the model's."""
    if not weights.any():
        return MissingReason.NO_WEIGHTS
    masks = removals(importance[:, model_class])
    changed = np.flatnonzero((masks @ weights + intercept).argmax(1) != model_class)
    if len(changed):
        return masks[changed[0]]
    if fewest_removals(weights, intercept, model_class) is None:
        return MissingReason.NEVER_CHANGES
    return MissingReason.OTHER_ORDER


def fewest_removals(weights: Array, intercept: Array, model_class: int) -> Array | None:
    """Find the mask that lacks the fewest features, and at least one, at which the explanation has another class.

    A feature that lowers the class's logit can still be its support, if it lowers a rival's more.
    """
    support = weights[:, [model_class]] - weights  # what each feature adds to the lead over each rival
    leads = support.sum(0) + intercept[model_class] - intercept
    order = np.argsort(-support, axis=0, kind="stable")
    left = leads - np.take_along_axis(support, order, axis=0).cumsum(0)
    changes = np.flatnonzero((left < 0).any(1))
    if not len(changes):
        return None
    last = changes[0]
    rival = left[last].argmin()
    mask = np.ones(len(weights), dtype=bool)
    mask[order[: last + 1, rival]] = False
    return mask


def conciseness(importance: Array, norm: float) -> Score:
    if len(importance) == 1:
        return MissingReason.ONE_FEATURE
    if not importance.any():
        return MissingReason.NO_WEIGHTS
    sizes = np.linalg.norm(importance / np.abs(importance).max(), norm, axis=1)
    return float((len(sizes) - (sizes / sizes.max()).sum()) / (len(sizes) - 1))


def robustness(importances: Sequence[Array], norm: float) -> Score:
    if len(importances) == 1:
        return MissingReason.ONE_REPEAT
    if not all(importance.any() for importance in importances):
        return MissingReason.NO_WEIGHTS
    peaks = np.array([np.abs(importance).max() for importance in importances])
    flat = np.array([importance.ravel() for importance in importances]) / peaks[:, None]  # tiny ones would underflow
    units = flat / np.linalg.norm(flat, axis=1, keepdims=True)
    sizes = peaks * np.linalg.norm(flat, norm, axis=1)
    likeness = np.clip(units @ units.T, -1, 1) * np.minimum.outer(sizes, sizes) / np.maximum.outer(sizes, sizes)
    return float(likeness[np.triu_indices(len(flat), 1)].mean())


def _fidelity(judged: MetricInput) -> Score:
    weights = judged.explanation.weights
    without_each = judged.model(~np.eye(len(weights), dtype=bool))
    return agreement(without_each, judged.explained_untouched - weights, judged.norm)


def _prescriptivity(judged: MetricInput) -> Score:
    explanation = judged.explanation
    mask = prescription(explanation.weights, explanation.intercept, explanation.importance, judged.model_class)
    if isinstance(mask, str):
        return mask
    return agreement(judged.model(mask[None]), explanation(mask), judged.norm)


CONCORDANCE = Metric(
    "local_concordance",
    "Concordance",
    "Does the explanation give the model's own probabilities for the untouched example? SHAP does by construction.",
    lambda judged: agreement(judged.untouched, judged.explained_untouched, judged.norm),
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
    lambda judged: conciseness(judged.explanation.importance, judged.norm),
    has_null=False,
)
ROBUSTNESS = Metric(
    "robustness",
    "Robustness",
    "Run it again with other random draws: is the explanation the same? Below 0 they contradict each other.",
    lambda judged: robustness([repeat.importance for repeat in judged.explanations], judged.norm),
    votes=True,
    across_repeats=True,
    least=-1,
)
