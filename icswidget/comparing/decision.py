"""Which methods to believe, why the others lose, and what would settle a tie."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from icswidget.comparing.metrics import METRICS
from icswidget.comparing.metrics.base import Metric
from icswidget.comparing.rules import LEAST_LEAD, ComparisonRules
from icswidget.comparing.uncertainty import MeanEstimate, Measurements
from icswidget.support.records import Count, Index, Record
from icswidget.support.statistics import t_reach


class MethodVerdict(StrEnum):
    TRUST_NONE = auto()
    SOUND_ALONE = auto()  # the only method does better than its own weights shuffled
    NOT_JUDGED = auto()  # the only method has a single repeat
    PREFER_ONE = auto()
    TIE = auto()


class LossReason(StrEnum):
    WARNED = auto()
    ASTRAY = auto()
    AT_CHANCE = auto()  # it is not shown to do better than its own weights shuffled
    BEATEN = auto()


class TieRemedy(StrEnum):
    TOO_LITTLE = auto()  # one example with two repeats says nothing yet
    TOO_CLOSE = auto()
    OUT_OF_REACH = auto()
    MORE_EXAMPLES = auto()
    MORE_REPEATS = auto()


class Matchup(Record, frozen=True):
    """The clear gaps between a method and a rival. They are by the metric's key, with the largest first."""

    method: str
    rival: str
    leads: Mapping[str, float]
    lags: Mapping[str, float]


class Stray(Record, frozen=True):
    """A method follows the model far less than a rival. Each share is what one avoids of the error of its shuffle."""

    rival: str
    metrics: Sequence[str]
    share: float
    rival_share: float


class MethodLoss(Record, frozen=True):
    reason: LossReason
    stray: Stray | None = None  # if it is astray
    matchup: Matchup | None = None  # if it is beaten, from the winner's side


class MethodTie(Record, frozen=True):
    """Why several methods are tied, and what would settle it."""

    remedy: TieRemedy
    metrics: Sequence[str]  # those that voted
    trade_off: Matchup | None = None  # if two methods each lead on something
    metric: str | None = None  # whose gap is the cheapest to settle; None for the sum of a trade-off's leads
    gap: float = 0.0
    needed: Index = 0  # examples or repeats


class Unsteadiness(Record, frozen=True):
    """The repeats disagree for every method."""

    robustness: float  # the highest of any
    evaluations: Index  # that should be enough


class Decision(Record, frozen=True):
    """What a comparison finds at one setting, for all its examples or for one."""

    verdict: MethodVerdict
    preferred: tuple[str, ...]
    losses: Mapping[str, MethodLoss]  # for each of the other methods
    tie: MethodTie | None
    unsteadiness: Unsteadiness | None
    repeats: Count
    evaluations: int


class BudgetNeeds(Record, frozen=True):
    """How many evaluations each method of a sweep needs for the wanted robustness, with one way of splitting."""

    lowest: int  # of the budgets that were tried
    highest: int
    enough: Mapping[str, int]  # by method, the budget from which on it has that robustness
    short: Mapping[str, float]  # for each other method, its robustness at the highest budget
    is_measured: bool  # whether any robustness is defined


@dataclass(frozen=True)
class Duel:
    """One method's gaps over another."""

    gaps: Mapping[Metric, MeanEstimate]
    level: float  # at which each is tested
    least_lead: float = LEAST_LEAD
    net_level: float = 0.05  # at which their sum is tested

    @cached_property
    def votes(self) -> dict[Metric, MeanEstimate]:
        """The gaps that are clear, in either direction, largest first."""
        clear = [(metric, gap) for metric, gap in self.gaps.items() if self._is_clear(gap)]
        return dict(sorted(clear, key=lambda pair: -abs(pair[1].value)))

    def _is_clear(self, gap: MeanEstimate) -> bool:
        return abs(gap.value) >= self.least_lead and abs(gap.value) > gap.margin(self.level)

    @property
    def net(self) -> MeanEstimate:
        """The sum of the votes."""
        votes = list(self.votes.values())
        if not votes:
            return MeanEstimate(0, 0, 1, 0, False)
        widest = max(votes, key=lambda gap: gap.error)
        return widest._replace(value=sum(gap.value for gap in votes), error=math.hypot(*(gap.error for gap in votes)))

    @property
    def won(self) -> bool:
        """Votes count by their size. Where they pull both ways, what is left must itself be clear."""
        net = self.net
        is_unanimous = all(gap.value > 0 for gap in self.votes.values())
        return net.value >= self.least_lead and (is_unanimous or net.value > net.margin(self.net_level))

    def matchup(self, method: str, rival: str) -> Matchup:
        leads = {metric.key: gap.value for metric, gap in self.votes.items() if gap.value > 0}
        lags = {metric.key: -gap.value for metric, gap in self.votes.items() if gap.value < 0}
        return Matchup(method, rival, leads, lags)


