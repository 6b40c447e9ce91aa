"""A concept's effect beside its ICS: the summary's last columns, and what it means when the two disagree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from icswidget.discovery.finding import Finding, overall
from icswidget.effects.effect import Effect, effect_columns
from icswidget.effects.sentences import NOTABLE, Telling
from icswidget.support.wording import signed

_TIMES = 3  # one number is far from another if it is this many times smaller


def with_effects(
    summary: pd.DataFrame, effects: Sequence[Effect], settings: Mapping[str, Any], findings: Sequence[Finding | None]
) -> pd.DataFrame:
    telling = Telling.of(settings)
    readings = [
        overall(row.Index, found, effect, telling)
        if found
        else " ".join(filter(None, [telling.overall(row.Index, effect), _of_ics(row, effect, telling)]))
        for row, effect, found in zip(summary.itertuples(), effects, findings, strict=True)
    ]
    return summary.assign(**effect_columns(effects), evidence=[effect.evidence for effect in effects], reading=readings)


def _of_ics(row: Any, effect: Effect, telling: Telling) -> str | None:
    if np.isnan(row.ics):
        return None
    ics, found = f"ICS ({signed(row.ics)})", row.verdict in ("raises", "lowers")
    if found and row.presence < 0:
        return f"{ics} {row.verdict} {telling.subject} by its absence: the examples have less of it than the baseline."
    if np.isnan(effect.value):
        return None
    clear, size = telling.verdict(effect) != "within_null", abs(effect.value)
    if effect.evidence == "unadjusted" and row.verdict == "not_encoded":
        return "These items cannot be told from their negatives here, so the model may use it all the same."
    if clear and found and row.ics * effect.value < 0:
        return f"{ics} points the other way, as it compares with the baseline and not with the concept taken out."
    if clear and (telling.raw or size >= NOTABLE) and (not found or abs(row.ics) * _TIMES < size):
        if effect.evidence == "unadjusted":
            return f"{ics} {'is far smaller' if found else 'does not bear this out'}, so test it with an edit."
        return f"{ics} {'understates' if found else 'misses'} this, as it follows one direction in one layer."
    small = max(abs(effect.low), abs(effect.high)) < abs(row.ics) or size * _TIMES < abs(row.ics)
    if found and small and abs(row.ics) >= NOTABLE:
        return f"{ics} is larger: other cues may be enough without it, or ICS picks up something that comes with it."
    if found and not clear and size * _TIMES < abs(row.ics) and effect.evidence != "unadjusted":
        return f"{ics} is beyond chance, which can come from something that goes with it."
    return None
