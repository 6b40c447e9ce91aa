"""Whether an ICS may have a verdict. Beating shuffled labels shows that a direction is real, not that it is used."""

from collections.abc import Sequence

import numpy as np

from icswidget.cav.ics import IcsRun
from icswidget.cav.score_tables import Support
from icswidget.effects.effect import Effect, EffectRow, EffectRules

_LEAST_LOG_ODDS = 0.5  # a smaller change in them, with none in the probability, is no change


def support_of(ics: IcsRun | None, rows: Sequence[EffectRow], rules: EffectRules) -> Support:
    """Give it for these rows. Resampled items support an ICS, unless its effect shows more than they can."""
    n = len(rows[0].effect.local)
    support = Support(np.ones(len(rows), bool), np.ones((n, len(rows)), bool))
    if ics is None or ics.support is None:
        return support
    local_ics = ics.local["ics"].to_numpy().reshape(n, -1)
    presence = ics.summary["presence"].to_numpy()
    places = {name: place for place, name in enumerate(ics.summary.index)}
    for column, row in enumerate(rows):
        if (place := places.get(row.name)) is None:
            continue
        effect = row.effect
        way = np.sign(ics.summary["ics"].iat[place])
        is_shown = effect.is_measured and effect.is_clear and way * effect.value > 0 and rules.is_notable(effect.value)
        # A CAV can see a concept in examples of which none has it.
        is_imagined = bool(row.basis) and effect.is_measured and not effect.altered and presence[place] > 0
        is_opposed = is_imagined or _opposes(effect, way, rules)
        support.overall[column] = (ics.support.overall[place] or is_shown) and not is_opposed
        support.local[:, column] = (ics.support.local[:, place] | is_shown) & (not is_imagined)
        if effect.is_measured:
            support.local[:, column] &= (effect.has != 1) | (np.sign(local_ics[:, place]) * effect.local > 0)
    return support


def _opposes(effect: Effect, way: float, rules: EffectRules) -> bool:
    """A measurement opposes an ICS if it goes the other way or shows no change. An estimate must be clear to."""
    if not effect.is_measured:
        return effect.is_clear and way * effect.value < 0
    if not effect.altered:
        return False
    if way * effect.value < 0 and effect.low * effect.high > 0:
        return True
    if rules.is_negligible(effect.value):  # a sure model can lose much of its margin and none of its probability
        return not way * effect.log_odds >= _LEAST_LOG_ODDS
    return not way * effect.value > 0
