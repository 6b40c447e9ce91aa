"""Choosing the best evidence that a concept's items allow: a measurement, then bounds, and else no number."""

from collections.abc import Iterator, Sequence

import numpy as np

from icswidget.cav.directions import Untested
from icswidget.cav.engine import Engine
from icswidget.cav.ics import IcsRun
from icswidget.cav.item_effects.bounds import ROUGH, Chances, Estimate, ends_of
from icswidget.cav.item_effects.columns import ColumnRemoval
from icswidget.cav.item_effects.cues import CueRemoval
from icswidget.cav.item_effects.learning import profile_of, searched
from icswidget.cav.item_effects.measuring import by_columns, by_cue, by_region, by_surroundings
from icswidget.cav.item_effects.profile import Logits
from icswidget.cav.item_effects.question import Basis, Question
from icswidget.cues.obstacles import UntestableError
from icswidget.data.dataset import ChangedError
from icswidget.effects.effect import Effect, EffectRow, Evidence, MissingReason
from icswidget.effects.experiment import Experiment
from icswidget.effects.result import Caveat
from icswidget.support.progress import track

_MARGIN = 0.03  # of a probability, for a gap that does not carry over to the examples exactly
_WIDEST = 0.8  # bounds on a probability that take in 0 and are further apart say nothing
_SAME_SOURCE = 0.04  # the strangeness of examples that may share the items' mark or surroundings


def item_effects(engine: Engine, layer: str, experiment: Experiment, ics: IcsRun) -> Iterator[EffectRow]:
    """Yield a row for each concept that has only items. `ics` is of the same examples and class."""
    definitions = engine.bank.with_cavs_only().definitions
    places = [place for place, (_, concept) in enumerate(definitions) if not concept.edit and not concept.attribute]
    n = len(experiment.examples)
    with track("Finding the effects", len(places), engine.progress and bool(places)) as advance:
        for place in places:
            name, _ = definitions[place]
            directions = engine.bank.directions(name, layer, engine.progress)
            if isinstance(directions, Untested) and directions.unseen:
                zeros = np.zeros(n)
                effect = Effect(Evidence.UNADJUSTED, zeros, zeros, low=0.0, high=0.0, p=1.0, log_odds=0.0)
                yield EffectRow(name, effect.replace(missing_reason=MissingReason.UNSEEN.of()))
            elif directions and ics.totals and (profile := profile_of(engine, name, layer)):
                question = Question(engine, name, layer, experiment, profile, ics.totals, place)
                yield _by_an_edit(question) or _bounded(question)
            else:
                reason = MissingReason.NOT_IN_FILE if directions else MissingReason.NO_SHIFT
                yield EffectRow(name, Effect.missing(Evidence.NONE, n, reason.of()))
            advance(1)


def _by_an_edit(question: Question) -> EffectRow | None:
    profile = question.profile
    removal = profile.removal
    in_surroundings = False
    if question.is_of_their_kind and question.strangeness <= _SAME_SOURCE:
        profile = searched(question.engine, question.name, question.layer, profile)
        removal = profile.mark or removal
        in_surroundings = profile.in_surroundings
    try:
        if isinstance(removal, ColumnRemoval):
            return by_columns(question, removal)
        if removal and not removal.only_added:
            return by_cue(question, removal)
        if removal and profile.added and question.is_of_their_kind:
            return _by_adding(question, removal, profile.added)
        if in_surroundings and (row := by_surroundings(question)):
            return row
        return None if question.gap.paired and question.is_of_their_kind else by_region(question)
    except ChangedError:
        raise
    except (UntestableError, ValueError, TypeError):  # the edit does not suit these examples, or the model refuses it
        return None


def _by_adding(question: Question, removal: CueRemoval, added: Logits) -> EffectRow:
    """The cue cannot be taken out, but adding it to negatives has made pairs. Its own test tells who has it."""
    everyone = list(range(len(question.experiment.examples)))
    seen = removal.cue.presence(question.survey, question.experiment.model, everyone) == 1
    corrected = seen * removal.prevalence(seen) / max(seen.mean(), 1e-9)
    chances = Chances(seen.astype(float), np.minimum(seen, corrected), np.maximum(seen, corrected))
    if question.gap.paired:
        return _within(question, question.gap.whole(chances), chances, Basis.PAIRS.of(pairs=len(question.gap.items)))
    estimates = question.gap_of(added).whole(chances, [*ROUGH, 1 / removal.closed])
    if question.gap.sides_are_apart:  # the cue was added to another class, which it may move much further
        estimates = [*question.gap_of(added).whole(chances, [0.0]), *estimates]
    return _within(question, estimates, chances, Basis.ADDED.of(cue=removal.cue.name))


def _bounded(question: Question) -> EffectRow:
    if not question.is_of_their_kind:
        return _no_number(question, MissingReason.OTHER_KIND.of())
    gap = question.gap
    basis = Basis.PAIRS.of(pairs=len(gap.items)) if gap.paired else Basis.UNPAIRED.of()
    return _within(question, question.estimates, question.chances, basis)


def _within(question: Question, estimates: Sequence[Estimate], chances: Chances, basis: Caveat) -> EffectRow:
    """The bounds take in all the estimates. The effect is halfway between the first and the last."""
    local = (estimates[0].local + estimates[-1].local) / 2
    value = float(local.mean())
    p = max(estimate.p for estimate in estimates)
    effect = Effect(Evidence.UNADJUSTED, local, chances.likeliest, low=value, high=value, p=p)
    effect = question.widened(effect, ends_of(estimates), _MARGIN)
    if not question.experiment.rules.raw and effect.high - effect.low > _WIDEST and effect.low * effect.high <= 0:
        return _no_number(question, MissingReason.GOES_WITH_CLASS.of())
    return EffectRow(question.name, effect, basis=basis)


def _no_number(question: Question, reason: Caveat) -> EffectRow:
    return EffectRow(question.name, Effect.missing(Evidence.NONE, len(question.experiment.examples), reason))
