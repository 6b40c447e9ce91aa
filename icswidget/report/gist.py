"""An effect in one sentence whose words point the way that its bar and its sign do."""

import numpy as np

from icswidget.effects.effect import Effect, EffectRow, Evidence
from icswidget.report.effects import EffectWording, digits_for, flip_count, missing_reason_words
from icswidget.support.wording import capitalised, fixed, plural, signed


def gist(row: EffectRow, wording: EffectWording) -> str:
    effect = row.effect
    if effect.missing_reason:
        return capitalised(missing_reason_words(effect.missing_reason))
    if effect.is_measured and not np.nansum(effect.has):
        return "None of these examples has it."
    if effect.cancels:
        return f"It changes the answer in {flip_count(effect)}, which the mean hides."
    quantity = f"the {'output' if wording.rules.raw else 'probability'} of {wording.subject}"
    digits = digits_for(effect.low, effect.high)
    if effect.evidence is Evidence.UNADJUSTED:
        bounds = f"{signed(effect.low, digits)} and {signed(effect.high, digits)}"
        return f"What it adds to {quantity} lies between {bounds}. It could not be taken out to measure that."
    size = f"{fixed(abs(effect.value), digits)} {'higher' if effect.value >= 0 else 'lower'}"
    if not float(fixed(abs(effect.value), digits)):
        size = "no different"
    if row.is_removal or row.basis:
        comparison = f"With it, {quantity} is {size} than without"
    else:
        comparison = f"As the examples are, {quantity} is {size} than after this edit"
    return " ".join(filter(None, [f"{comparison} ({_basis(effect)}).", _doubt(effect, digits)]))


def _basis(effect: Effect) -> str:
    if effect.is_measured:
        return f"measured on {plural(int(effect.tested.sum()), 'example')}"
    return "estimated from annotations"


def _doubt(effect: Effect, digits: int) -> str | None:
    if effect.fails_recheck:
        return "That may come from the way in which it was taken out."
    if effect.is_clear or effect.tested.sum() == 1:
        return None
    if effect.control is not None:
        return f"That is not clearly more than for as much elsewhere ({signed(effect.mean_control, digits)})."
    return "That is not clearly more than chance."
