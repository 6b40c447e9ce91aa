"""Whether an effect comes from what was taken out, or from the way in which that was done."""

from collections.abc import Sequence

import numpy as np

from icswidget.effects.effect import Effect, Recheck
from icswidget.effects.measure import Experiment, falls_between, outputs_after
from icswidget.effects.paired import Falls, rising_p
from icswidget.interventions.intervention import Edited
from icswidget.support.progress import checkpoint
from icswidget.support.statistics import Array

_UNMOVED = 0.1  # of the mean effect; an example that moves by less has no part in it


def rechecked(experiment: Experiment, effect: Effect, edited: Edited, positions: Sequence[int]) -> Effect:
    """Run the sham or the second way of `edited`, which holds the examples at `positions`, on a few of them.

    No pass is spent on an effect that would be no finding anyway.
    """
    rules = experiment.rules
    second = edited.second
    if second is None or not effect.p <= rules.alpha or not rules.is_notable(effect.value):
        return effect
    assert effect.after is not None
    rows = _telling(effect.local[list(positions)], effect.value, rules.most_rechecked)
    chosen = [positions[row] for row in rows]
    before = experiment.before.at(chosen)
    first = falls_between(before, effect.after.at(chosen))
    uncounted = experiment.running(advance=lambda _: checkpoint())  # no progress bar can foresee these passes
    again = falls_between(before, outputs_after(uncounted, second.edited.part(rows), chosen))

    left = Falls(first.value - again.value, first.log_odds - again.log_odds) if second.way.is_sham else again
    direction = np.sign(effect.value)
    recheck = Recheck(
        second.way,
        examples=len(chosen),
        first=float(first.value.mean()),
        second=float(again.value.mean()),
        p=rising_p(direction * left.log_odds),
    )
    return effect.replace(recheck=rules.judge_recheck(recheck, effect))


def _telling(falls: Array, mean: float, most: int) -> list[int]:
    """Choose among the examples that moved, evenly from the least fall to the greatest, so that they stand for all."""
    moved = np.flatnonzero(np.abs(falls) >= _UNMOVED * abs(mean))
    ordered = moved[np.argsort(falls[moved], kind="stable")]
    count = min(most, len(ordered))
    middles = (np.arange(count) + 0.5) * len(ordered) / count
    return sorted(ordered[middles.astype(int)].tolist())