def decide(measurements: Measurements, evaluations: int, robustness: float) -> Decision:
    """Decide between the methods. `evaluations` is the largest budget, and `robustness` the highest of any method."""
    contest = _Contest(measurements)
    preferred = contest.preferred
    repeats = measurements.repeats
    losers = [method for method in measurements.methods if method not in preferred]
    return Decision(
        verdict=_verdict(len(measurements.methods), len(preferred), repeats),
        preferred=preferred,
        losses={method: contest.loss(method) for method in losers},
        tie=contest.tie() if len(preferred) > 1 and repeats > 1 else None,
        unsteadiness=_unsteadiness(robustness, evaluations, measurements.rules),
        repeats=repeats,
        evaluations=evaluations,
    )


def _verdict(methods: int, preferred: int, repeats: int) -> MethodVerdict:
    if not preferred:
        return MethodVerdict.TRUST_NONE
    if methods == 1:
        return MethodVerdict.SOUND_ALONE if repeats > 1 else MethodVerdict.NOT_JUDGED
    return MethodVerdict.PREFER_ONE if preferred == 1 else MethodVerdict.TIE


class _OpenGap(NamedTuple):
    """A gap that more data could make clear."""

    metric: str | None
    estimate: MeanEstimate
    level: float


class _Contest:
    """Sets the methods against one another, and each against its own weights shuffled.

    A method is left out only if it is plainly unsound. Near the line, one of two equal methods would fall by chance.
    """

    def __init__(self, measurements: Measurements) -> None:
        self.measurements = measurements
        self.rules = measurements.rules
        self.methods = measurements.methods
        self.voters = [metric for metric in measurements.metrics if metric.key in self.rules.voters]
        self.with_null = [metric for metric in METRICS if metric.has_null and metric in measurements.metrics]
        self.duels = {pair: self._duel(*pair) for pair in permutations(self.methods, 2)}
        self.warned, plainly_warned = self._warned()
        self.at_chance, plainly_at_chance = self._at_chance()
        contenders = [method for method in self.methods if method not in plainly_warned | plainly_at_chance]
        self.strays = self._strays(contenders)
        self.preferred = self._unbeaten([method for method in contenders if method not in self.strays])

    def _duel(self, method: str, rival: str) -> Duel:
        gaps = {metric: self.measurements.estimate(metric, method, rival) for metric in self.voters}
        level = self.rules.vote_level / (len(self.methods) - 1)
        return Duel(gaps, level, self.rules.least_lead, self.rules.level)

    def _warned(self) -> tuple[set[str], set[str]]:
        """Find the methods whose runs often carry a warning, and those that plainly have more than another method."""
        shares = pd.Series(self.measurements.warned.mean((1, 2)), self.methods)
        runs = self.measurements.warned[0].size
        is_often = shares >= self.rules.warned_share
        is_plain = shares - shares.min() >= min(1, self.rules.warned_share + 1 / runs)
        return set(shares.index[is_often]), set(shares.index[is_plain])

    def _at_chance(self) -> tuple[set[str], set[str]]:
        """Find the methods that are not shown to beat their shuffle, and those that are shown not to."""
        doubtful: set[str] = set()
        plain: set[str] = set()
        if self.measurements.repeats == 1:
            return doubtful, plain  # on a confident model only robustness beats the shuffle, and that needs repeats
        least = self.rules.least_lead
        reach = self.rules.shuffle_errors
        for method in self.methods:
            leads = [self.measurements.over_shuffle(metric, method) for metric in self.with_null]
            if not any(lead >= max(least, reach * error) for lead, error in leads):
                doubtful.add(method)
            if not any(lead + reach * error >= least for lead, error in leads):
                plain.add(method)
        return doubtful, plain

    def _strays(self, contenders: Sequence[str]) -> dict[str, Stray]:
        strays = {}
        for method, rival in permutations(contenders, 2):
            if stray := self._stray(method, rival):
                strays[method] = stray
        return strays

    def _stray(self, method: str, rival: str) -> Stray | None:
        """A method that ignores the model can be perfectly robust, and on a confident model loses little fidelity."""
        measurements = self.measurements
        if measurements.mean_similarity(method, rival) > self.rules.alike:
            return None
        against_model = [metric for metric in self.with_null if not metric.across_repeats]
        share = measurements.error_avoided(against_model, method)
        rival_share = measurements.error_avoided(against_model, rival)
        if share > rival_share / 2 or rival_share - share < self.rules.stray_gap:
            return None
        gaps = {metric.key: measurements.estimate(metric, rival, method) for metric in against_model}
        gaps = {key: gap for key, gap in gaps.items() if not np.isnan(gap.error)}
        total = sum(gap.value for gap in gaps.values())
        margin = math.hypot(*(gap.margin(self.rules.level) for gap in gaps.values()))
        return Stray(rival, list(gaps), share, rival_share) if total > margin else None

    def _winner_over(self, method: str, rivals: Sequence[str]) -> str | None:
        for rival in rivals:
            if rival != method and self.duels[rival, method].won:
                return rival
        return None

    def _unbeaten(self, contenders: list[str]) -> tuple[str, ...]:
        best = [method for method in contenders if self._winner_over(method, contenders) is None]
        if not best:  # every method loses to another, so they go round in a circle, and none stands out
            best = contenders
        sound = set(best) - self.warned - self.at_chance
        return tuple(best) if sound else ()

    def loss(self, method: str) -> MethodLoss:
        if method in self.warned:
            return MethodLoss(LossReason.WARNED)
        if method in self.strays:
            return MethodLoss(LossReason.ASTRAY, stray=self.strays[method])
        winner = self._winner_over(method, [*self.preferred, *self.methods])
        if winner is None or (method in self.at_chance and winner not in self.preferred):
            return MethodLoss(LossReason.AT_CHANCE)
        return MethodLoss(LossReason.BEATEN, matchup=self.duels[winner, method].matchup(winner, method))

    def tie(self) -> MethodTie:
        repeats = self.measurements.repeats
        metrics = [metric.key for metric in self.voters]
        duels = {pair: self.duels[pair] for pair in combinations(self.preferred, 2)}
        gaps = []
        for duel in duels.values():
            gaps += [_OpenGap(metric.key, gap, duel.level) for metric, gap in duel.gaps.items()]
        if repeats < 3 and all(gap.estimate.examples < 2 for gap in gaps):
            return MethodTie(TieRemedy.TOO_LITTLE, metrics)

        trade_off = None
        for pair, duel in duels.items():
            matchup = duel.matchup(*pair)
            if matchup.leads and matchup.lags:
                trade_off = matchup
                gaps = [_OpenGap(None, duel.net, duel.net_level)]
        gaps = [gap for gap in gaps if abs(gap.estimate.value) >= self.rules.least_lead]
        if not gaps:
            return MethodTie(TieRemedy.TOO_CLOSE, metrics, trade_off)

        needs = [_needed_to_settle(gap, repeats, self.rules) for gap in gaps]
        needed = min(needs)
        if needed == math.inf:
            return MethodTie(TieRemedy.OUT_OF_REACH, metrics, trade_off)
        cheapest = gaps[needs.index(needed)]
        remedy = TieRemedy.MORE_EXAMPLES if cheapest.estimate.by_examples else TieRemedy.MORE_REPEATS
        return MethodTie(remedy, metrics, trade_off, cheapest.metric, abs(cheapest.estimate.value), _round_up(needed))


