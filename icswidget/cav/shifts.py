"""Each example's own shift, where a concept moves some items more than others.

With labels, the regression is fitted again within each group of labels, and the groups' shifts are pooled towards the
common one. Without labels, the shift may rise or fall with the output.

Up to ten labels of eight items or more are fitted apart: those whose items get most of the class's probability, or for
raw outputs the largest. The other labels are fitted as one group. A group has a shift of its own if it has three items
with the concept, three without, and five more items than its regression has parameters. Otherwise it takes the common
shift.

How much of a group's gap from the common shift is kept follows from Bayes' rule. The true gaps are taken to be normal
about 0. Their spread is 0 with a chance of one half, and otherwise half-Cauchy with a median of 0.3 times the common
shift. A group whose shift varies less over the resamples than the common one does is pooled less, in proportion.

Examples have no labels. Each takes the labels of the items that have the concept, the same predicted class and a
similar output. Where a concept makes the outputs of two classes alike, their examples therefore get a blend of both
shifts, and a wide interval.

Without labels, the shift is a line in the log-odds. A concept that lifts high items more than low ones spreads them
out, so the slope comes from the spread of the residuals with the concept and without it. It needs 20 items on each
side, and is pooled towards 0 in the same way. A shift that is largest at middling outputs is missed, and the interval
does not allow for it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logsumexp, softmax

from icswidget.cav.regression import Regression, Shift, resampled
from icswidget.data.tables.attributes import Attribute, Attributes
from icswidget.effects.effect import Outputs
from icswidget.effects.result import Caveat
from icswidget.support.statistics import Array

_MOST_GROUPS = 10  # of labels, which bounds the time; the other labels make one more group
_FEWEST_ITEMS = 8  # of a label that is a group of its own; resamples would often lack a smaller one
_FEWEST_SPARE = 5  # items beyond a group's terms; with fewer its fit is nearly exact, and resamples show no error
_FEWEST_ON_A_SIDE = 3  # items with the concept, and without it, for a group to have a say in its own shift
_SPREADS = np.geomspace(1e-3, 1e2, 61)  # tried for how far groups differ, in units of the common shift
_USUAL_SPREAD = 0.3  # the prior's median, in the same units; more widens intervals and mends little
_ALIKE = 0.5  # the prior chance that the shift is the same everywhere
_UNMEASURED = 0.75  # the quantile of the spread for a group with no shift of its own; its long tail has no mean
_MOST_KNOTS = 24  # outputs at which the items are tallied; an example lies between two
_ITEMS_A_KNOT = 4  # more would blur classes whose outputs lie close together
_PRIOR_ITEMS = 0.5  # how many items a coarser tally counts for in a finer one
_LEAST_SHARE = 0.01  # an example's less likely groups are dropped, to save time
_STRAYS = 0.02  # the share of examples chosen for one label that may be like any other items
_MOST_WITNESSES = 10  # examples that count as evidence of their labels; the tallies are too rough to bear more
_OTHER_MIXES = 0.5  # of their variance counts, so that a mix with half the weight lies at the interval's end
_FEWEST_FOR_SLOPE = 20  # items on each side; the spread of fewer is too rough to compare
_TINY = 1e-12  # keeps a divisor from being 0


@dataclass(frozen=True)
class Shifts:
    """A concept's shift in each group of items, and how far each example belongs to each group."""

    common: Shift
    deviations: Array  # (groups,): from the common shift
    draws: Array  # (groups, resamples): the shifts
    linear: Array  # (groups,): the shifts by a linear regression
    doubts: Array  # (groups,): standard deviations that the resamples do not show
    shares: Array  # (groups, examples)
    sizes: Array | None = None  # (groups,): the items with the concept, if the groups are labels and not outputs

    @classmethod
    def alike(cls, common: Shift, examples: int) -> "Shifts":
        return cls(
            common, np.zeros(1), common.draws[None], np.array([common.linear]), np.zeros(1), np.ones((1, examples))
        )

    @property
    def values(self) -> Array:
        return self.common.value + self.deviations

    def variance(self, changes: Array) -> float:
        """Sum what the `doubts` change in each group. Those of labels are independent, and a slope's go together."""
        return float(changes.sum() ** 2 if self.sizes is None else changes @ changes)

    def variance_of_shares(self, has: Array, falls: Array) -> float:
        """Give the variance of the effect from not knowing the examples' labels. `falls` is (groups, examples)."""
        if self.sizes is None or not has.any():
            return 0.0
        usual = (self.shares * falls).sum(0)
        within = has @ (self.shares * (falls - usual) ** 2).sum(0) / has.sum()
        of_chance = has.mean() ** 2 * within * (1 / max(1, has.sum()) + 1 / self.sizes.sum())
        # Examples are often chosen by their label, which outputs need not show, so each label is tried as the main one.
        rates = self.sizes / self.sizes.sum()
        mixes = np.vstack([rates, _STRAYS * rates + (1 - _STRAYS) * np.eye(len(rates))[rates > 0]])
        ratios = mixes / (rates + _TINY)
        likelihoods = ratios @ self.shares + _TINY  # (mixes, examples)
        effects = (ratios @ (self.shares * falls) / likelihoods) @ has / len(has)
        evidence = np.log(likelihoods) @ has * min(1, _MOST_WITNESSES / has.sum())
        weights = softmax(evidence + np.log([1, *rates[rates > 0]]))
        return float(of_chance + _OTHER_MIXES * weights @ (effects - effects[0]) ** 2)


