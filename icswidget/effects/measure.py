"""The one way to measure an effect: run the model on each example as it is, and as an intervention leaves it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from icswidget.effects.effect import Destination, Effect, Evidence, Outputs
from icswidget.effects.estimating import estimate_after
from icswidget.effects.experiment import Experiment
from icswidget.effects.paired import Falls, controlled_p, paired_test
from icswidget.interventions.intervention import Edited
from icswidget.support.statistics import Array
from icswidget.support.wording import short_name

_SUREST = 40.0  # the log-odds that stand for a probability of exactly 0 or 1


def measure(
    experiment: Experiment,
    edited: Edited,
    positions: Sequence[int] | None = None,
    *,
    control: Edited | None = None,
    averaged: Sequence[int] | None = None,
) -> Effect:
    """Measure what an intervention does to the class.

    Args:
        experiment: The model, the examples and the class.
        edited: Some of the examples after the intervention. One that it leaves alone is not run again.
        positions: Which of the examples those are. By default they are all.
        control: The same examples after an intervention that should mean nothing. The effect must then beat it.
        averaged: The examples to average over, if they are more than `positions`. The further ones are unchanged.
    """
    n = len(experiment.examples)
    positions = list(range(n) if positions is None else positions)
    averaged = positions if averaged is None else list(averaged)
    before = experiment.before
    estimate = estimate_after(experiment, edited, positions, len(averaged))
    after = _copy_at(before, averaged)
    after.write(positions, estimate.after)
    has = np.full(n, np.nan)  # NaN if not tested, 0 if unchanged, 1 if changed
    has[averaged] = 0
    has[positions] = np.array(edited.altered, float)

    rules = experiment.rules
    effect = effect_of_outputs(experiment, after, has, averaged, estimate.slack(rules.raw, len(averaged)))
    effect = effect.replace(precision=estimate.precision)
    if experiment.stopped:
        return effect.replace(p=1.0)
    if control is not None:
        effect = _controlled(experiment, effect, control, positions, averaged)
    if effect.precision and rules.is_close_call(effect.p, experiment.tests):
        return measure(experiment.uncounted.in_float32, edited, positions, control=control, averaged=averaged)
    return effect


def _controlled(
    experiment: Experiment, effect: Effect, control: Edited, positions: list[int], averaged: list[int]
) -> Effect:
    assert effect.after is not None
    before = experiment.before
    estimate = estimate_after(experiment, control, positions, len(averaged))
    controlled = _copy_at(before, averaged)
    controlled.write(positions, estimate.after)
    least = 0 if experiment.rules.raw else experiment.rules.least_covered
    falls, control_falls = (
        falls_between(before.at(averaged), side.at(averaged)) for side in (effect.after, controlled)
    )
    p = controlled_p(falls, control_falls, (effect.low, effect.high), least, experiment.seed)
    return effect.replace(
        p=p, control=before.value - controlled.value, precision=effect.precision or estimate.precision
    )


def effect_of_outputs(
    experiment: Experiment, after: Outputs, has: Array, averaged: Sequence[int] | None = None, slack: float = 0.0
) -> Effect:
    """Set the outputs `after` an intervention against the first ones, over the examples `averaged` or over all.

    Rounding may have moved their mean by `slack`.
    """
    averaged = list(range(len(has)) if averaged is None else averaged)
    first, second = experiment.before.at(averaged), after.at(averaged)
    falls = falls_between(first, second)
    bound = np.inf if experiment.rules.raw else 1.0
    copies = experiment.examples.take(averaged).copies()
    low, high, p = paired_test(falls.value, experiment.seed, bound, copies, slack)
    return Effect(
        Evidence.MEASURED,
        local=experiment.before.value - after.value,
        has=has,
        low=low,
        high=high,
        p=p,
        log_odds=float(falls.log_odds.mean()),
        after=after,
        flip_rate=_flip_rate(experiment, first, second),
        destination=_destination(experiment, first, second),
    )


def among_all(effect: Effect, positions: list[int], count: int) -> Effect:
    """Put an effect that was measured on some examples in the places that they have among `count`."""
    assert effect.after is not None
    local, has = np.full((2, count), np.nan)
    local[positions] = effect.local
    has[positions] = effect.has
    after = _missing(count)
    after.write(positions, effect.after)
    return effect.replace(local=local, has=has, after=after)


def _missing(count: int) -> Outputs:
    return Outputs(np.full(count, np.nan), np.full(count, np.nan), np.full(count, -1))


def _copy_at(outputs: Outputs, positions: list[int]) -> Outputs:
    """Copy the outputs at these positions, and leave the others missing."""
    copied = _missing(len(outputs.value))
    copied.write(positions, outputs.at(positions))
    return copied


def falls_between(before: Outputs, after: Outputs) -> Falls:
    start, end = (np.nan_to_num(side.log_odds, posinf=_SUREST, neginf=-_SUREST) for side in (before, after))
    return Falls(before.value - after.value, start - end)


def falls_by(before: Outputs, shifts: Array | float, raw: bool) -> Array:
    """Give how far the outputs fall when their log-odds fall by `shifts`."""
    if raw:
        return shifts + np.zeros_like(before.log_odds)
    return expit(before.log_odds) - expit(before.log_odds - shifts)


def _flip_rate(experiment: Experiment, before: Outputs, after: Outputs) -> float:
    if experiment.rules.raw:
        return np.nan
    return float(np.mean(experiment.decisions(before) != experiment.decisions(after)))


def _destination(experiment: Experiment, before: Outputs, after: Outputs) -> Destination | None:
    answers = after.predicted[after.predicted != before.predicted]
    if experiment.rules.raw or not experiment.model.adapter.exclusive or not len(answers):
        return None
    counts = np.bincount(answers)
    commonest = int(counts.argmax())
    names = experiment.model.class_names
    return Destination(commonest, short_name(names[commonest], names), int(counts[commonest]), len(answers))
