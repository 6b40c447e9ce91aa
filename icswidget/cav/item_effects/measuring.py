"""Measuring the effect of a concept that has only items. The interval allows for an edit that is not quite right.

The interval is that of any edit, stretched to reach 0.03 beyond each of these:

- 0.8 and 1.2 times the effect, or 0.65 and 1.4 times where the edit's strength was learned from the two sides;
- the effect if each fall in log-odds is off by 1.2 times their usual size, divided by the root of the number of edited
  examples;
- the effect if the edit closed all of the probe's gap, and if the cue were seen in every example that has it;
- the effect less that of a control, and the effect of a second way, such as a smaller or a larger region;
- what the model's outputs for the items and negatives allow, if the examples are of their kind.
"""

import numpy as np

from icswidget.cav.item_effects.bounds import NEARLY_EXACT, ROUGH, ends_of
from icswidget.cav.item_effects.columns import ColumnRemoval, Donors, measure_donors
from icswidget.cav.item_effects.cues import CueRemoval, taking
from icswidget.cav.item_effects.learning import features_of, survey_of, thinned
from icswidget.cav.item_effects.question import Basis, Question
from icswidget.cav.item_effects.regions import concept_regions
from icswidget.cav.item_effects.surroundings import moved_subjects
from icswidget.cues.rows import Rows
from icswidget.data.previews import Previews
from icswidget.effects.effect import Effect, EffectRow
from icswidget.effects.experiment import outputs_after
from icswidget.effects.measure import falls_between, falls_by, measure
from icswidget.effects.result import Caveat
from icswidget.interventions.intervention import Edited
from icswidget.support.statistics import Array, t_reach

_MARGIN = 0.03  # of a probability, beyond all the other ends
_SLIP = 1.2  # how far an edit may be off in one example's log-odds, as a share of its usual shift
_PASSES = 400  # for a table's donors, unless there are more rows
_TRIED_ROWS = 96  # on which other choices of columns are run
_TRIED = 24  # pictures or texts, on which a control or a second way is run
_FEWEST_MAPPED = 6  # pictures; one map is too noisy to say where a concept ends
_WIDEST_REGION = 0.8  # of a picture, on average
_GONE = 0.6  # the share of the way to the negatives that blurring or moving a region must move the probe
_BEYOND_THE_CLASS = 2  # times the outputs' separation, for the probe's map to be of the concept and not of the class


def _row(question: Question, effect: Effect, edited: Edited, basis: Caveat) -> EffectRow:
    previews = Previews(edited.dataset, question.experiment.model.preprocessor)
    return EffectRow(question.name, effect, previews=previews, basis=basis)


def by_columns(question: Question, removal: ColumnRemoval) -> EffectRow:
    experiment = question.experiment
    has = removal.has(question.survey.rows)
    effect, edited, error = measure_donors(experiment, question.survey.rows, has, removal.donors, _PASSES)
    tried = thinned(np.flatnonzero(has).tolist(), _TRIED_ROWS)

    def fall_with(donors: Donors) -> float:
        few = experiment.on(experiment.examples.part(tried), experiment.before.at(tried))
        rows = Rows(few.examples, experiment.model.preprocessor, ())
        return float(has.mean() * measure_donors(few, rows, has[tried], donors, _TRIED_ROWS).effect.value)

    reach = np.hypot((effect.high - effect.low) / 2, t_reach(max(1, removal.donors.drawn_from - 1)) * error)
    values = [effect.value, *(fall_with(donors) for donors in removal.alternatives if tried)]
    ends = [min(values) - reach, max(values) + reach]
    if not removal.is_defining:  # the columns only go with the concept, so they may do more than it does, or less
        ends += ends_of(question.estimates)
    basis = Basis.COLUMNS.of(
        columns=list(removal.donors.columns),
        conditions=[[name, marker.relation.value, marker.values] for name, marker in removal.markers],
        read=bool(removal.donors.values),
        defining=removal.is_defining,
        apart={donors.columns[0]: fall_with(donors) for donors in removal.apart if tried},
    )
    return _row(question, question.widened(effect, ends), edited, basis)


def _other_strengths(question: Question, effect: Effect, closed: float, is_exact: bool) -> list[float]:
    """Give the effect if the edit is too weak or too strong, also by as much as the probe says that it is.

    It also slips in each single example, as a filled region never quite shows what was behind. That averages out.
    """
    assert effect.after is not None
    if not effect.altered:
        return []
    before = question.experiment.before
    shifts = falls_between(before, effect.after).log_odds
    altered = effect.has == 1
    usual = max(np.sqrt(np.mean(shifts[altered] ** 2)), abs(question.gap.in_log_odds) * question.is_of_their_kind)
    slip = _SLIP * usual / altered.sum() ** 0.5 * altered
    others = [shifts / closed, shifts - slip, shifts + slip]
    values = [float(falls_by(before, each, question.experiment.rules.raw).mean()) for each in others]
    return [*values, *(strength * effect.value for strength in (NEARLY_EXACT if is_exact else ROUGH))]


