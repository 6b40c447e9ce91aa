"""The chance that each example has a concept, from a probe's likelihood ratios."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, expit, log_expit, logit, softmax

from icswidget.support.statistics import Array

_SHARES = np.linspace(-8, 8, 81)  # of the examples that may have a concept, as log-odds
_BELIEF = 2  # the new share is believed fully once the classes account for under half of the difference
_MOST_EXAMPLES = 2000  # that the share is judged from
_LEAST_WEIGHT = 1e-4  # less likely shares are dropped


class Presence(NamedTuple):
    """The chance that each example has a concept. That depends on how common it is among the examples."""

    usual: Array  # if it is as common as among the annotated items
    cases: Array  # (cases, examples): for each share that it may well have
    weights: Array  # (cases,): how likely those are, by the examples themselves

    def chances(self, rate: float, by_class: float | None) -> Array:
        """Give one chance for each example.

        Users choose examples that all have a concept, or all lack it, so its share among them is estimated anew. But
        where it goes with a class, examples of that class would all seem to have it. So the new share is believed
        only as far as the examples differ from the items' `rate` by more than their classes (`by_class`) account for.
        """
        anew = self.weights @ self.cases
        seen = float(self.usual.mean())
        if by_class is None or seen == rate:
            return anew
        return self.usual + np.clip(_BELIEF * (seen - by_class) / (seen - rate), 0, 1) * (anew - self.usual)


def presence(ratios: Array, rate: float, known: Array) -> Presence:
    """Estimate it from each example's log likelihood ratio, and its annotation where that is `known` and not NaN.

    `rate` is the concept's share among the annotated items, and the mean of the prior on its share among the examples.
    """
    unknown = np.isnan(known)
    if not unknown.any():
        return Presence(known, known[None], np.ones(1))
    sample = ratios[unknown][:: 1 + unknown.sum() // _MOST_EXAMPLES]
    shares = _SHARES[:, None]
    likelihood = np.logaddexp(log_expit(shares) + sample, log_expit(-shares)).sum(1)
    edges = expit(np.concatenate([[-np.inf], (_SHARES[1:] + _SHARES[:-1]) / 2, [np.inf]]))
    weights = softmax(likelihood + np.log(np.diff(betainc(rate, 1 - rate, edges)) + 1e-300))
    likely = weights > _LEAST_WEIGHT
    usual, cases = (np.where(unknown, expit(ratios + prior), known) for prior in (logit(rate), shares[likely]))
    return Presence(usual, cases, weights[likely] / weights[likely].sum())
