"""Choosing the best evidence that a concept's items allow: a measurement, then bounds, and else no number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import auto
from functools import cached_property
from typing import Any

import numpy as np

from icswidget.cav.directions import Untested
from icswidget.cav.engine import Engine
from icswidget.cav.estimates import presence
from icswidget.cav.ics import IcsRun
from icswidget.cav.item_effects.bounds import Chances, Estimate, Gap, falls_by
from icswidget.cav.item_effects.columns import ColumnRemoval, Donors, measure_donors
from icswidget.cav.item_effects.cues import CueRemoval, taking
from icswidget.cav.item_effects.learning import profile_of, with_marks
from icswidget.cav.item_effects.profile import Logits, Profile
from icswidget.cav.score_tables import ScoreAccumulator
from icswidget.cues.obstacles import UntestableError
from icswidget.cues.rows import Rows
from icswidget.cues.survey import Survey
from icswidget.data.dataset import ChangedError
from icswidget.data.previews import Previews
from icswidget.effects.effect import Effect, EffectRow, Evidence, MissingReason
from icswidget.effects.measure import Experiment, falls_between, measure, outputs_after
from icswidget.effects.result import Caveat, CaveatKind
from icswidget.interventions.intervention import Edited
from icswidget.support.progress import track
from icswidget.support.statistics import Array, t_reach

_MARGIN = 0.02  # of a probability, and
_MARGIN_SHARE = 0.15  # this share of the effect, allow for an edit or a shift that is not quite the real thing
_WIDEST = 0.8  # bounds on a probability that are further apart say nothing
_UNLIKELY = 0.025  # the weight of the shares, at either end, that are left out
_TRIED = 100  # examples, on which a control or another choice of columns is run


class Basis(CaveatKind):
    """What the effect of a concept that is given as items rests on."""

    COLUMNS = auto()
    CUE = auto()
    REGION = auto()
    PAIRS = auto()
    ADDED = auto()
    UNPAIRED = auto()


def item_effects(engine: Engine, layer: str, experiment: Experiment, ics: IcsRun) -> Iterator[EffectRow]:
    """Yield a row for each concept that has only items. `ics` is of the same examples and class."""
    definitions = engine.bank.with_cavs_only().definitions
    names = [name for name, definition in definitions if not definition.edit and not definition.attribute]
    with track("Finding the effects", len(names), engine.progress and bool(names)) as advance:
        for name in names:
            yield _row(engine, name, layer, experiment, ics)
            advance(1)


def _row(engine: Engine, name: str, layer: str, experiment: Experiment, ics: IcsRun) -> EffectRow:
    n = len(experiment.examples)
    directions = engine.bank.directions(name, layer, engine.progress)
    if isinstance(directions, Untested) and directions.unseen:
        zeros = np.zeros(n)
        unseen = MissingReason.UNSEEN.of()
        return EffectRow(name, Effect(Evidence.UNADJUSTED, zeros, zeros, 0.0, 0.0, 1.0, 0.0, unseen))
    profile = profile_of(engine, name, layer) if directions else None
    if profile is None or ics.totals is None:
        return EffectRow(name, Effect.missing(Evidence.NONE, n, MissingReason.NO_SHIFT.of()))
    return _Concept(engine, name, layer, experiment, profile, ics.totals, ics.summary.index.get_loc(name)).row()


@dataclass(eq=False)
class _Concept:
    """One concept, on some examples and for one class."""

    engine: Engine
    name: str
    layer: str
    experiment: Experiment
    profile: Profile
    totals: ScoreAccumulator
    place: Any  # among the concepts of `totals`

    def row(self) -> EffectRow:
        removal = self.profile.removal
        if self.is_of_their_kind:
            removal = with_marks(self.engine, self.name, self.layer, self.profile).mark or removal
        try:
            if isinstance(removal, ColumnRemoval):
                return self._by_columns(removal)
            if removal and not removal.only_added:
                return self._by_cue(removal)
            if removal and self.profile.added and self.is_of_their_kind:
                return self._by_adding(removal, self.profile.added)
        except ChangedError:
            raise
        except (UntestableError, ValueError, TypeError):
            raise  # DEBUG
        if not self.is_of_their_kind:
            return self._no_number(MissingReason.OTHER_KIND.of())
        basis = Basis.PAIRS.of(pairs=len(self.gap.items)) if self.gap.paired else Basis.UNPAIRED.of()
        return self._bounded(self.estimates, self.chances, basis)

    def _gap(self, logits: Logits) -> Gap:
        experiment = self.experiment
        return Gap.of(logits, experiment.model.adapter, experiment.target, experiment.before, experiment.seed)

    @cached_property
    def gap(self) -> Gap:
        return self._gap(self.profile.logits)

    @cached_property
    def is_of_their_kind(self) -> bool:
        """Whether the examples are like the items and negatives, both in the layer and in the model's output."""
        n = len(self.experiment.examples)
        print("   strange", round(self.profile.spread.strangeness(self.totals.sketch / n, n),3), self.gap.reaches_examples, "sep", round(self.gap.separation,2), round(self.profile.separation,2)) # DEBUG
        return self.gap.reaches_examples and self.profile.spread.covers(self.totals.sketch / n, n)

    @cached_property
    def survey(self) -> Survey:
        """The examples, as cues are applied to them."""
        examples = self.experiment.examples
        preprocessor = self.experiment.model.preprocessor
        return Survey(examples, preprocessor, np.zeros(len(examples), int), range(len(examples)), [""], 0)

    @cached_property
    def chances(self) -> Chances:
        """By the probe, with the concept's share among the examples estimated anew."""
        ratios = self.totals.column("likelihood")[:, self.place]
        shares = presence(ratios, 0.5, np.full(len(ratios), np.nan))
        fewest, most = np.searchsorted(shares.weights.cumsum(), [_UNLIKELY, 1 - _UNLIKELY])
        return Chances(shares.weights @ shares.cases, shares.cases[fewest], shares.cases[most])

    @cached_property
    def estimates(self) -> list[Estimate]:
        """The first gives the concept the most credit, and the last the least."""
        estimates = self.gap.whole(self.chances)
        if self.gap.paired:
            return estimates
        along_cav = max(0.0, self.profile.gap) * self.totals.column("slope")[:, self.place]
        return [*estimates, self.gap.own(along_cav, self.profile.separation, self.chances)]

    def _no_number(self, reason: Caveat) -> EffectRow:
        return EffectRow(self.name, Effect.missing(Evidence.NONE, len(self.experiment.examples), reason))

    def _margin(self, value: float) -> float:
        return _MARGIN_SHARE * abs(value) if self.experiment.rules.raw else max(_MARGIN, _MARGIN_SHARE * abs(value))

    def _widened(self, effect: Effect, ends: Sequence[float]) -> Effect:
        """Stretch the interval to reach all of `ends`. No verdict is given if it then takes in 0."""
        low, high = min(effect.low, *ends), max(effect.high, *ends)
        if not self.experiment.rules.raw:  # no example can lose more than it has, or gain more than it lacks
            probability = float(self.experiment.before.value.mean())
            low, high = max(low, probability - 1), min(high, probability)
        return effect.replace(low=low, high=high, p=effect.p if low * high > 0 else 1.0)

    def _bounded(self, estimates: Sequence[Estimate], chances: Chances, basis: Caveat) -> EffectRow:
        first, last = estimates[0], estimates[-1]
        local = (first.local + last.local) / 2
        value = float(local.mean())
        effect = Effect(Evidence.UNADJUSTED, local, chances.likeliest, value, value)
        effect = effect.replace(p=max(estimate.p for estimate in estimates))
        ends = [end for estimate in estimates for end in (estimate.low, estimate.high)]
        effect = self._widened(effect, [min(ends) - self._margin(0), max(ends) + self._margin(0)])
        effect = self._widened(effect, [value - self._margin(value), value + self._margin(value)])
        if not self.experiment.rules.raw and effect.high - effect.low > _WIDEST and effect.low * effect.high <= 0:
            return self._no_number(MissingReason.GOES_WITH_CLASS.of())
        return EffectRow(self.name, effect, basis=basis)

    def _measured(self, effect: Effect, edited: Edited, basis: Caveat, columns: Sequence[str] = ()) -> EffectRow:
        previews = Previews(edited.dataset, self.experiment.model.preprocessor)
        return EffectRow(self.name, effect, columns=columns, previews=previews, basis=basis)

    @cached_property
    def tried(self) -> list[int]:
        n = len(self.experiment.examples)
        return np.linspace(0, n - 1, min(n, _TRIED)).astype(int).tolist()

    def _by_columns(self, removal: ColumnRemoval) -> EffectRow:
        experiment = self.experiment
        has = removal.has(self.survey.rows)
        effect, edited, error = measure_donors(experiment, self.survey.rows, has, removal.donors)
        few = experiment.on(experiment.examples.part(self.tried), experiment.before.at(self.tried))
        few_rows = Rows(few.examples, experiment.model.preprocessor, ())

        def fall_with(donors: Donors) -> float:
            return measure_donors(few, few_rows, has[self.tried], donors).effect.value

        reach = np.hypot((effect.high - effect.low) / 2, t_reach(max(1, removal.donors.drawn_from - 1)) * error)
        offset = effect.value - effect.local[self.tried].mean()
        values = [effect.value, *(offset + fall_with(donors) for donors in removal.alternatives)]
        ends = [min(values) - reach, max(values) + reach]
        if not removal.is_defining:  # the columns only go with the concept, so they may do more than it does, or less
            ends += [end for estimate in self.estimates for end in (estimate.low, estimate.high)]
        basis = Basis.COLUMNS.of(
            columns=list(removal.donors.columns),
            read=bool(removal.donors.values),
            defining=removal.is_defining,
            apart={donors.columns[0]: fall_with(donors) for donors in removal.apart},
        )
        return self._measured(self._widened(effect, ends), edited, basis)

    def _by_cue(self, removal: CueRemoval) -> EffectRow:
        """The interval allows for what the probe still sees after the edit, and for examples whose cue is not seen."""
        experiment = self.experiment
        everyone = list(range(len(experiment.examples)))
        seen = removal.cue.presence(self.survey, experiment.model, everyone) == 1
        take = taking(removal.cue, self.survey, experiment.model, everyone)
        assert take is not None
        edited = take.medium.edited(everyone, take.change)
        having = np.flatnonzero(seen).tolist()
        effect = measure(experiment, edited.part(having), having, averaged=everyone)

        assert effect.after is not None
        shifts = falls_between(experiment.before, effect.after).log_odds
        if_gone = float(falls_by(experiment.before, shifts / removal.closed, experiment.rules.raw).mean())
        if_all_seen = effect.value * removal.prevalence(seen) / seen.mean() if seen.any() else 0.0
        values = [effect.value, if_gone, if_all_seen]
        if take.control and (sample := having[:_TRIED]):
            controlled = outputs_after(experiment, take.medium.edited(sample, take.control), sample)
            values.append(effect.value - seen.mean() * (experiment.before.value[sample] - controlled.value).mean())
        if self.gap.paired and self.is_of_their_kind:
            values += [float(estimate.local.mean()) for estimate in self.estimates]
        print("   values", np.round(values,2), round(effect.low,2), round(effect.high,2)) # DEBUG
        margin = self._margin(effect.value) if seen.any() else 0.0
        effect = self._widened(effect, [min(values) - margin, max(values) + margin])
        basis = Basis.CUE.of(cue_kind=removal.cue.kind.value, cue=removal.cue.name, closed=removal.closed)
        return self._measured(effect, _only(edited, seen), basis)

    def _by_adding(self, removal: CueRemoval, added: Logits) -> EffectRow:
        everyone = list(range(len(self.experiment.examples)))
        seen = removal.cue.presence(self.survey, self.experiment.model, everyone) == 1
        all_seen = seen * (removal.prevalence(seen) / seen.mean() if seen.any() else 0.0)
        chances = Chances(seen.astype(float), np.minimum(seen, all_seen), np.maximum(seen, all_seen))
        gap = self._gap(added)
        estimates = [*gap.whole(chances), *gap.scaled(1 / removal.closed).whole(chances)]
        if self.gap.paired:
            estimates = self.gap.whole(chances)
        return self._bounded(estimates, chances, Basis.ADDED.of(cue=removal.cue.name))


def _only(edited: Edited, changed: Array) -> Edited:
    """Leave the other examples as they were."""
    both = edited.dataset + edited.original if edited.dataset.modality is edited.original.modality else None
    if both is None:
        return edited
    positions = np.arange(len(changed)) + len(changed) * ~changed
    return Edited(both.take(positions.tolist()), changed, edited.original)
