"""A decision between methods, in words."""

import math
from collections.abc import Mapping
from itertools import combinations
from operator import itemgetter

from icswidget.comparing.decision import Decision
from icswidget.comparing.metrics.base import Metric
from icswidget.comparing.uncertainty import LEAST_LEAD, Estimate
from icswidget.support.statistics import t_reach
from icswidget.support.wording import fixed, listed

_STEADY = 0.8  # the robustness below which repeats are said to disagree
_MOST = 1000  # repeats or examples; a draw that needs more is not worth settling
_POWER = 0.84  # standard errors to spare, so that a real gap shows four times in five


def advise(decision: Decision, repeats: int, evaluations: int, robustness: float) -> list[str]:
    """The verdict, and then its reasons. `robustness` is the highest of any method."""
    methods, preferred = decision.methods, decision.preferred
    if not preferred:
        sentences = ["Trust no method here."]
    elif len(methods) == 1:
        judged = "does better than its own weights shuffled" if repeats > 1 else "cannot be judged yet"
        sentences = [f"{methods[0]} {judged}."]
    elif len(preferred) == 1:
        sentences = [f"Prefer {preferred[0]} here."]
    else:
        sentences = [
            f"{listed(preferred)} are tied here.",
            *(_draw(decision, repeats, evaluations) if repeats > 1 else ()),
        ]
    sentences += [_loss(decision, method) for method in methods if method not in preferred]
    if repeats == 1:
        sentences.append("One repeat cannot show robustness, which is the surest sign: try repeats=5.")
    if robustness < _STEADY:
        sentences.append(
            f"Repeats disagree for every method, with a robustness of {fixed(robustness)} at best: try "
            f"evaluations={_round_up(evaluations * _more_evaluations(robustness))} before relying on one."
        )
    return sentences


def _by(votes: Mapping[Metric, Estimate], sign: int) -> str:
    ours = {metric: sign * gap.value for metric, gap in votes.items() if sign * gap.value > 0}
    return listed([f"{metric.label.lower()} (by {fixed(size, 3)})" for metric, size in ours.items()])


def _loss(decision: Decision, method: str) -> str:
    rivals = [*decision.preferred, *(other for other in decision.methods if other != method)]
    winner = next((other for other in rivals if decision.duels[other, method].won), None)
    loses = " loses, as it" if decision.preferred else ""
    if method in decision.warned:
        return f"{method}{loses} has a warning on half or more of its runs."
    if stray := decision.astray.get(method):
        return (
            f"{method}{loses} follows the model far less than {stray.rival} does: on "
            f"{listed([metric.label.lower() for metric in stray.metrics])} it avoids {max(0, stray.own_share):.0%} of "
            f"the error of its shuffled weights, and {stray.rival} avoids {stray.rival_share:.0%}."
        )
    if winner is None or (method in decision.at_chance and winner not in decision.preferred):
        return f"{method}{loses} is not clearly better than its own weights shuffled."
    duel = decision.duels[winner, method]
    though = f", though it leads on {behind}" if (behind := _by(duel.votes, -1)) else ""
    return f"{method} loses to {winner} on {_by(duel.votes, 1)}{though}."


def _draw(decision: Decision, repeats: int, evaluations: int) -> list[str]:
    """Why it is a draw, and what would settle it."""
    duels = {pair: decision.duels[pair] for pair in combinations(decision.preferred, 2)}
    gaps = [(metric.label.lower(), gap, duel.level) for duel in duels.values() for metric, gap in duel.gaps.items()]
    if repeats < 3 and all(gap.examples < 2 for _, gap, _ in gaps):
        return ["One example with two repeats is too little to judge by: try repeats=5."]
    names = listed(list(dict.fromkeys(name for name, _, _ in gaps)), "or")
    start = f"{'None' if len(duels) > 1 else 'Neither'} leads clearly on {names}."
    close = "They are"
    for (a, b), duel in duels.items():
        if (ahead := _by(duel.votes, 1)) and (behind := _by(duel.votes, -1)):
            start = f"{a} leads on {ahead} and {b} on {behind}, and neither lead clearly outweighs the other."
            gaps = [("the sum of those leads", duel.net, 0.05)]
            close = "The two leads are"
    if not (gaps := [(name, gap, level) for name, gap, level in gaps if abs(gap.value) >= LEAST_LEAD]):
        return [start, f"{close} within {LEAST_LEAD} of each other, so no budget is likely to settle it."]
    needed, name, gap = min(((_needed(gap, level, repeats), name, gap) for name, gap, level in gaps), key=itemgetter(0))
    if needed > _MOST:
        return [start, f"No budget within {_MOST:,} repeats or examples is likely to settle it."]
    count = _round_up(needed)
    budget = (
        f"about {count:,} examples"
        if gap.by_examples
        else f"repeats={count} ({count * evaluations:,} evaluations for each method and example)"
    )
    return [start, f"If the gap of {fixed(abs(gap.value), 3)} in {name} is real, {budget} should settle it."]


def _needed(gap: Estimate, level: float, repeats: int) -> float:
    """How many repeats or examples would make the gap clear, if it is real. It is at least twice as many as now."""
    count = gap.examples if gap.by_examples else repeats
    for more in range(2 * count, _MOST + 1):
        reach = t_reach(gap.freedom * (more - 1) / (count - 1), level) + _POWER
        if reach * gap.error * (count / more) ** 0.5 < abs(gap.value):
            return more
    return math.inf


def _more_evaluations(robustness: float) -> float:
    """The factor that brings robustness to 0.9, if it is signal / (signal + noise) and noise falls with the budget."""
    return min(16, 9 * (1 - robustness) / max(robustness, 1e-9))


def _round_up(number: float) -> int:
    """To two digits."""
    step = 10 ** max(0, int(math.log10(number)) - 1)
    return math.ceil(number / step) * step
