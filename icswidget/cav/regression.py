"""From annotated items: how far a concept shifts the class's log-odds, with the other columns and the label held still.

The model's probability is regressed on all of them by logistic regression. That predicts how far the mean probability
of the items that have the concept would fall without it. The concept's shift is the one change in those items' own
log-odds that makes it fall as far.

A blank is a value of its own, and labels that are measurements are cut into ten bins.

The regression is on probabilities because a confident model's log-odds pile up at two ends, where a linear fit to them
understates the change. A weak penalty pulls the regression towards that linear fit. The linear fit therefore decides
only where the probabilities are too near 0 or 1 to tell anything. An effect starts from the example's own output, so no
effect is larger than the probability that the example has to lose.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import expit

from icswidget.cav.logistic import fit_logistic
from icswidget.data.samples import chunks
from icswidget.data.tables.attributes import BLANK, Attribute, Attributes
from icswidget.effects.effect import MissingReason
from icswidget.effects.result import Caveat
from icswidget.support.limits import require_memory
from icswidget.support.progress import checkpoint
from icswidget.support.statistics import Array

_DRAWS = 200  # resamples of the items
_FEW_FAMILIES = 30  # with fewer different items, a resample would often lack some, so each gets a random weight instead
_CONFOUNDED = 0.02  # the share of a contrast that may lie where the items tell nothing
_PARTNER = 0.2  # a column is named as a partner if it has this share of the largest part in what is lost
_VALUES_AT_ONCE = 2**19  # resamples times items
_MIN_EVIDENCE = 1.5  # items' worth of evidence that sets a concept apart from the rest of the table
_SUREST = 600  # log-odds, whose exponential is still far from overflowing
_SHIFTS = np.sinh(np.linspace(-6.5, 6.5, 261))  # tried, up to 333 either way and finest near 0


@dataclass(frozen=True)
class Shift:
    value: float
    draws: Array  # the same from each resample of the items
    freedom: float  # roughly how many items the contrast rests on
    linear: float  # a second opinion, from a linear regression of the log-odds


class Regression:
    """The fit for one table and class. `log_odds` is the model's for each item, or with `raw` its output.

    `families` numbers the items so that copies share a number, and `counts` comes from `resampled`.
    """

    def __init__(self, table: Attributes, families: Array, log_odds: Array, raw: bool, counts: Array) -> None:
        self._table = table
        self._raw = raw
        self._families = families
        self._counts = counts
        self._codes = table.codes if table.labels is None else np.column_stack([table.codes, table.labels])
        # A term for each value of a column but its first. A blank is a value like any other here.
        terms = [(j, code) for j, column in enumerate(self._codes.T) for code in np.unique(column)[1:]]
        self._term_columns, self._term_codes = np.array(terms, dtype=int).reshape(-1, 2).T
        n = len(log_odds)
        _require_room(n, len(terms))
        design = (self._codes[:, self._term_columns] == self._term_codes).astype(float)
        design -= design.mean(0)
        values, vectors = np.linalg.eigh(design.T @ design)
        told_apart = values > 1e-9 * values.max(initial=0)
        self._values = values[told_apart]
        self._vectors = vectors[:, told_apart]
        self._x = design @ self._vectors
        self._y = y = log_odds if raw else _within_reach(log_odds)
        linear = self._x.T @ y / self._values
        leverage = (self._x**2 / self._values).sum(1) + 1 / n
        errors = (y - y.mean() - self._x @ linear) / np.sqrt(np.maximum(1 - leverage, 1e-6))
        self._linear = linear + ((self._counts - 1) * errors) @ self._x / self._values  # for each resample
        self.residuals = y - y.mean() - self._x @ linear
        self.spare_items = len(np.unique(families)) - len(self._values) - 1  # beyond those that the terms use up

    @cached_property
    def _fit(self) -> tuple[Array, Array]:
        """Give the weights of the terms and each item's fitted log-odds, for each resample.

        The penalty pulls towards the linear fit of the log-odds and not towards 0. So that fit decides wherever the
        model is so sure that its probabilities no longer tell anything.
        """
        n = len(self._y)
        x = torch.from_numpy(np.vstack([self._x, self._x]))
        shares = np.concatenate([expit(self._y), expit(-self._y)])
        fits = []
        start = self._linear @ self._x.T + self._y.mean()
        for part in chunks(len(self._counts), max(1, _VALUES_AT_ONCE // n)):
            # An item counts once for the class, weighted by its probability, and once against it.
            counts, offsets = (np.tile(values[part.start : part.stop], 2) for values in (self._counts, start))
            labels = (torch.arange(2 * n, device="cpu") < n).expand(len(part), -1)
            fits.append(fit_logistic(x, labels, torch.from_numpy(counts * shares), torch.from_numpy(offsets)))
        weights, intercepts = (torch.cat(parts).numpy() for parts in zip(*fits, strict=True))
        # Where every probability is 0 or 1, Newton's method has no curvature to go by, and can run off.
        ran_off = ~(np.abs(np.column_stack([weights, intercepts])) < _SUREST).all(1)
        weights[ran_off] = 0
        intercepts[ran_off] = 0
        return (self._linear + weights) @ self._vectors.T, start + weights @ self._x.T + intercepts[:, None]

    def shift(self, attribute: Attribute) -> Shift | Caveat:
        """Estimate a concept's shift, or give a gap that says why it cannot be told from the rest of the table."""
        checkpoint()
        codes = self._codes[:, attribute.column]
        having = codes == attribute.level
        # Without the concept, an item takes one of the column's other values, each as often as it occurs.
        others, counts = np.unique(codes[~having & (codes != BLANK)], return_counts=True)
        shares = counts / counts.sum()
        contrasts = np.array([self._term(attribute, attribute.level) - self._term(attribute, code) for code in others])
        contrast = shares @ contrasts
        along = contrast @ self._vectors
        lost = contrast - self._vectors @ along
        if np.linalg.norm(lost) > _CONFOUNDED * np.linalg.norm(contrast):
            return MissingReason.CONFOUNDED.of(partners=self._partners(lost, attribute))
        influence = self._x @ (along / self._values)  # of each item, on a linear estimate of the contrast
        squares = np.bincount(self._families, influence) ** 2
        freedom = squares.sum() ** 2 / max((squares**2).sum(), 1e-300)
        if freedom < _MIN_EVIDENCE:
            return MissingReason.ONE_ITEM_APART.of()
        linear = self._linear @ along
        shifts = linear if self._raw else self._matching_shifts(having, contrasts, shares)
        return Shift(float(shifts[0]), shifts[1:], float(freedom), float(linear[0]))

    def _term(self, attribute: Attribute, code: int) -> Array:
        return ((self._term_columns == attribute.column) & (self._term_codes == code)).astype(float)

    def _partners(self, lost: Array, attribute: Attribute) -> list[str | None]:
        """Name the columns that the concept goes with, the closest first. None stands for the label."""
        names = [*self._table.columns, None]
        parts = np.abs(lost)
        ranked = [self._term_columns[i] for i in np.argsort(-parts) if parts[i] > _PARTNER * parts.max()]
        return [names[j] for j in dict.fromkeys(ranked) if j != attribute.column]

    def _matching_shifts(self, having: Array, contrasts: Array, shares: Array) -> Array:
        """Find each resample's shift. `contrasts` is (other values, terms): the concept's term less theirs."""
        weights, fitted = self._fit
        differences = contrasts @ weights.T
        counts = self._counts[:, having] + 1e-9
        fitted = fitted[:, having]

        def mean_odds(moves: Array, portions: Array) -> Array:
            inside = outside = np.zeros(())
            for move, portion in zip(moves, portions, strict=True):
                given, withheld = _probabilities(fitted - move[:, None])
                inside = inside + portion * np.einsum("ij,ij->i", counts, given)
                outside = outside + portion * np.einsum("ij,ij->i", counts, withheld)
            return np.log(inside) - np.log(outside)

        falls = mean_odds(np.zeros((1, len(counts))), np.ones(1)) - mean_odds(differences, shares)
        given, withheld = _probabilities(self._y[having][:, None] - _SHIFTS)
        curves = np.log(counts @ given) - np.log(counts @ withheld)
        curves = curves[:, [len(_SHIFTS) // 2]] - curves
        return np.array([np.interp(fall, curve, _SHIFTS) for fall, curve in zip(falls, curves, strict=True)])


def resampled(families: Array, seed: int, draws: int = _DRAWS) -> Array:
    """Give how often each item counts: first as the items are, then in each resample. Copies are drawn together."""
    _require_room(len(families), 0)
    count = families.max() + 1
    rng = np.random.default_rng([seed, 4])
    drawn: Array
    if count < _FEW_FAMILIES:
        drawn = rng.exponential(size=(draws, count))
    else:
        drawn = rng.multinomial(count, [1 / count] * count, draws)
    return np.vstack([np.ones(len(families)), drawn[:, families]])


def _require_room(items: int, terms: int) -> None:
    require_memory(
        64 * items * (terms + _DRAWS) + 32 * terms**2, "Adjusting the effects", "Use fewer items or columns."
    )


def _probabilities(log_odds: Array) -> tuple[Array, Array]:
    """Give the probabilities of the class and of the others, from one exponential, which is most of the time taken."""
    odds = np.exp(log_odds.clip(-_SUREST, _SUREST))
    others = 1 / (1 + odds)
    return odds * others, others


def _within_reach(log_odds: Array) -> Array:
    """Move all towards the middle where the class is nearly never or nearly always given, to have any weight."""
    log_odds = (log_odds - np.median(log_odds)).clip(-200, 200) + np.clip(np.median(log_odds), -200, 200)
    mean = np.log(expit(log_odds).mean()) - np.log(expit(-log_odds).mean())
    return log_odds - mean + np.clip(mean, -3, 3)
