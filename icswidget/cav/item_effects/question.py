"""The effect that is asked for, of one concept on one class in some examples, and what is known before any edit."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import auto
from functools import cached_property

import numpy as np

from icswidget.cav.engine import Engine
from icswidget.cav.item_effects.bounds import Chances, Estimate, Gap
from icswidget.cav.item_effects.profile import Logits, Profile
from icswidget.cav.item_effects.spread import FARTHEST
from icswidget.cav.presence import presence
from icswidget.cav.score_tables import ScoreAccumulator
from icswidget.cues.survey import Survey
from icswidget.effects.effect import Effect
from icswidget.effects.experiment import Experiment
from icswidget.effects.result import CaveatKind
from icswidget.support.statistics import Array

_UNLIKELY = 0.025  # the weight of the shares, at either end, that are left out


class Basis(CaveatKind):
    """What the effect of a concept that has only items rests on. The first four are measurements."""

    COLUMNS = auto()
    CUE = auto()
    SURROUNDINGS = auto()
    REGION = auto()
    PAIRS = auto()
    ADDED = auto()
    UNPAIRED = auto()


@dataclass(eq=False)
class Question:
    engine: Engine
    name: str
    layer: str
    experiment: Experiment
    profile: Profile
    totals: ScoreAccumulator
    place: int  # of the concept in `totals`

    def score(self, name: str) -> Array:
        return self.totals.column(name)[:, self.place]

    def gap_of(self, logits: Logits) -> Gap:
        experiment = self.experiment
        return Gap.of(logits, experiment.model.adapter, experiment.target, experiment.before, experiment.seed)

    @cached_property
    def gap(self) -> Gap:
        return self.gap_of(self.profile.logits)

    @cached_property
    def strangeness(self) -> float:
        n = len(self.experiment.examples)
        return self.profile.spread.strangeness(self.totals.sketch / n, n)

    @cached_property
    def is_of_their_kind(self) -> bool:
        """Whether the examples are like the items and negatives, both in the layer and in the model's output."""
        return self.gap.reaches_examples and self.strangeness <= FARTHEST

    @cached_property
    def survey(self) -> Survey:
        """The examples, in the form that cues are applied to."""
        examples = self.experiment.examples
        preprocessor = self.experiment.model.preprocessor
        return Survey(examples, preprocessor, np.zeros(len(examples), int), range(len(examples)), [""], 0)

    @cached_property
    def chances(self) -> Chances:
        """By the probe, with the concept's share among the examples estimated anew."""
        ratios = self.score("likelihood")
        shares = presence(ratios, 0.5, np.full(len(ratios), np.nan))
        fewest, most = np.searchsorted(shares.weights.cumsum(), [_UNLIKELY, 1 - _UNLIKELY])
        return Chances(shares.weights @ shares.cases, shares.cases[fewest], shares.cases[most])

    @cached_property
    def estimates(self) -> list[Estimate]:
        """The first gives the concept the most credit, and the last the least."""
        estimates = self.gap.whole(self.chances)
        if self.gap.paired:
            return estimates
        along_cav = max(0.0, self.profile.gap) * self.score("slope")
        return [*estimates, self.gap.own(along_cav, self.profile.separation, self.chances)]

    def widened(self, effect: Effect, ends: Iterable[float], margin: float = 0.0) -> Effect:
        """Stretch an interval to reach `margin` beyond all of `ends`. If it then takes in 0, nothing is shown.

        For a raw output, which has no scale, the margin is a share of the largest end.
        """
        ends = list(ends)
        if self.experiment.rules.raw:
            margin *= max(map(abs, ends))
        low, high = min(effect.low, min(ends) - margin), max(effect.high, max(ends) + margin)
        if not self.experiment.rules.raw:  # no example can lose more than it has, or gain more than it lacks
            probability = float(self.experiment.before.value.mean())
            low, high = max(low, probability - 1), min(high, probability)
        return effect.replace(low=low, high=high, p=effect.p if low * high > 0 else 1.0)
