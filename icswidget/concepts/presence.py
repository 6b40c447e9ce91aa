"""The chance that each example has a concept, from what the concept's probes say of it."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import betainc, expit, logit, softmax

from icswidget.concepts.logistic import fit_logistic
from icswidget.support.statistics import Array

_PREVALENCES = np.linspace(-8, 8, 81)  # as log-odds
_MOST_EXAMPLES = 2000  # that the prevalence is judged from


def calibrate(distances: Array, counts: Array, labels: Array) -> tuple[float, float]:
    """The slope and intercept that turn a mean distance from the probes' planes into a log likelihood ratio.

    This is Platt's scaling on held-out distances. `distances` and `counts` are (probes, items).
    """
    held_out = (counts == 0).sum(0)
    mean, labels = (distances * (counts == 0)).sum(0)[held_out > 0] / held_out[held_out > 0], labels[held_out > 0]
    sizes = np.where(labels, labels.sum(), (~labels).sum())
    right = (sizes + 1) / (sizes + 2)  # so that items that are told apart perfectly give no certainty
    shares, centre, scale = np.where(labels, right, 1 - right), mean.mean(), mean.std() or 1.0
    x, n = torch.from_numpy(np.tile((mean - centre) / scale, 2))[:, None], len(mean)
    weights = torch.from_numpy(np.concatenate([shares, 1 - shares]) / np.tile(sizes, 2) * n / 2)
    slope, intercept = (float(value) for value in fit_logistic(x, (torch.arange(2 * n) < n)[None], weights[None]))
    return (float(slope / scale), float(intercept - slope * centre / scale)) if slope > 0 else (0.0, 0.0)


class Presence(NamedTuple):
    """How common a concept is among the examples is not known, so several cases are weighed."""

    cases: Array  # (cases, examples): the chance that each example has it
    weights: Array  # (cases,)

    @property
    def has(self) -> Array:
        return self.weights @ self.cases


def presence(ratios: Array, rate: float, expected: Array, known: Array) -> Presence:
    """From each example's log likelihood ratio, and its annotation where that is `known` and not NaN.

    `rate` is the concept's share among the annotated items, and `expected` that among items like each example. Users
    choose examples that all have a concept, or that all lack it, so its share among them is estimated anew.
    """
    unknown = np.flatnonzero(np.isnan(known))
    if not len(unknown):
        return Presence(known[None], np.ones(1))
    odds, tilts = ratios + logit(rate), _PREVALENCES[:, None] - logit(rate)
    seen = unknown[:: 1 + len(unknown) // _MOST_EXAMPLES]
    usual, chance, tilted = expected[seen], expit(odds[seen]), expit(logit(expected[seen]) + tilts)
    likelihood = np.log(tilted * chance / usual + (1 - tilted) * (1 - chance) / (1 - usual)).sum(1)
    edges = expit(np.concatenate([[-np.inf], (_PREVALENCES[1:] + _PREVALENCES[:-1]) / 2, [np.inf]]))
    weights = softmax(likelihood + np.log(np.diff(betainc(rate, 1 - rate, edges)) + 1e-300))
    kept = weights > 1e-4
    return Presence(np.where(np.isnan(known), expit(odds + tilts[kept]), known), weights[kept] / weights[kept].sum())
