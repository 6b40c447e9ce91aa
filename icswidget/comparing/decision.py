"""Which methods to believe. docs/methods.md gives the rule, and docs/validity.md how well it does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from icswidget.comparing.metrics import METRICS
from icswidget.comparing.metrics.base import Metric
from icswidget.comparing.uncertainty import LEAST_LEAD, Estimate, Measurements

_LEVEL = 0.02  # of each vote, shared among a method's rivals
_FAR = 0.3  # of the shuffle's error
_ALIKE = 0.5  # the similarity above which two methods tell much the same story


@dataclass(frozen=True)
class Duel:
    """One method's gaps over another."""

    gaps: Mapping[Metric, Estimate]
    level: float  # at which each is tested

    @cached_property
    def votes(self) -> dict[Metric, Estimate]:
        """The gaps that are clear, in either direction, largest first."""
        ordered = sorted(self.gaps.items(), key=lambda pair: -abs(np.nan_to_num(pair[1].value)))
        return {
            m: gap for m, gap in ordered if abs(gap.value) >= LEAST_LEAD and abs(gap.value) > gap.margin(self.level)
        }

    @property
    def net(self) -> Estimate:
        """The sum of the votes."""
        votes = list(self.votes.values())
        widest = max(votes, key=lambda gap: gap.error, default=Estimate(0, 0, 1, 0, False))
        return widest._replace(value=sum(gap.value for gap in votes), error=math.hypot(*(gap.error for gap in votes)))

    @property
    def won(self) -> bool:
        """Votes count by their size. Where they pull both ways, what is left must itself be clear."""
        net = self.net
        return net.value >= LEAST_LEAD and (net.value > net.margin() or all(g.value > 0 for g in self.votes.values()))


class Stray(NamedTuple):
    """A method follows the model far less than a rival. The shares are of the error of each one's shuffle."""

    rival: str
    metrics: Sequence[Metric]
    own_share: float
    rival_share: float


@dataclass(frozen=True)
class Decision:
    methods: Sequence[str]
    preferred: tuple[str, ...]
    duels: Mapping[tuple[str, str], Duel]
    warned: set[str]  # half or more of their runs carry a warning
    at_chance: set[str]  # they are not shown to do better than their own weights shuffled
    astray: Mapping[str, Stray]


def decide(measured: Measurements) -> Decision:
    methods, voting = measured.methods, [metric for metric in measured.metrics if metric.votes]
    with_null = [metric for metric in METRICS if metric.has_null and metric in measured.metrics]
    shares, runs = pd.Series(measured.warned.mean((1, 2)), methods), measured.warned[0].size
    level = _LEVEL / max(1, len(methods) - 1)
    duels = {
        (a, b): Duel({metric: measured.estimate(metric, a, b) for metric in voting}, level)
        for a, b in permutations(methods, 2)
    }
    # A method is left out only if it is plainly unsound. Near the line, one of two equal methods would fall by chance.
    plainly_warned = shares - shares.min() >= min(1, 0.5 + 1 / runs)
    running, at_chance = [m for m in methods if not plainly_warned[m]], set()
    if measured.warned.shape[2] > 1:  # on a confident model only robustness beats the shuffle, and that needs repeats
        leads = {method: [measured.over_shuffle(metric, method) for metric in with_null] for method in methods}
        running = [m for m in running if any(lead + 2 * error >= LEAST_LEAD for lead, error in leads[m])]
        at_chance = {m for m in methods if not any(lead >= max(LEAST_LEAD, 2 * error) for lead, error in leads[m])}
    against_model = [metric for metric in with_null if not metric.across_repeats]
    astray = {a: found for a, b in permutations(running, 2) if (found := _stray(measured, against_model, a, b))}
    running = [m for m in running if m not in astray]
    # Where every method loses to another, they go round in a circle, and none stands out.
    best = [m for m in running if not any(duels[other, m].won for other in running if other != m)] or running
    doubted = set(shares.index[shares >= 0.5])
    sound = set(best) - doubted - at_chance
    return Decision(methods, tuple(best) if sound else (), duels, doubted, at_chance, astray)


def _stray(measured: Measurements, metrics: Sequence[Metric], method: str, other: str) -> Stray | None:
    """A method that ignores the model can be perfectly robust, and on a confident model loses little fidelity."""
    alike = measured.similarity[measured.methods.index(method), :, measured.methods.index(other)]
    own, others = (measured.error_removed(metrics, label) for label in (method, other))
    if np.nan_to_num(alike).mean() > _ALIKE or own > others / 2 or others - own < _FAR:
        return None
    gaps = {metric: gap for metric in metrics if not np.isnan((gap := measured.estimate(metric, other, method)).error)}
    clear = sum(gap.value for gap in gaps.values()) > math.hypot(*(gap.margin() for gap in gaps.values()))
    return Stray(other, list(gaps), own, others) if clear else None