def _needed_to_settle(gap: _OpenGap, repeats: int, rules: ComparisonRules) -> float:
    """Count the repeats or examples that would make a real gap clear. They are at least twice as many as there are."""
    estimate = gap.estimate
    count = estimate.examples if estimate.by_examples else repeats
    for more in range(2 * count, rules.most_to_settle + 1):
        reach = t_reach(estimate.freedom * (more - 1) / (count - 1), gap.level) + rules.spare_errors
        if reach * estimate.error * (count / more) ** 0.5 < abs(estimate.value):
            return more
    return math.inf


def _unsteadiness(robustness: float, evaluations: int, rules: ComparisonRules) -> Unsteadiness | None:
    """Find the budget for the wanted robustness, if that is signal / (signal + noise) and noise falls with budget."""
    if not robustness < rules.least_robustness:  # it is NaN with one repeat
        return None
    wanted_odds = round(rules.wanted_robustness / (1 - rules.wanted_robustness), 9)
    growth = min(rules.most_growth, wanted_odds * (1 - robustness) / max(robustness, 1e-9))
    return Unsteadiness(robustness, _round_up(evaluations * growth))


def _round_up(number: float) -> int:
    """Round up to two digits."""
    step = 10 ** max(0, int(math.log10(number)) - 1)
    return math.ceil(number / step) * step


def budget_needs(robustness: Mapping[int, pd.Series], methods: Sequence[str], rules: ComparisonRules) -> BudgetNeeds:
    """Find how many evaluations each method needs. `robustness` is by budget, and then by method."""
    budgets = sorted(robustness)
    enough = {}
    short = {}
    for method in methods:
        for budget in reversed(budgets):
            if not robustness[budget][method] >= rules.wanted_robustness:
                break
            enough[method] = budget
        if method not in enough:
            short[method] = float(robustness[budgets[-1]][method])
    is_measured = any(by_method.notna().any() for by_method in robustness.values())
    return BudgetNeeds(budgets[0], budgets[-1], enough, short, is_measured)
