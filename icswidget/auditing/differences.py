"""Two models on the same examples: how each effect and each accuracy differs, as the second less the first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icswidget.auditing.records import Cell, ClassAudit
from icswidget.effects.measuring import paired_test
from icswidget.effects.sentences import NOTABLE
from icswidget.support.statistics import adjust, t_reach, t_test
from icswidget.support.wording import fixed, model_words, signed

_LARGE = 1e6  # degrees of freedom
_SHRUNK = 4  # an effect that is this many times smaller than it was is mostly gone


@dataclass(frozen=True, eq=False)
class Difference:
    first: Cell
    second: Cell
    value: float
    low: float
    high: float
    p: float
    alpha: float

    @classmethod
    def of(cls, first: Cell, second: Cell, seed: int, alpha: float) -> "Difference":
        a, b = first.effect, second.effect
        value = b.value - a.value
        if np.isnan(value):
            return cls(first, second, np.nan, np.nan, np.nan, np.nan, alpha)
        if a.evidence == b.evidence == "measured":
            paired = b.local - a.local
            low, high, p = paired_test(paired[~np.isnan(paired)], seed, 2.0)
            return cls(first, second, value, low, high, p if first.trial.full else 1.0, alpha)
        # Estimates are taken as independent. They share their items and examples, so this errs towards a wide interval.
        error = float(np.hypot(a.high - a.low, b.high - b.low)) / 2 / t_reach(_LARGE)
        return cls(first, second, value, *t_test(value, error, _LARGE), alpha)

    def _change(self, there: Cell, here: Cell) -> str:
        """What becomes of the concept from one model to the other, in a few words."""
        size, left = abs(there.effect.value), abs(here.effect.value)
        if np.isnan(self.value):
            return "not known"
        # A sure model can hide a shortcut's effect, which then shows in the pasting alone.
        differs = (self.p <= self.alpha and size >= max(NOTABLE, 2 * left)) or (
            there.trial.shortcut and here.trial.pasted
        )
        if differs and not here.trial.turned >= there.trial.turned / 2 > 0.1:
            if left < NOTABLE * (1 if here.clear else 2):
                return "gone"
            if left * _SHRUNK < size:
                return "mostly gone"
        if not self.p <= self.alpha:
            return "not clearly different"
        if there.clear and here.clear and there.effect.value * here.effect.value < 0:
            return "reversed"
        return "weaker" if left < size else "stronger"

    @property
    def change(self) -> str:
        return "new" if self._change(self.second, self.first) == "gone" else self._change(self.first, self.second)

    def seen_from(self, model: str) -> str:
        """What the other model does with the concept."""
        way = 1 if model == self.first.audit.model else -1
        there, here = (self.first, self.second)[::way]
        if (change := self._change(there, here)) == "not known":
            return f"In {model_words(here.audit.model)}, its effect is not known."
        state = self.change if way > 0 else change.replace("gone", "absent")
        doubt = ", which could be chance among so many tests" * (not self.p <= self.alpha and self.low * self.high > 0)
        ends = " to ".join(signed(end, 2) for end in sorted((way * self.low, way * self.high)))
        turned = f", and pasting it turns {here.trial.turned:.0%}" if here.trial.pasted and there.trial.shortcut else ""
        return (
            f"In {model_words(here.audit.model)}, it is {state}: the effect there is {fixed(here.effect.value)} "
            f"(a difference of {signed(way * self.value, 2)}, from {ends}{doubt}){turned}."
        )

    @property
    def reading(self) -> str:
        first = self.first
        start = f"In {model_words(first.audit.model)}, the effect of {first.name} on {first.audit.telling.subject} is"
        known = "not known" if np.isnan(first.effect.value) else fixed(first.effect.value)
        return f"{start} {known}. {self.seen_from(first.audit.model)}"


def effect_differences(
    audits: Sequence[ClassAudit], seed: int, alpha: float, correction: str
) -> dict[tuple[int, str], Difference]:
    """By class and concept, corrected together. `audits` has the classes of one model, and then of the other."""
    half = len(audits) // 2
    found = [
        Difference.of(*cells, seed, alpha)
        for first, second in zip(audits[:half], audits[half:], strict=True)
        for cells in zip(first.cells, second.cells, strict=True)
    ]
    adjusted = adjust(np.array([one.p for one in found]), correction)
    return {
        (one.first.audit.target, one.first.name): replace(one, p=float(p))
        for one, p in zip(found, adjusted, strict=True)
    }


def accuracy_difference(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, float]:
    """From two models' rows for the same examples. The interval is Bonett and Price's, and the test McNemar's."""
    from scipy.stats import binomtest

    a, b = ((table["label"] == table["predicted"]).to_numpy() for table in (first, second))
    gained, lost = int((b & ~a).sum()), int((a & ~b).sum())
    up, down = (gained + 1) / (len(a) + 2), (lost + 1) / (len(a) + 2)
    margin = t_reach(_LARGE) * ((up + down - (up - down) ** 2) / (len(a) + 2)) ** 0.5
    return {
        "examples": len(a),
        "first": float(a.mean()),
        "second": float(b.mean()),
        "difference": (gained - lost) / len(a),
        "difference_low": max(-1.0, up - down - margin),
        "difference_high": min(1.0, up - down + margin),
        "p_adjusted": float(binomtest(gained, gained + lost).pvalue) if gained + lost else 1.0,
    }
