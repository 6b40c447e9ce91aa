"""Whether an effect comes from what was taken out, or from the way in which that was done.

The check is run only if the effect is at least 0.05 and its p-value, before any correction, is at most `alpha`. It uses
up to 24 of the examples that moved by at least a tenth of the mean effect, taken evenly from the smallest fall to the
largest.

What is *left* of the effect is the fall less the sham's, or the second way's own fall. The effect is clear only if at
least half of it is left in those examples, and a one-sided t-test finds what is left of the fall in log-odds at the
level `alpha`. The check changes the verdict and the sentence. The effect, its interval and its p-value stay those of
the edit itself.

There is no check for the user's own edit, for `Cover` with a given colour, for a covered region of a volume, or for
text, tables and signals.
"""

from collections.abc import Sequence

import numpy as np

from icswidget.effects.effect import Effect, Recheck
from icswidget.effects.estimating import estimate_after
from icswidget.effects.experiment import Experiment
from icswidget.effects.measure import falls_between
from icswidget.effects.paired import Falls, rising_p
from icswidget.interventions.intervention import Edited, Way
from icswidget.support.statistics import Array

_UNMOVED = 0.1  # of the mean effect; an example that moves by less has no part in it
_FEWEST_TO_THIN = 15  # examples, of which a sequential recheck first runs every third
_CLEAR = 0.05  # the level at which those must show that more is left than is needed, or less


def rechecked(experiment: Experiment, effect: Effect, edited: Edited, positions: Sequence[int]) -> Effect:
    """Run the sham or the second way of `edited`, which holds the examples at `positions`, on a few of them.

    No pass is spent on an effect that would be no finding anyway.
    """
    rules = experiment.rules
    second = edited.second
    if second is None or not effect.p <= rules.alpha or not rules.is_notable(effect.value):
        return effect
    if experiment.sequential and effect.p > 2 * rules.most_passing(experiment.tests):
        return effect
    rows = _telling(effect.local[list(positions)], effect.value, rules.most_rechecked)
    experiment = experiment.uncounted if effect.precision else experiment.uncounted.in_float32

    def tried(experiment: Experiment, rows: list[int]) -> tuple[Recheck, bool]:
        return _recheck(experiment, effect, second.way, second.edited.part(rows), [positions[row] for row in rows])

    is_clear = False
    if experiment.sequential and len(rows) >= _FEWEST_TO_THIN:
        recheck, is_clear = tried(experiment, rows[1::3])
    if not is_clear:
        recheck, _ = tried(experiment, rows)
    if not is_clear and effect.precision and rules.is_close_call(recheck.p, 1):
        recheck, _ = tried(experiment.in_float32, rows)
    return effect.replace(recheck=rules.judge_recheck(recheck, effect))


def _recheck(
    experiment: Experiment, effect: Effect, way: Way, edited: Edited, chosen: list[int]
) -> tuple[Recheck, bool]:
    """Give the recheck on these examples, and whether it is so clear that more would not change its verdict."""
    assert effect.after is not None
    rules = experiment.rules
    before = experiment.before.at(chosen)
    first = falls_between(before, effect.after.at(chosen))
    again = falls_between(before, estimate_after(experiment, edited, chosen).after)
    left = Falls(first.value - again.value, first.log_odds - again.log_odds) if way.is_sham else again
    direction = np.sign(effect.value)
    p = rising_p(direction * left.log_odds)
    to_spare = direction * (left.value - rules.least_left * first.value)
    is_clear = rising_p(-to_spare) <= _CLEAR or (rising_p(to_spare) <= _CLEAR and p <= _CLEAR * rules.alpha)
    return Recheck(way, len(chosen), float(first.value.mean()), float(again.value.mean()), p), is_clear


def _telling(falls: Array, mean: float, most: int) -> list[int]:
    """Choose among the examples that moved, evenly from the least fall to the greatest, so that they stand for all."""
    moved = np.flatnonzero(np.abs(falls) >= _UNMOVED * abs(mean))
    ordered = moved[np.argsort(falls[moved], kind="stable")]
    count = min(most, len(ordered))
    middles = (np.arange(count) + 0.5) * len(ordered) / count
    return sorted(ordered[middles.astype(int)].tolist())