def _by_the_items(question: Question, effect: Effect, is_exact: bool, is_sure: bool) -> list[float]:
    """Give what the items' own outputs say against a measurement.

    An edit that does more than their whole gap does harm. One that does less may be too weak, unless it `is_exact`.
    Unless it `is_sure` to be the concept, it may be of something else that goes with the items.
    """
    if not question.is_of_their_kind:
        return []
    if question.gap.paired:
        return [float(question.estimates[0].local.mean())]
    *whole, own = question.estimates
    ends = [0.0] * is_exact + ends_of(whole)
    values = [float(np.clip(effect.value, min(ends), max(ends)))]
    if not is_sure:
        values += [float(estimate.local.mean()) for estimate in (whole[0], own)]
    return values


def _mean_fall(question: Question, edited: Edited, has: Array) -> float:
    """Estimate another edit's effect from some of the examples that have the concept."""
    tried = thinned(np.flatnonzero(has).tolist(), _TRIED)
    after = outputs_after(question.experiment, edited.part(tried), tried)
    return float(has.mean() * np.mean(question.experiment.before.value[tried] - after.value))


def by_cue(question: Question, removal: CueRemoval) -> EffectRow:
    experiment = question.experiment
    everyone = list(range(len(experiment.examples)))
    seen = removal.cue.presence(question.survey, experiment.model, everyone) == 1
    take = taking(removal.cue, question.survey, experiment.model, everyone)
    assert take is not None
    edited = take.edited(take.change, seen)
    having = np.flatnonzero(seen).tolist()
    effect = measure(experiment, edited.part(having), having, averaged=everyone)

    values = [effect.value]
    if having:
        values += _by_the_items(question, effect, removal.is_exact, removal.is_sure)
        values += _other_strengths(question, effect, removal.closed, removal.is_exact)
        values.append(effect.value * removal.prevalence(seen) / seen.mean())
    if having and take.control:
        values.append(effect.value - _mean_fall(question, take.edited(take.control, seen), seen))
    if having and take.second:
        values.append(_mean_fall(question, take.edited(take.second, seen), seen))
    basis = Basis.CUE.of(cue_kind=removal.cue.kind.value, cue=removal.cue.name, closed=removal.closed)
    return _row(question, question.widened(effect, values, _MARGIN), edited, basis)


def by_surroundings(question: Question) -> EffectRow | None:
    """None if too few of the examples have a subject to move, or if the probe still sees the concept after that."""
    engine, experiment = question.engine, question.experiment
    survey = survey_of(engine, question.name, question.layer)
    if survey is None or survey.examples.modality.name != experiment.examples.modality.name:
        return None
    has, moved, edited, control = moved_subjects(engine, survey, experiment.examples)
    having = np.flatnonzero(moved).tolist()
    if not having or 2 * len(having) < has.sum():
        return None
    closed = _closed(question, edited.part(thinned(having, _TRIED // 2)))
    if closed < _GONE:
        return None

    effect = measure(experiment, edited.part(having), having, averaged=range(len(has)))
    values = [effect.value, effect.value - _mean_fall(question, control, moved)]
    values += _other_strengths(question, effect, closed, is_exact=True)
    values += [value * has.sum() / len(having) for value in values]
    values += _by_the_items(question, effect, is_exact=True, is_sure=True)
    basis = Basis.SURROUNDINGS.of(moved=len(having), having=int(has.sum()), closed=closed)
    return _row(question, question.widened(effect, values, _MARGIN), edited, basis)


def by_region(question: Question) -> EffectRow | None:
    """None unless the probe sees the concept in a part of most examples, and no longer does once that is blurred."""
    engine, experiment, profile = question.engine, question.experiment, question.profile
    has = question.score("strength") > 0
    if has.sum() < max(_FEWEST_MAPPED, len(has) / 2):
        return None
    if profile.separation < _BEYOND_THE_CLASS * max(1.0, question.gap.separation):
        return None
    regions = concept_regions(engine, question.name, question.layer, experiment.examples, has)
    area = np.mean([cells.mean() for cells in regions.whole]) / has.mean() if regions else 0.0
    if regions is None or not 0 < area <= _WIDEST_REGION:
        return None
    edited = regions.blurred(regions.whole, experiment.examples, engine)
    closed = _closed(question, edited.part(thinned(np.flatnonzero(has).tolist(), _TRIED // 2)))
    if closed < _GONE:
        return None

    effect = measure(experiment, edited)
    grown, core, control = (
        _mean_fall(question, regions.blurred(cells, experiment.examples, engine), has)
        for cells in (regions.grown, regions.core, regions.elsewhere)
    )
    values = [effect.value, core - control, core, grown, grown / has.mean()]
    values += _by_the_items(question, effect, is_exact=False, is_sure=True)
    values += _other_strengths(question, effect, closed, is_exact=False)
    basis = Basis.REGION.of(area=float(area), closed=closed)
    return _row(question, question.widened(effect, values, _MARGIN), edited, basis)


def _closed(question: Question, edited: Edited) -> float:
    """Find the share of the way from some examples to the negatives that an edit moves the probe."""
    engine = question.engine
    directions = engine.bank.require_directions(question.name, question.layer, engine.progress)
    assert directions.probes is not None
    space = engine.bank.spaces[question.layer]
    before, after = (
        float(features_of(engine, dataset, space).mean(0).to(directions.mean) @ directions.mean)
        for dataset in (edited.original, edited.dataset)
    )
    negatives = -float(directions.probes.offsets.real.mean()) - question.profile.gap / 2
    return (before - after) / (before - negatives)
