"""The REVEL metrics, and LEAF's. Pure functions; one that is undefined returns the reason, as a string."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import softmax

from icswidget.support.statistics import Array

METRICS = ["local_concordance", "local_fidelity", "prescriptivity", "conciseness", "robustness"]
LEAF = ["leaf_concordance", "leaf_fidelity", "leaf_prescriptivity", "leaf_reiteration"]
WITH_NULL = ["local_fidelity", "prescriptivity", "robustness"]  # shuffling the features cannot change the others
NO_WEIGHTS = "all weights are zero"
Score = float | str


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
    return masks[changed[0]] if len(changed) else "the explanation never changes class"


def conciseness(importance: Array, norm: float) -> Score:
    if len(importance) == 1:
        return "there is only one feature"
    if not importance.any():
        return NO_WEIGHTS
    sizes = np.linalg.norm(importance / np.abs(importance).max(), norm, axis=1)
    return float((len(sizes) - (sizes / sizes.max()).sum()) / (len(sizes) - 1))


def robustness(importances: Sequence[Array], norm: float) -> Score:
    if len(importances) == 1:
        return "there is only one repeat"
    if not all(importance.any() for importance in importances):
        return NO_WEIGHTS
    peaks = np.array([np.abs(importance).max() for importance in importances])
    flat = np.array([importance.ravel() for importance in importances]) / peaks[:, None]  # tiny ones would underflow
    units, sizes = flat / np.linalg.norm(flat, axis=1, keepdims=True), peaks * np.linalg.norm(flat, norm, axis=1)
    likeness = np.clip(units @ units.T, -1, 1) * np.minimum.outer(sizes, sizes) / np.maximum.outer(sizes, sizes)
    return float(likeness[np.triu_indices(len(flat), 1)].mean())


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
        return "there is only one repeat"
    if not all(importance.any() for importance in importances):
        return NO_WEIGHTS
    tops = [set(np.argsort(-np.abs(importance[:, model_class]), kind="stable")[:k]) for importance in importances]
    return float(np.mean([len(a & b) / len(a | b) for a, b in combinations(tops, 2)]))
