"""Two models on the same examples: how each effect and each accuracy differs, as the second less the first.

A concept is not called gone, or mostly gone, if its pasting turned over a fifth of the other examples and still turns
half as many. A found concept gets no number in the other model if their preprocessing differs by more than resizing,
cropping, padding, mirroring or the tokenizer.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from icswidget.auditing.records import Cell, Change, ClassRecord, Difference
from icswidget.auditing.rules import AuditRules
from icswidget.effects.paired import paired_test
from icswidget.support.statistics import adjust, paired_share_interval, t_reach, t_test

_LARGE = 1e6  # degrees of freedom
_LEAST_TURNED = 0.2  # of other classes' examples; a concept that turned more has not gone while it turns half as many


def effect_differences(classes: Sequence[ClassRecord], seed: int, rules: AuditRules) -> list[Difference]:
    """Compare each concept in each class. `classes` has those of one model, and then those of the other."""
    half = len(classes) // 2
    pairs = []
    for index in range(half):
        pairs += [(index, *cells) for cells in zip(classes[index].cells, classes[half + index].cells, strict=True)]
    tests = [_test(first, second, seed) for _, first, second in pairs]
    adjusted = adjust(np.array([p for _, _, p in tests]), classes[0].concepts.rules.correction)
    differences = []
    for (index, first, second), (low, high, _), p in zip(pairs, tests, adjusted.tolist(), strict=True):
        reverse = _change(second, first, p, rules)
        change = Change.NEW if reverse is Change.GONE else _change(first, second, p, rules)
        value = second.effect.value - first.effect.value
        differences.append(Difference(index, first.place, value, low, high, p, change, reverse))
    return differences


def _test(first: Cell, second: Cell, seed: int) -> tuple[float, float, float]:
    """Give the interval of the difference, and its p-value."""
    a, b = first.effect, second.effect
    if np.isnan(b.value - a.value):
        return np.nan, np.nan, np.nan
    if a.is_measured and b.is_measured and not first.row.basis:
        paired = b.local - a.local
        low, high, p = paired_test(paired[~np.isnan(paired)], seed, 2.0)
        return low, high, p if first.test.full else 1.0
    # Estimates are taken as independent. They share their items and examples, so this errs towards a wide interval.
    error = float(np.hypot(a.high - a.low, b.high - b.low)) / 2 / t_reach(_LARGE)
    return t_test(b.value - a.value, error, _LARGE)


def _change(there: Cell, here: Cell, p: float, rules: AuditRules) -> Change:
    """Decide what becomes of the concept from one model to the other."""
    size = abs(there.effect.value)
    left = abs(here.effect.value)
    if np.isnan(size - left):
        return Change.NOT_KNOWN
    notable = there.rules.notable
    is_clear = p <= there.rules.alpha
    has_fallen = is_clear and size >= max(notable, 2 * left)
    # A sure model can hide a shortcut's effect, which then shows in the pasting alone.
    was_pasted = there.test.is_typical and here.test.pasted
    still_turns = there.test.flip_rate > _LEAST_TURNED and here.test.flip_rate >= there.test.flip_rate / 2
    if there.test.swap and here.test.swap:
        if there.test.is_typical and not here.test.is_typical:
            if here.test.swap.flipped < rules.least_flipped / 2:
                return Change.GONE
            if here.test.swap.flipped * rules.shrunk < there.test.swap.flipped:
                return Change.MOSTLY_GONE
    elif (has_fallen or was_pasted) and not still_turns:
        if left < (notable if here.effect.is_clear else 2 * notable):
            return Change.GONE
        if left * rules.shrunk < size:
            return Change.MOSTLY_GONE
    if not is_clear:
        return Change.UNCLEAR
    if there.effect.value * here.effect.value < 0:
        return Change.REVERSED
    return Change.WEAKER if left < size else Change.STRONGER


def accuracy_difference(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, float]:
    """Compare two models' rows for the same examples. The test is McNemar's."""
    from scipy.stats import binomtest

    a = (first["label"] == first["predicted"]).to_numpy()
    b = (second["label"] == second["predicted"]).to_numpy()
    gained = int((b & ~a).sum())
    lost = int((a & ~b).sum())
    low, high = paired_share_interval(gained, lost, len(a))
    return {
        "examples": len(a),
        "first": float(a.mean()),
        "second": float(b.mean()),
        "difference": (gained - lost) / len(a),
        "difference_low": low,
        "difference_high": high,
        "p_adjusted": float(binomtest(gained, gained + lost).pvalue) if gained + lost else 1.0,
    }