class ShiftModel:
    """The fits for one table and class. `log_odds` and `predicted` are the model's outputs for the items."""

    def __init__(
        self, table: Attributes, families: Array, log_odds: Array, predicted: Array, raw: bool, seed: int
    ) -> None:
        self._log_odds = log_odds
        self._predicted = predicted
        self._raw = raw
        self._counts = counts = resampled(families, seed)
        self.whole = Regression(table, families, log_odds, raw, counts)
        self._groups = np.zeros(len(log_odds), dtype=int)
        self._parts: list[Regression] = []
        if table.labels is None:
            return
        # Labels that get most of the class's probability have most of it to lose.
        self._groups = _grouped(table.labels, np.ones(len(log_odds)) if raw else expit(log_odds))
        if self._groups.any():
            for group in range(self._groups.max() + 1):
                rows = self._groups == group
                part = replace(table, codes=table.codes[rows], labels=table.labels[rows])
                self._parts.append(Regression(part, families[rows], log_odds[rows], raw, counts[:, rows]))

    def shifts(self, attribute: Attribute, examples: Outputs) -> Shifts | Caveat:
        """Estimate a concept's shifts, or give a gap that says why it cannot be told from the rest of the table."""
        common = self.whole.shift(attribute)
        if isinstance(common, Caveat):
            return common
        if self._parts:
            return self._by_label(attribute, common, examples)
        if attribute.table.labels is None:
            return self._by_output(attribute, common, examples)
        return Shifts.alike(common, len(examples.log_odds))

    def _by_label(self, attribute: Attribute, common: Shift, examples: Outputs) -> Shifts:
        has = attribute.has
        count = len(self._parts)
        own = [self._own_shift(group, attribute, has) for group in range(count)]
        # A group with no shift of its own has the common one, with an error so large that it tells nothing.
        gaps = np.array([(shift or common).value - common.value for shift in own])
        drawn_gaps = np.array([(shift or common).draws - common.draws for shift in own])
        linear_gaps = np.array([(shift or common).linear - common.linear for shift in own])
        freedoms = np.array([shift.freedom if shift else np.nan for shift in own])
        scale = np.hypot(common.value, common.draws.std())
        errors = drawn_gaps.var(1, ddof=1)
        kept, doubts = _pooling(gaps, errors, freedoms, scale)
        # A group that is more precise than all the items together shows a flaw in the common fit, and is pooled less.
        own_errors = (common.draws + drawn_gaps).var(1)
        kept = 1 - (1 - kept) * np.minimum(1, (own_errors + _TINY) / (common.draws.var() + _TINY))
        having = has == 1
        sizes = np.bincount(self._groups[having], minlength=count)
        # The more of the comparison lies within a group, the more the common shift is that group's own.
        lacking = np.bincount(self._groups[has == 0], minlength=count)
        evidence = sizes * lacking / (sizes + lacking + _TINY)
        doubts *= np.where(np.isnan(freedoms), np.sqrt(1 - evidence / (evidence.sum() + _TINY)), 1)
        return Shifts(
            common,
            deviations=kept * gaps,
            draws=common.draws + kept[:, None] * drawn_gaps,
            linear=common.linear + kept * linear_gaps,
            doubts=doubts,
            shares=self._group_shares(having, examples),
            sizes=sizes,
        )

    def _own_shift(self, group: int, attribute: Attribute, has: Array) -> Shift | None:
        """Give the shift by a group's items alone, if they can tell."""
        part = self._parts[group]
        own = has[self._groups == group]
        if min((own == 1).sum(), (own == 0).sum()) < _FEWEST_ON_A_SIDE or part.spare_items < _FEWEST_SPARE:
            return None
        shift = part.shift(attribute)
        return None if isinstance(shift, Caveat) else shift

    def _group_shares(self, having: Array, examples: Outputs) -> Array:
        """Give each example the groups of the items that have the concept, a similar output and the same answer."""
        knots = _knots(self._log_odds[having])
        of_items = _nearness(self._log_odds[having], knots)
        of_examples = _nearness(examples.log_odds, knots)
        groups = self._groups[having] == np.arange(len(self._parts))[:, None]
        by_output = _shares(groups @ of_items, groups.mean(1, keepdims=True))
        shares = np.empty((len(groups), len(of_examples)))
        for answer in np.unique(examples.predicted):
            same = self._predicted[having] == answer
            by_both = _shares(groups[:, same] @ of_items[same], by_output)
            rows = examples.predicted == answer
            shares[:, rows] = by_both @ of_examples[rows].T
        shares[shares < _LEAST_SHARE] = 0
        return shares / shares.sum(0)

    def _by_output(self, attribute: Attribute, common: Shift, examples: Outputs) -> Shifts:
        """Let the shift be a line in the output, which keeps the mean fall of the items that have the concept."""
        has = attribute.has
        having = has == 1
        odds = self._log_odds[having]
        knots = _knots(odds)
        if min(having.sum(), (has == 0).sum()) < _FEWEST_FOR_SLOPE or len(knots) < 2:
            return Shifts.alike(common, len(examples.log_odds))
        slopes = self._slopes(having, has == 0)
        error = slopes[1:].var(ddof=1, keepdims=True)
        scale = np.hypot(common.value, common.draws.std()) / odds.std()
        (kept,), (doubt,) = _pooling(slopes[:1], error, np.array([common.freedom]), scale)
        slope = kept * slopes[0]
        deviations = self._line(slope, odds, knots, common.value)
        steeper = self._line(slope + np.sqrt(doubt**2 + kept**2 * error[0]), odds, knots, common.value)
        return Shifts(
            common,
            deviations,
            draws=common.draws + deviations[:, None],
            linear=common.linear + deviations,
            doubts=steeper - deviations,
            shares=_nearness(examples.log_odds, knots).T,
        )

    def _slopes(self, having: Array, lacking: Array) -> Array:
        """Give how fast the shift rises with the output, for each resample.

        A concept that lifts high items more than low ones spreads them out, so the residuals' spreads are compared.
        """
        residuals = self.whole.residuals

        def covariance(rows: Array, other: Array) -> Array:
            weights = self._counts[:, rows] + _TINY
            weights /= weights.sum(1, keepdims=True)
            first = residuals[rows] - residuals[rows].mean()
            second = other[rows] - other[rows].mean()
            return weights @ (first * second) - (weights @ first) * (weights @ second)

        ratios = np.abs(covariance(lacking, residuals)) / (np.abs(covariance(having, residuals)) + _TINY)
        odds = self._log_odds[having] - self._log_odds[having].mean()
        share = residuals[having] @ odds / (odds @ odds)  # of a difference in output that the table leaves unexplained
        return (1 - np.sqrt(ratios)) * share

    def _line(self, slope: float, odds: Array, knots: Array, shift: float) -> Array:
        """Give the deviations at the knots that leave items with these `odds` the mean fall that `shift` gives them."""
        moves = slope * odds.clip(knots[0], knots[-1])
        if self._raw:
            return slope * knots - moves.mean()
        goal = _mean_odds(odds - shift)
        level = brentq(lambda level: _mean_odds(odds - shift - moves + level) - goal, moves.min() - 1, moves.max() + 1)
        return slope * knots - level


