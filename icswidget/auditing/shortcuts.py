"""Which annotations, and which regions of signals, volumes and token ids, are typical of a shortcut.

A region is pasted onto other classes, and a small one that turns many of them into its own class is suspect. It must
turn 60% if it stays in one place. The real subject can do that too, so a region that moves must turn 85% and have no
stand-in. An annotation must turn 60% by estimate, be in 55% of the class, and be 12 times as common there as elsewhere.
Cues have their own rule, in flags.py.

- A real cue usually has stand-ins: other cues that the model uses when this one is missing. A concept counts as having
  none if 55% to 95% of the class has it, and the model is much less sure of the examples that lack it. That gap must be
  at least half of the concept's effect in log-odds.
- Pasting another part of the same example must do less than half as much.
- Covering the same place in the other classes' examples must leave 70% of them in their own class. Otherwise the pasted
  region has only hidden their own evidence.
"""

import numpy as np

from icswidget.auditing.rules import AuditRules
from icswidget.discovery.regions import ConceptRegions, Pasting
from icswidget.effects.effect import Effect
from icswidget.support.statistics import Array


def _strong(regions: ConceptRegions, typical: ConceptRegions) -> Array:
    """Mark the examples above half of the usual strength, as every concept is the strongest somewhere in a picture."""
    usual = typical.strength[typical.strength > 0]
    return regions.strength > (0.0 if regions.unit != "cell" or not len(usual) else np.quantile(usual, 0.9) / 2)


def presence(regions: ConceptRegions, typical: ConceptRegions | None = None) -> Array:
    """Which examples have a found concept. `typical` is the same concept in its own class, if these are another's."""
    return np.asarray(_strong(regions, typical or regions) & (regions.areas > 0))


def is_typical(
    rules: AuditRules, pasting: Pasting, regions: ConceptRegions, effect: Effect, has: Array, log_odds: Array
) -> bool:
    """For a small region. `has` and `log_odds` are of the class's examples."""
    if pasting.pairs < rules.fewest_pasted or pasting.control >= pasting.rise / 2:
        return False
    if pasting.flip_rate >= rules.turned_if_constant and _keeps_its_place(rules, regions, has):
        return True
    # A faint object has no core, and must not count as an example that lacks the concept.
    has = _strong(regions, regions) if regions.unit == "cell" else has
    return pasting.flip_rate >= rules.turned_otherwise and _has_no_stand_in(rules, effect, has, log_odds)


def _keeps_its_place(rules: AuditRules, regions: ConceptRegions, has: Array) -> bool:
    """Whether its regions overlap the cells that most of them share, by intersection over union."""
    masks = [regions.units(index) for index in np.flatnonzero(has).tolist()]
    if regions.unit != "cell" or len({mask.shape for mask in masks}) != 1:
        return False
    stack = np.reshape(masks, (len(masks), -1))
    usual = stack.mean(0) >= 0.5
    return bool(np.mean((stack & usual).sum(1) / (stack | usual).sum(1)) >= rules.overlap)


def _has_no_stand_in(rules: AuditRules, effect: Effect, has: Array, log_odds: Array) -> bool:
    """Most of the class has it, and the model is less sure of the rest, by at least half of what it is worth."""
    if not rules.common <= has.mean() <= rules.nearly_all:
        return False
    worth = effect.log_odds / has[effect.tested].mean().clip(1e-9)
    return bool(log_odds[has].mean() - log_odds[~has].mean() >= worth / 2 > 0)


def estimate_turning(rules: AuditRules, effect: Effect, annotated: Array, log_odds: Array) -> tuple[float, bool]:
    """For an annotated concept: the share of other classes' items that it would turn, and whether it is typical.

    `annotated` says which items have it, and `log_odds` is the class's in each.
    """
    others = (log_odds < 0) & ~np.isnan(annotated)
    lacking, share = others & (annotated == 0), float(effect.has.mean())
    if lacking.sum() < rules.fewest_pasted or not effect.log_odds > 0:
        return np.nan, False
    turned = float(np.mean(log_odds[lacking] + effect.log_odds / share > 0))
    return turned, turned >= rules.turned_by_estimate and share >= max(
        rules.common, rules.commoner * annotated[others].mean()
    )
