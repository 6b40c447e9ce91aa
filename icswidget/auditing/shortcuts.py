"""What is typical of a shortcut. docs/audit.md gives the reasons for each condition."""

import numpy as np

from icswidget.concepts.discovery.finding import Finding, Pasting
from icswidget.effects.effect import Effect
from icswidget.support.statistics import Array

SMALL = 0.25  # of an example
# The share of other classes' examples that it must turn into the class.
_ENOUGH, _ENOUGH_FOR_A_WORD, _ENOUGH_BY_ESTIMATE = 0.6, 0.3, 0.85
_FEWEST_PASTED = 6
_COMMON, _NEARLY_ALL = 0.55, 0.95  # of the class's examples


def presence(finding: Finding, typical: Finding | None = None) -> Array:
    """Which examples have a found concept. `typical` is the same concept in its own class, if these are another's.

    Every concept is the strongest somewhere in nearly every picture, so it must reach half of its usual strength.
    """
    usual = (typical or finding).strength
    limit = 0.0 if finding.unit == "column" or not usual.any() else np.quantile(usual[usual > 0], 0.9) / 2
    return np.asarray((finding.strength > limit) & ((finding.areas > 0) | (finding.unit == "cell")))


def is_enough(pasting: Pasting | None, word: bool) -> bool:
    """Whether it turns other classes into this one, and another part of the same example does far less."""
    if not pasting or pasting.pairs < _FEWEST_PASTED:
        return False
    return pasting.turned >= (_ENOUGH_FOR_A_WORD if word else _ENOUGH) and pasting.control < pasting.rise / 2


def keeps_its_place(finding: Finding, has: Array) -> bool:
    regions = [regions.of(finding.concept) for regions, own in zip(finding.regions, has, strict=True) if own]
    if finding.unit != "cell" or len({region.shape for region in regions}) != 1:
        return False
    stack = np.reshape(regions, (len(regions), -1))
    usual = stack.mean(0) >= 0.5
    return bool(np.mean((stack & usual).sum(1) / (stack | usual).sum(1).clip(1)) >= 0.5)


def has_no_stand_in(effect: Effect, has: Array, log_odds: Array) -> bool:
    """Most of the class has it, and the model is less sure of the rest, by at least half of what it is worth."""
    if not _COMMON <= has.mean() < 1:
        return False
    worth = effect.log_odds / has[~np.isnan(effect.local)].mean().clip(1e-9)
    return bool(log_odds[has].mean() - log_odds[~has].mean() >= worth / 2 > 0)


def in_nearly_all(has: Array) -> bool:
    return bool(has.mean() >= _NEARLY_ALL)


def estimate_turning(effect: Effect, annotated: Array, log_odds: Array) -> tuple[float, bool]:
    """For an annotated concept: the share of other classes' items that it would turn, and whether it is typical.

    `annotated` says which items have it, and `log_odds` is the class's in each.
    """
    others = (log_odds < 0) & ~np.isnan(annotated)
    lacking, share = others & (annotated == 0), float(effect.has.mean())
    if lacking.sum() < _FEWEST_PASTED or not effect.log_odds > 0:
        return np.nan, False
    turned = float(np.mean(log_odds[lacking] + effect.log_odds / share > 0))
    return turned, turned >= _ENOUGH_BY_ESTIMATE and share >= max(_COMMON, 3 * annotated[others].mean())
