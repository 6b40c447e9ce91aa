"""The chance that each example has a concept, from what the concept's probes say of it."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import betainc, expit, log_expit, logit, softmax

from icswidget.cav.logistic import fit_logistic
from icswidget.support.statistics import Array

_SHARES = np.linspace(-8, 8, 81)  # as log-odds
_BELIEF = 2  # the new share is believed fully once the classes account for under half of the difference
_MOST_EXAMPLES = 2000  # that the share is judged from


def calibrate(distances: Array, counts: Array, labels: Array) -> tuple[float, float]:
    """The slope and intercept that turn a mean distance from the probes' planes into a log likelihood ratio.

    This is Platt's scaling on held-out distances. `distances` and `counts` are (probes, items).
    """
    held_out = (counts == 0).sum(0)
    mean, labels = (distances * (counts == 0)).sum(0)[held_out > 0] / held_out[held_out > 0], labels[held_out > 0]
    sizes = np.where(labels, labels.sum(), (~labels).sum())
    right = (sizes + 0.1) / (sizes + 0.2)  # so that items that are told apart perfectly give no certainty
    shares, centre, scale = np.where(labels, right, 1 - right), mean.mean(), mean.std() or 1.0
    x, n = torch.from_numpy(np.tile((mean - centre) / scale, 2))[:, None], len(mean)
    weights = torch.from_numpy(np.concatenate([shares, 1 - shares]) / np.tile(sizes, 2) * n / 2)
    slope, intercept = (
        float(value) for value in fit_logistic(x, (torch.arange(2 * n, device="cpu") < n)[None], weights[None])
    )
    return (float(slope / scale), float(intercept - slope * centre / scale)) if slope > 0 else (0.0, 0.0)


class Presence(NamedTuple):
    """The chance that each example has a concept. That depends on how common it is among the examples."""

    usual: Array  # if it is as common as among the annotated items
    cases: Array  # (cases, examples): for each share that it may well have
    weights: Array  # (cases,): how likely those are, by the examples themselves

    def chances(self, rate: float, by_class: float | None) -> Array:
        """Users choose examples that all have a concept, or all lack it, so its share among them is estimated anew.

        But where it goes with a class, examples of that class would all seem to have it. So the new share is believed
        only as far as the examples differ from the items' `rate` by more than their classes (`by_class`) account for.
        """
        anew, seen = self.weights @ self.cases, float(self.usual.mean())
        if by_class is None or seen == rate:
            return anew
        return self.usual + np.clip(_BELIEF * (seen - by_class) / (seen - rate), 0, 1) * (anew - self.usual)


def presence(ratios: Array, rate: float, known: Array) -> Presence:
    """From each example's log likelihood ratio, and its annotation where that is `known` and not NaN.

    `rate` is the concept's share among the annotated items, and the mean of the prior on its share among the examples.
    """
    unknown = np.isnan(known)
    if not unknown.any():
        return Presence(known, known[None], np.ones(1))
    seen, shares = ratios[unknown][:: 1 + unknown.sum() // _MOST_EXAMPLES], _SHARES[:, None]
    likelihood = np.logaddexp(log_expit(shares) + seen, log_expit(-shares)).sum(1)
    edges = expit(np.concatenate([[-np.inf], (_SHARES[1:] + _SHARES[:-1]) / 2, [np.inf]]))
    weights = softmax(likelihood + np.log(np.diff(betainc(rate, 1 - rate, edges)) + 1e-300))
    kept = weights > 1e-4
    usual, cases = (np.where(unknown, expit(ratios + prior), known) for prior in (logit(rate), shares[kept]))
    return Presence(usual, cases, weights[kept] / weights[kept].sum())
