"""Adjusted effects: those of annotated concepts, which cannot be taken out of an example.

If an example is one of the annotated items, its chance `q` of having the concept is its annotation. Otherwise `q` comes
from the concept's probes, whose scores are turned into probabilities by Platt's method on held-out items. Examples are
often chosen because they all have a concept, so its share among them is estimated anew by Bayes' rule, and an example's
effect then depends a little on the others. With labels, the new share is believed only as far as the examples'
predicted classes do not account for it, since examples of one class would all seem to have whatever goes with it.

The interval is a t-interval on the sum of six variances:

- the variance over 200 resamples of the items, or over random weightings of them if fewer than 30 items differ;
- the variance over the examples;
- the variance that comes from not knowing which examples have the concept;
- the variance that comes from not knowing their labels, including the chance that they were chosen for one label;
- the doubt that pooling leaves in each group's shift, or in the slope;
- a quarter of the squared distance to the answer that a linear regression of the log-odds gives.

A concept gets no number if the other columns determine which items have it, or if the comparison rests on about one
item. The effect of adding a concept to the examples that lack it, which audits use, comes from the common shift.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from icswidget.cav.bank import ConceptBank
from icswidget.cav.caveats import CavCaveat
from icswidget.cav.items import Items
from icswidget.cav.presence import Presence, presence
from icswidget.cav.regression import Regression, Shift
from icswidget.cav.score_tables import ScoreAccumulator
from icswidget.cav.scorer import Scorer
from icswidget.cav.shifts import ShiftModel, Shifts
from icswidget.data.dataset import Dataset
from icswidget.data.tables.attributes import Attribute, Attributes
from icswidget.effects.effect import Absence, Effect, Evidence, Outputs
from icswidget.effects.measure import falls_by
from icswidget.effects.result import Caveat
from icswidget.models.outputs import OutputAdapter
from icswidget.support.progress import track
from icswidget.support.statistics import Array, t_test

_RESAMPLED = 500  # the most examples on which each resample of the items is tried
_MOST_FREEDOM = 1e6  # degrees
_HIDDEN_TIMES = 1.5  # an effect is hidden by the label if it would be this many times larger without it,
_HIDDEN_GAP = 0.1  # and larger by this much
_REACH = 1.0  # in log-odds, by which an example may lie beyond all the annotated items


@dataclass(eq=False)
class Estimator(ABC):
    """The estimated effects of a bank's concepts on one class. Its kinds differ in how they tell who has a concept."""

    bank: ConceptBank
    examples: Dataset
    identities: Sequence[str]  # of the examples, in the same terms as the items'
    adapter: OutputAdapter
    target: int
    before: Outputs

    def __post_init__(self) -> None:
        self._raw = self.adapter.kind == "raw"
        self._n = len(self.examples)
        self._shift_models: dict[Attributes, ShiftModel] = {}
        self._without_labels: dict[Attributes, Regression] = {}

    def effects(self, progress: bool) -> dict[str, Effect]:
        """Estimate the effect of each annotated concept."""
        effects = {}
        with track("Estimating effects", len(self.bank.concepts), progress) as advance:
            for index, (name, concept) in enumerate(self.bank.concepts.items()):
                if concept.definition.attribute:
                    effects[name] = self._adjusted(index, concept.items, concept.definition.attribute)
                advance(1)
        return effects

    @abstractmethod
    def _of_shift(self, index: int, items: Items, attribute: Attribute, shifts: Shifts, known: Array) -> Effect:
        """Carry an annotated concept's shifts over to the examples. `known` is NaN for those that are no items."""

    def _falls(self, shifts: Array | float, rows: Array | slice = slice(None)) -> Array:
        return falls_by(self.before.at(rows), shifts, self._raw)

    def _with_interval(self, effect: Effect, falls: Array, of_items: float, freedom: float, other: float = 0) -> Effect:
        """`falls` is each example's effect if it has the concept. `of_items` and `other` are variances of the mean."""
        n = self._n
        of_examples = effect.local.var(ddof=1) / n if n > 1 else 0.0
        of_presence = other + float((effect.has * (1 - effect.has) * falls**2).sum()) / n**2
        variance = of_items + of_examples + of_presence
        # Welch and Satterthwaite's degrees of freedom for a sum of variances.
        spread = of_items**2 / freedom + of_examples**2 / max(1, n - 1)
        degrees = min(_MOST_FREEDOM, variance**2 / spread) if spread else _MOST_FREEDOM
        low, high, p = t_test(effect.value, variance**0.5, degrees)
        bound = np.inf if self._raw else 1.0
        return effect.replace(low=float(np.maximum(low, -bound)), high=float(np.minimum(high, bound)), p=p)

    def _item_log_odds(self, items: Items) -> Array:
        assert items.logits is not None
        return self.adapter.log_odds(items.logits.cpu(), self.target).numpy()

    def _item_families(self, items: Items) -> Array:
        assert items.logits is not None
        return np.unique(items.families[: len(items.logits)], return_inverse=True)[1]

    def _shift_model(self, table: Attributes, items: Items) -> ShiftModel:
        if table not in self._shift_models:
            assert items.logits is not None
            odds = self._item_log_odds(items)
            predicted = items.logits.argmax(1).cpu().numpy()
            families = self._item_families(items)
            self._shift_models[table] = ShiftModel(table, families, odds, predicted, self._raw, self.bank.fitting.seed)
        return self._shift_models[table]

    def _regression_without_labels(self, table: Attributes, items: Items) -> Regression:
        """It has no resamples."""
        if table not in self._without_labels:
            odds = self._item_log_odds(items)
            families = self._item_families(items)
            counts = np.ones((1, len(odds)))
            self._without_labels[table] = Regression(replace(table, labels=None), families, odds, self._raw, counts)
        return self._without_labels[table]

    def _adjusted(self, index: int, items: Items, attribute: Attribute) -> Effect:
        known = membership(attribute.has, items, self.examples, self.identities)
        shifts = self._shift_model(attribute.table, items).shifts(attribute, self.before)
        if isinstance(shifts, Caveat):
            return Effect.missing(Evidence.ADJUSTED, self._n, shifts).replace(annotated=known.annotated)
        return self._of_shift(index, items, attribute, shifts, known.share).replace(annotated=known.annotated)

    def _effect_among(self, has: Array, chances: Presence, shifts: Shifts) -> Effect:
        """`has` is each example's chance of having the concept, and `chances` says what else that may well be."""
        weights = shifts.shares * has / self._n  # (groups, examples)
        by_group = self._falls(shifts.values[:, None])
        falls = (shifts.shares * by_group).sum(0)

        def changes(others: Array) -> Array:
            """Give what each group adds to the effect if it has another shift."""
            return (weights * (self._falls(others[:, None]) - by_group)).sum(1)

        of_items = self._resampled_effects(has, shifts).var(ddof=1)
        of_prevalence = chances.weights @ ((chances.cases - has) @ falls / self._n) ** 2
        # The regression's form is an assumption too, so the interval also reaches to where another form would put it.
        of_form = (changes(shifts.linear).sum() / 2) ** 2
        swings = changes(shifts.values + shifts.doubts) - changes(shifts.values - shifts.doubts)
        of_pooling = shifts.variance(swings / 2)
        of_groups = shifts.variance_of_shares(has, by_group)

        common = shifts.common
        absence = float(np.mean((1 - has) * self._falls(-common.value)))
        _, _, absence_p = t_test(common.value, float(common.draws.std(ddof=1)), common.freedom)
        effect = Effect(
            Evidence.ADJUSTED,
            local=has * falls,
            has=has,
            log_odds=float(weights.sum(1) @ shifts.values),
            absence=Absence(absence, absence_p),
        )
        others = of_prevalence + of_form + of_pooling + of_groups
        return self._with_interval(effect, falls, of_items, common.freedom, others)

    def _resampled_effects(self, has: Array, shifts: Shifts) -> Array:
        """Give the effect for each resample of the items."""
        sample = np.arange(0, self._n, 1 + self._n // _RESAMPLED)
        totals = np.zeros(shifts.draws.shape[1])
        for shares, draws in zip(shifts.shares, shifts.draws, strict=True):
            rows = sample[shares[sample] > 0]
            totals += self._falls(draws[:, None], rows) @ (has * shares)[rows]
        return totals / len(sample)

    def caveats(self, effects: Mapping[str, Effect]) -> Iterator[Caveat]:
        tables = self.bank.annotation_tables
        if any(table.labels is None for table in tables):
            yield CavCaveat.NO_LABELS.of()
        yield from islice(self._hidden_by_the_label(effects), 1)
        for items in tables.values():
            odds = self._item_log_odds(items)
            outside = (self.before.log_odds < odds.min() - _REACH) | (self.before.log_odds > odds.max() + _REACH)
            if outside.mean() > 0.5:
                yield CavCaveat.OUTSIDE_ANNOTATED.of()

    def _hidden_by_the_label(self, effects: Mapping[str, Effect]) -> Iterator[Caveat]:
        """Find the concepts whose effects would be much larger if the label were not held fixed."""
        for name, effect in effects.items():
            concept = self.bank.concepts[name]
            attribute = concept.definition.attribute
            if not attribute or attribute.table.labels is None or effect.missing_reason:
                continue
            shift = self._regression_without_labels(attribute.table, concept.items).shift(attribute)
            if isinstance(shift, Caveat):
                continue
            free = float(np.mean(effect.has * self._falls(shift.value)))
            width = effect.high - effect.low
            if not _is_much_larger(free, effect.value, width):
                continue
            # The label hides nothing if the gap only comes from these examples' class being moved less than the others.
            common = self._shift_model(attribute.table, concept.items).whole.shift(attribute)
            assert isinstance(common, Shift)
            if _is_much_larger(free, float(np.mean(effect.has * self._falls(common.value))), width):
                yield CavCaveat.HIDDEN_BY_LABEL.of(concept=name, held=effect.value, free=free)


def _is_much_larger(free: float, held: float, width: float) -> bool:
    return abs(free - held) > max(_HIDDEN_GAP, width) and abs(free) > _HIDDEN_TIMES * abs(held)


@dataclass(eq=False)
class LayerEstimator(Estimator):
    """The estimated effects that go with one run of the scorer, whose probes tell which examples have a concept."""

    totals: ScoreAccumulator

    @classmethod
    def of(cls, bank: ConceptBank, examples: Dataset, scorer: Scorer, totals: ScoreAccumulator) -> "LayerEstimator":
        identities = totals.hex_identities
        return cls(bank, examples, identities, scorer.adapter, scorer.target, totals.outputs, totals)

    def _of_shift(self, index: int, items: Items, attribute: Attribute, shifts: Shifts, known: Array) -> Effect:
        rate = float(np.nanmean(attribute.has))
        chances = presence(np.nan_to_num(self.totals.column("likelihood")[:, index]), rate, known)
        by_class = None if attribute.table.labels is None else self._share_in_their_classes(attribute, items)
        return self._effect_among(chances.chances(rate, by_class), chances, shifts)

    def _share_in_their_classes(self, attribute: Attribute, items: Items) -> float:
        """Find how common the concept is among items that the model puts in the same classes as the examples."""
        assert items.logits is not None
        annotated = ~np.isnan(attribute.has)
        has = attribute.has[annotated]
        classes = items.logits.argmax(1).numpy()[annotated]
        count = items.logits.shape[1]
        shares = (np.bincount(classes, has, count) + has.mean()) / (np.bincount(classes, None, count) + 1)
        return float(shares[self.before.predicted].mean())


class Membership(NamedTuple):
    """Which examples are annotated items, whose concept is a fact and no probe's guess. NaN stands for unknown."""

    annotated: Array  # 1 or 0, if the example itself was annotated
    share: Array  # the same, or else the share of the items with its very input that have the concept


def membership(has: Array, items: Items, examples: Dataset, identities: Sequence[str]) -> Membership:
    """Look the examples up among the items. `has` is each item's annotation; `identities` are the examples'."""
    answers = defaultdict[str, list[float]](list)
    for identity, answer in zip(items.identities, has, strict=False):
        if not np.isnan(answer):
            answers[identity].append(answer)
    share = np.array([np.mean(answers[identity]) if identity in answers else np.nan for identity in identities])
    # Two people can have equal rows. Once such rows differ in an annotation, an input no longer tells who it is.
    inputs_tell = all(len(set(given)) == 1 for given in answers.values())
    annotated = share.copy() if inputs_tell else np.full(len(share), np.nan)
    for example, item in _same_items(items, examples, identities).items():
        annotated[example] = has[item]
    return Membership(annotated, np.where(np.isnan(annotated), share, annotated))


def _same_items(items: Items, examples: Dataset, identities: Sequence[str]) -> dict[int, int]:
    """Pair examples with items at the same address, provided that every such pair has the same input."""
    if items.dataset is None:
        return {}
    for of_examples, of_items in zip(_addresses(examples), _addresses(items.dataset), strict=True):
        places = {address: index for index, address in enumerate(of_items)}
        pairs = {index: places[address] for index, address in enumerate(of_examples) if address in places}
        agree = all(identities[example] == items.identities[item] for example, item in pairs.items())
        if pairs and agree and len(places) == len(of_items):
            return pairs
    return {}


def _addresses(dataset: Dataset) -> Iterator[Sequence[Hashable]]:
    """Yield each file's name or row's index, and then each position in what the user gave."""
    yield dataset.names
    yield [position for _, position in dataset.places]
