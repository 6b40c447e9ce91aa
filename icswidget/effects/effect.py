"""One concept's effect: the class's probability as it is, less that with the concept taken out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from icswidget.data.previews import Preview
from icswidget.storage.effects import Evidence, SavedEffect
from icswidget.support.statistics import Array, adjust

PREVIEWS_KEPT = 24  # of each edit, in a saved result or an exported page


@dataclass(frozen=True, eq=False)
class Effect:
    evidence: Evidence
    local: Array  # for each example
    has: Array  # the chance that each example has the concept; for an edit, whether it changed that example
    low: float = np.nan  # the 95% interval of the mean
    high: float = np.nan
    p: float = np.nan  # in a result, corrected across its concepts
    log_odds: float = np.nan  # the same effect on the class's log-odds
    remark: str | None = None  # a sentence that stands in place of the usual one, such as why there is no number
    # The next four are of an edit.
    changed: float = np.nan  # the share of predictions
    action: str | None = None
    columns: Sequence[str] = ()
    previews: Sequence[Preview] = ()  # of the edited examples
    # Of an adjusted effect, and not saved: the mean fall if the examples that lack it had it, and its p-value.
    absence: tuple[float, float] = (np.nan, np.nan)
    # Of an adjusted effect: 1 or 0 for each example that was itself annotated, and NaN for the others.
    annotated: Array | None = None

    @property
    def members(self) -> Array:
        """Which examples have the concept as a matter of fact: 1, 0, or NaN where only a probe could guess."""
        if self.evidence == "measured":
            return self.has
        return np.full(len(self.has), np.nan) if self.annotated is None else self.annotated

    @property
    def value(self) -> float:
        """It is over the examples that were tested: those held out for a discovered concept, or an audit's sample."""
        known = self.local[~np.isnan(self.local)]
        return float(known.mean()) if len(known) else np.nan

    @classmethod
    def missing(cls, evidence: Evidence, examples: int, remark: str) -> "Effect":
        return cls(evidence, np.full(examples, np.nan), np.full(examples, np.nan), remark=remark)


def corrected_together(effects: Sequence[Effect], correction: str) -> list[Effect]:
    adjusted = adjust(np.array([effect.p for effect in effects]), correction)
    return [replace(effect, p=float(p)) for effect, p in zip(effects, adjusted, strict=True)]


def effect_columns(effects: Sequence[Effect]) -> dict[str, list[float]]:
    return {
        "effect": [effect.value for effect in effects],
        "effect_low": [effect.low for effect in effects],
        "effect_high": [effect.high for effect in effects],
    }


def by_example(effects: Sequence[Effect]) -> Array:
    """In the order of a table by (example, concept)."""
    return np.column_stack([effect.local for effect in effects]).ravel()


def dump_effect(effect: Effect) -> SavedEffect:
    return {
        "evidence": effect.evidence,
        "local": effect.local,
        "has": effect.has,
        "low": effect.low,
        "high": effect.high,
        "p": effect.p,
        "log_odds": effect.log_odds,
        "remark": effect.remark,
        "changed": effect.changed,
        "action": effect.action,
        "columns": effect.columns,
        "previews": list(islice(effect.previews, PREVIEWS_KEPT)),
        "annotated": effect.annotated,
    }


def restore_effect(saved: SavedEffect) -> Effect:
    return Effect(
        saved["evidence"],
        saved["local"],
        saved["has"],
        saved["low"],
        saved["high"],
        saved["p"],
        saved["log_odds"],
        saved["remark"],
        saved["changed"],
        saved["action"],
        saved["columns"],
        saved["previews"],
        annotated=saved.get("annotated"),
    )