def _grouped(labels: Array, weights: Array) -> Array:
    """Number the items' groups from 0. The labels with the most weight are each a group, and the others are one."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    ranked = np.argsort(-np.bincount(codes, weights), kind="stable")
    chosen = ranked[sizes[ranked] >= _FEWEST_ITEMS][:_MOST_GROUPS]
    groups = np.full(len(sizes), len(chosen))
    groups[chosen] = np.arange(len(chosen))
    return groups[codes]


def _pooling(gaps: Array, errors: Array, freedoms: Array, scale: float) -> tuple[Array, Array]:
    """Give the share of each measured gap to keep, and the standard deviation left beyond that share of its error.

    `errors` are variances, and `freedoms` is NaN where nothing was measured. The true gaps are taken to be normal
    about 0. Their spread is 0 or else half-Cauchy in units of `scale`, and is averaged over by Bayes' rule.
    """
    measured = ~np.isnan(freedoms)
    scale = max(scale, np.abs(gaps).max() / _SPREADS[-1], _TINY)
    spreads = (scale * np.concatenate([[0], _SPREADS])[:, None]) ** 2
    prior = _SPREADS / (_USUAL_SPREAD**2 + _SPREADS**2)
    prior = np.concatenate([[_ALIKE], (1 - _ALIKE) * prior / prior.sum()])
    # An error that few items show is likely too small, so it is widened as in Student's t.
    widened = errors * (1 + 2 / np.where(measured, freedoms, np.inf)) ** 2 + (_TINY * scale) ** 2
    totals = (spreads + widened)[:, measured]
    weights = softmax(np.log(prior) - (np.log(totals) + gaps[measured] ** 2 / totals).sum(1) / 2)
    shares = np.where(measured, spreads / (spreads + widened), 0)
    kept = weights @ shares
    # One group alone sets the common shift, so its gap says nothing of the groups that were not measured.
    belief = weights if measured.sum() > 1 else prior
    usual = spreads[np.searchsorted(belief.cumsum(), _UNMEASURED), 0]
    variances = np.where(measured, kept * widened + weights @ (shares - kept) ** 2 * gaps**2, usual)
    return kept, np.sqrt(np.maximum(variances - kept**2 * errors, 0))


def _knots(log_odds: Array) -> Array:
    count = int(np.clip(len(log_odds) // _ITEMS_A_KNOT, 2, _MOST_KNOTS))
    return np.unique(np.quantile(log_odds, (np.arange(count) + 0.5) / count))


def _nearness(log_odds: Array, knots: Array) -> Array:
    """Share each output between the knots on either side of it: (outputs, knots)."""
    return np.column_stack([np.interp(np.nan_to_num(log_odds), knots, row) for row in np.eye(len(knots))])


def _shares(tallies: Array, prior: Array) -> Array:
    return (tallies + _PRIOR_ITEMS * prior) / (tallies.sum(0) + _PRIOR_ITEMS)


def _mean_odds(log_odds: Array) -> float:
    """Give the log-odds of the mean probability."""
    return float(logsumexp(log_expit(log_odds)) - logsumexp(log_expit(-log_odds)))
