"""Adjusted effects in a model with no layers, where no probe can tell which examples have a concept.

An example that is an annotated item has its own annotations. For any other, a logistic regression on the annotated
items gives the chance that it has the concept. That goes by the model's output and, in a table, by the columns. The
examples may have been chosen for having the concept or lacking it, so the effect is also worked out with its share
estimated anew. The interval spans both answers, and the p-value is the larger of the two. For pictures and texts this
interval is wide unless the examples themselves are annotated.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from icswidget.cav.caveats import CavCaveat
from icswidget.cav.clues import Clues
from icswidget.cav.estimates import Estimator
from icswidget.cav.items import Items
from icswidget.cav.presence import Presence, presence
from icswidget.cav.shifts import Shifts
from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.tables.attributes import Attribute
from icswidget.effects.effect import Effect
from icswidget.effects.result import Caveat
from icswidget.models.outputs import Zeros
from icswidget.support.statistics import Array


@dataclass(eq=False)
class OutputEstimator(Estimator):
    """An example that is an annotated item has its annotation. Any other is judged by its output and its columns."""

    preprocessor: Preprocessor

    def __post_init__(self) -> None:
        super().__post_init__()
        surest = -Zeros.stand_in  # a tree can give a probability of exactly 0 or 1, which no shift would move
        self.before = self.before._replace(log_odds=np.nan_to_num(self.before.log_odds, posinf=surest, neginf=-surest))
        self._clues: dict[Dataset | None, Clues] = {}
        self._guessed = np.zeros(self._n, dtype=bool)  # for any of the concepts

    def _of_shift(self, index: int, items: Items, attribute: Attribute, shifts: Shifts, known: Array) -> Effect:
        """The estimate takes an example to have the concept as often as the items that are like it.

        That is wrong if the examples were chosen for having it, or for lacking it, which weak clues cannot rule out.
        So the effect is also worked out with the concept's share estimated anew, and must hold up in both.
        """
        unknown = np.isnan(known)
        if not unknown.any():
            return self._effect_among(known, Presence(known, known[None], np.ones(1)), shifts)
        self._guessed |= unknown
        odds = self._clues_of(items).log_odds(attribute.has)
        draws = np.where(unknown, expit(odds), known)
        resamples = len(draws) - 1
        like_items = Presence(draws[0], draws[1:], np.full(resamples, 1 / resamples))
        effect = self._effect_among(like_items.usual, like_items, shifts)

        rate = float(np.nanmean(attribute.has))
        anew = presence(odds[0] - logit(rate), rate, known)
        other = self._effect_among(anew.chances(rate, None), anew, shifts)
        return effect.replace(
            low=min(effect.low, other.low), high=max(effect.high, other.high), p=max(effect.p, other.p)
        )

    def _clues_of(self, items: Items) -> Clues:
        if items.dataset not in self._clues:
            odds = np.concatenate([self._item_log_odds(items), self.before.log_odds])
            seed = self.bank.fitting.seed
            self._clues[items.dataset] = Clues(items, self.examples, odds, self._raw, self.preprocessor, seed)
        return self._clues[items.dataset]

    def caveats(self, effects: Mapping[str, Effect]) -> Iterator[Caveat]:
        if untested := [name for name, concept in self.bank.definitions if not concept.attribute and not concept.edit]:
            yield CavCaveat.NEEDS_LAYER.of(concepts=untested)
        if guessed := int(self._guessed.sum()):
            columns = any(clues.has_columns for clues in self._clues.values())
            yield CavCaveat.PRESENCE_GUESSED.of(guessed=guessed, examples=self._n, columns=columns)
        if any(effect.tested.any() for effect in effects.values()):
            yield CavCaveat.ONE_SHIFT.of()
        yield from super().caveats(effects)
