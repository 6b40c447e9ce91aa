"""The effects of concepts that cannot be taken out of an example, estimated from annotations or from items."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from scipy.special import expit

from icswidget.cav.adjusting import Regression
from icswidget.cav.bank import ConceptBank
from icswidget.cav.caveats import CavCaveat
from icswidget.cav.directions import Directions, Untested
from icswidget.cav.items import Items
from icswidget.cav.membership import membership
from icswidget.cav.presence import presence
from icswidget.cav.scores import ScoreAccumulator
from icswidget.cav.scoring import Scorer
from icswidget.data.dataset import Dataset
from icswidget.data.tables.attributes import Attribute, Attributes
from icswidget.effects.effect import Effect, Evidence, Gap
from icswidget.effects.result import Caveat
from icswidget.support.progress import track
from icswidget.support.statistics import Array, t_test

_RESAMPLED = 500  # the most examples on which each resample of the items is tried
_MOST_FREEDOM = 1e6  # degrees
_HIDDEN_TIMES = 1.5  # an effect is hidden by the label if it would be this many times larger without it,
_HIDDEN_GAP = 0.1  # and larger by this much
_REACH = 1.0  # in log-odds, by which an example may lie beyond all the annotated items


@dataclass(eq=False)
class Estimator:
    """The estimated effects that go with one run of the scorer."""

    bank: ConceptBank
    examples: Dataset
    scorer: Scorer
    totals: ScoreAccumulator
    _regressions: dict[tuple[Attributes, bool], Regression] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._adapter = self.scorer.activations.network.adapter
        self._raw = self._adapter.kind == "raw"
        self._before = self.totals.outputs
        self._n = len(self.examples)

    def effects(self, progress: bool) -> dict[str, Effect]:
        """Estimate the effect of each concept that has no edit."""
        effects = {}
        with track("Estimating effects", len(self.bank.concepts), progress) as advance:
            for index, (name, concept) in enumerate(self.bank.concepts.items()):
                if concept.definition.attribute:
                    effects[name] = self._adjusted(index, concept.items, concept.definition.attribute)
                elif not concept.definition.edit:
                    effects[name] = self._unadjusted(index, self.scorer.directions[index])
                advance(1)
        return effects

    def _falls(self, shifts: Array | float, rows: slice = slice(None)) -> Array:
        """Give how far the examples' outputs fall when their log-odds fall by `shifts`."""
        odds = self._before.log_odds[rows]
        if self._raw:
            return shifts + np.zeros_like(odds)
        return expit(odds) - expit(odds - shifts)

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
        return self._adapter.log_odds(items.logits.cpu(), self.scorer.target).numpy()

    def _regression(self, table: Attributes, items: Items, whole: bool) -> Regression:
        """One that is not `whole` has neither the label nor resamples."""
        if (table, whole) not in self._regressions:
            odds = self._item_log_odds(items)
            families = items.families[: len(odds)]
            seed = self.bank.fitting.seed
            if whole:
                regression = Regression(table, families, odds, self._raw, seed)
            else:
                regression = Regression(replace(table, labels=None), families, odds, self._raw, seed, draws=0)
            self._regressions[table, whole] = regression
        return self._regressions[table, whole]

    def _adjusted(self, index: int, items: Items, attribute: Attribute) -> Effect:
        known = membership(attribute.has, items, self.examples, self.totals.hex_identities)
        shift = self._regression(attribute.table, items, whole=True).shift(attribute)
        if isinstance(shift, Caveat):
            return Effect.missing(Evidence.ADJUSTED, self._n, shift).replace(annotated=known.annotated)

        rate = float(np.nanmean(attribute.has))
        chances = presence(np.nan_to_num(self.totals.column("likelihood")[:, index]), rate, known.share)
        by_class = None if attribute.table.labels is None else self._share_in_their_classes(attribute, items)
        has = chances.chances(rate, by_class)
        falls = self._falls(shift.value)

        sample = slice(None, None, 1 + self._n // _RESAMPLED)
        of_items = (has[sample] * self._falls(shift.draws[:, None], sample)).mean(1).var(ddof=1)
        of_prevalence = chances.weights @ ((chances.cases - has) @ falls / self._n) ** 2
        # The regression's form is an assumption too, so the interval also reaches to where another form would put it.
        of_form = (has @ (self._falls(shift.linear) - falls) / self._n / 2) ** 2

        absence = float(np.mean((1 - has) * self._falls(-shift.value)))
        _, _, absence_p = t_test(shift.value, float(shift.draws.std(ddof=1)), shift.freedom)
        effect = Effect(
            Evidence.ADJUSTED,
            local=has * falls,
            has=has,
            log_odds=float(has.mean() * shift.value),
            annotated=known.annotated,
            absence=(absence, absence_p),
        )
        return self._with_interval(effect, falls, of_items, shift.freedom, of_prevalence + of_form)

    def _share_in_their_classes(self, attribute: Attribute, items: Items) -> float:
        """Find how common the concept is among items that the model puts in the same classes as the examples."""
        assert items.logits is not None
        annotated = ~np.isnan(attribute.has)
        has = attribute.has[annotated]
        classes = items.logits.argmax(1).numpy()[annotated]
        count = items.logits.shape[1]
        shares = (np.bincount(classes, has, count) + has.mean()) / (np.bincount(classes, None, count) + 1)
        return float(shares[self._before.predicted].mean())

    def _unadjusted(self, index: int, directions: Directions | Untested) -> Effect:
        n = self._n
        if isinstance(directions, Untested) and directions.unseen:
            zeros = np.zeros(n)
            return Effect(
                Evidence.UNADJUSTED, zeros, zeros, low=0.0, high=0.0, p=1.0, log_odds=0.0, gap=Gap.UNSEEN.of()
            )
        if not directions or directions.shifts is None:
            return Effect.missing(Evidence.NONE, n, Gap.NO_SHIFT.of())

        has = expit(self.totals.column("likelihood")[:, index])
        falls = self.totals.column("fall")[:, index]
        draws = self.totals.falls[index]
        if not np.isfinite([*falls, *draws]).all():
            return Effect.missing(Evidence.UNADJUSTED, n, Gap.NAN_WITHOUT.of())
        log_odds = float(has @ self.totals.column("odds_fall")[:, index] / n)
        effect = Effect(Evidence.UNADJUSTED, local=has * falls, has=has, log_odds=log_odds)
        if len(draws) < 2:
            return effect
        assert directions.probes is not None
        freedom = min(len(draws), directions.probes.fewest) - 1
        return self._with_interval(effect, falls, (draws / n).var(ddof=1), freedom)

    def caveats(self, effects: Mapping[str, Effect]) -> Iterator[Caveat]:
        if any(effect.evidence is Evidence.UNADJUSTED and not effect.gap for effect in effects.values()):
            yield CavCaveat.UNADJUSTED.of()
        tables = self.bank.annotation_tables
        if any(table.labels is None for table in tables):
            yield CavCaveat.NO_LABELS.of()
        yield from islice(self._hidden_by_the_label(effects), 1)
        for items in tables.values():
            odds = self._item_log_odds(items)
            outside = (self._before.log_odds < odds.min() - _REACH) | (self._before.log_odds > odds.max() + _REACH)
            if outside.mean() > 0.5:
                yield CavCaveat.OUTSIDE_ANNOTATED.of()

    def _hidden_by_the_label(self, effects: Mapping[str, Effect]) -> Iterator[Caveat]:
        """Find the concepts whose effects would be much larger if the label were not held fixed."""
        for name, effect in effects.items():
            concept = self.bank.concepts[name]
            attribute = concept.definition.attribute
            if not attribute or attribute.table.labels is None or effect.gap:
                continue
            shift = self._regression(attribute.table, concept.items, whole=False).shift(attribute)
            if isinstance(shift, Caveat):
                continue
            free = float(np.mean(effect.has * self._falls(shift.value)))
            is_far = abs(free - effect.value) > max(_HIDDEN_GAP, effect.high - effect.low)
            if is_far and abs(free) > _HIDDEN_TIMES * abs(effect.value):
                yield CavCaveat.HIDDEN_BY_LABEL.of(concept=name, held=effect.value, free=free)
