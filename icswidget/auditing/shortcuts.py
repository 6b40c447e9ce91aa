"""What is typical of a shortcut. docs/audit.md gives the reasons for each condition."""

import numpy as np

from icswidget.discovery.finding import Finding, Pasting
from icswidget.effects.effect import Effect
from icswidget.support.statistics import Array

SMALL = 0.25  # of an example
# The share of other classes' examples that it must turn into the class.
_FOR_A_WORD, _IF_CONSTANT, _OTHERWISE, _BY_ESTIMATE = 0.25, 0.6, 0.85, 0.6
_COMMONER = 12  # times, in the class than outside it, for an annotated concept
_OVERLAP = 0.7
_FEWEST_PASTED = 6
_COMMON, _NEARLY_ALL = 0.55, 0.95  # of the class's examples


def _strong(finding: Finding, typical: Finding) -> Array:
    """Every concept is the strongest somewhere in nearly every picture, so it must reach half of its usual strength."""
    usual = typical.strength[typical.strength > 0]
    return finding.strength > (0.0 if finding.unit != "cell" or not len(usual) else np.quantile(usual, 0.9) / 2)


def presence(finding: Finding, typical: Finding | None = None) -> Array:
    """Which examples have a found concept. `typical` is the same concept in its own class, if these are another's."""
    return np.asarray(_strong(finding, typical or finding) & (finding.areas > 0))


def is_typical(pasting: Pasting, finding: Finding | None, effect: Effect, has: Array, log_odds: Array) -> bool:
    """For a small region, or with no `finding` a single word. `has` and `log_odds` are of the class's examples."""
    if pasting.pairs < _FEWEST_PASTED or pasting.control >= pasting.rise / 2:
        return False
    if finding is None:
        everywhere = pasting.turned >= _IF_CONSTANT and has.mean() >= _NEARLY_ALL
        return bool(everywhere) or (pasting.turned >= _FOR_A_WORD and _has_no_stand_in(effect, has, log_odds))
    if pasting.turned >= _IF_CONSTANT and _keeps_its_place(finding, has):
        return True
    # A faint object has no core, and must not count as an example that lacks the concept.
    has = _strong(finding, finding) if finding.unit == "cell" else has
    return pasting.turned >= _OTHERWISE and _has_no_stand_in(effect, has, log_odds)


def _keeps_its_place(finding: Finding, has: Array) -> bool:
    """Whether its regions overlap the cells that most of them share, by intersection over union."""
    regions = [finding.regions[index].of(finding.concept) for index in np.flatnonzero(has).tolist()]
    if finding.unit != "cell" or len({region.shape for region in regions}) != 1:
        return False
    stack = np.reshape(regions, (len(regions), -1))
    usual = stack.mean(0) >= 0.5
    return bool(np.mean((stack & usual).sum(1) / (stack | usual).sum(1)) >= _OVERLAP)


def _has_no_stand_in(effect: Effect, has: Array, log_odds: Array) -> bool:
    """Most of the class has it, and the model is less sure of the rest, by at least half of what it is worth."""
    if not _COMMON <= has.mean() <= _NEARLY_ALL:
        return False
    worth = effect.log_odds / has[~np.isnan(effect.local)].mean().clip(1e-9)
    return bool(log_odds[has].mean() - log_odds[~has].mean() >= worth / 2 > 0)


def estimate_turning(effect: Effect, annotated: Array, log_odds: Array) -> tuple[float, bool]:
    """For an annotated concept: the share of other classes' items that it would turn, and whether it is typical.

    `annotated` says which items have it, and `log_odds` is the class's in each.
    """
    others = (log_odds < 0) & ~np.isnan(annotated)
    lacking, share = others & (annotated == 0), float(effect.has.mean())
    if lacking.sum() < _FEWEST_PASTED or not effect.log_odds > 0:
        return np.nan, False
    turned = float(np.mean(log_odds[lacking] + effect.log_odds / share > 0))
    return turned, turned >= _BY_ESTIMATE and share >= max(_COMMON, _COMMONER * annotated[others].mean())
